"""What the plugin says: the entries of a session's journal, and the parts of opencode's own data that we read."""

from machines.asking import Option
from machines.usage import Purpose
from machines.vocabulary import Model
from watchkeeper.hosts.link import Wire
from watchkeeper.hosts.shapes import Json


class Cache(Wire, frozen=True):
    read: int = 0
    write: int = 0


class Tokens(Wire, frozen=True):
    """No token is in two of these."""

    input: int = 0
    output: int = 0
    reasoning: int = 0
    cache: Cache = Cache()


class CachePrice(Wire, frozen=True):
    read: float = 0
    write: float = 0


class Price(Wire, frozen=True):
    """opencode's own, in dollars for a million tokens."""

    input: float = 0
    output: float = 0
    cache: CachePrice = CachePrice()


class ErrorData(Wire, frozen=True):
    message: str = ""
    status_code: int | None = None
    response_headers: dict[str, str] = {}  # noqa: RUF012
    response_body: str = ""
    metadata: Json = {}  # noqa: RUF012


class Error(Wire, frozen=True):
    name: str
    data: ErrorData = ErrorData()


class Asking(Wire, frozen=True):
    question: str
    header: str = ""
    options: tuple[Option, ...] = ()
    multiple: bool = False


class Asked(Wire, frozen=True):
    """Questions, or else an approval."""

    id: str
    questions: tuple[Asking, ...] = ()
    permission: str = ""
    patterns: tuple[str, ...] = ()
    metadata: Json = {}  # noqa: RUF012


class TodoItem(Wire, frozen=True):
    content: str
    status: str


class Entry(Wire, frozen=True):
    """Which of the fields it has depends on its type. plugin/turns.js writes most."""

    type: str
    time: int
    seq: int = 0  # its line, which the plugin adds
    turn: int = 0
    # title
    title: str = ""
    prompt: str = ""
    # start
    by_person: bool = False
    unwatched: bool = False
    # pass, removed, and the reply of a step or a call
    read: tuple[str, ...] = ()
    id: str = ""
    # step, spent, compacted, switched
    step: int = 0
    finish: str = ""
    tools: tuple[str, ...] = ()
    model: Model = ""
    tokens: Tokens = Tokens()
    cost: float = 0
    purpose: Purpose = "other"
    used: int | None = None
    # billed
    counts: Json = {}  # noqa: RUF012 (in the provider's own terms)
    price: Price = Price()
    # retrying
    due: int | None = None
    # end
    by: str = ""  # "hold", "cancel", "retry" or "nothing-left" if the plugin ended it, "death" if opencode's end did
    error: Error | None = None
    called_tools: bool = False
    open_tools: tuple[str, ...] = ()
    silent: bool = False
    answer: str = ""
    # asked, settled
    asked: Asked | None = None
    relayed: bool = False
    reply: str = ""
    answers: tuple[tuple[str, ...], ...] | None = None
    # todos, retired, succeeds
    todos: tuple[TodoItem, ...] = ()
    successor: str | None = None
    predecessor: str | None = None
