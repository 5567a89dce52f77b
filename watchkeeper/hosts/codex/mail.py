"""Where a thread's messages are. Codex has no inbox that can be listed, so this follows from its record and our marks.

declared or moved -> sent -> recorded -> read. One that was sent and is not recorded when its turn ends was lost.
"""

from collections.abc import Iterable
from typing import Any

from machines.vocabulary import OUR_PREFIX
from watchkeeper.hosts.codex.journal import Letter, Mark
from watchkeeper.hosts.codex.record import text_in

_BETWEEN_IDS = "+"


def client_id(letters: Iterable[Letter]) -> str:
    """Several go as one message, since a second would miss the step. So the record alone tells which arrived."""
    return _BETWEEN_IDS.join(letter.id for letter in letters)


def moved_id(letter: Letter) -> str:
    return letter.id if letter.id.startswith(OUR_PREFIX) else f"{OUR_PREFIX}moved-{letter.id}"


def as_input(parts: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """The record spells a type in snake case, and the API in camel case."""
    spelt = {"local_image": "localImage", "local_audio": "localAudio"}
    return [
        {"type": "image", "url": part["image_url"]}
        if "image_url" in part
        else {"type": "text", "text": part["text"]}
        if part["type"] == "text"
        else part | {"type": spelt.get(part["type"], part["type"])}
        for part in parts
    ]


class Mail:
    def __init__(self) -> None:
        self.known: dict[str, Letter] = {}  # all that were ever declared or moved here
        self.declared: tuple[str, ...] = ()
        self.sent: frozenset[str] = frozenset()
        self.read: set[str] = set()
        self.unread: list[Letter] = []  # in the history, with no request to the model since
        self._recorded: set[str] = set()
        self._given: set[str] = set()

    @property
    def unrecorded(self) -> list[Letter]:
        """Ours, and behind them the person's from earlier threads."""
        moved = (name for name, letter in self.known.items() if letter.ours is None)
        gone = self._recorded | self._given
        return [self.known[name] for name in (*self.declared, *moved) if name not in gone]

    @property
    def unsent(self) -> list[Letter]:
        return [each for each in self.unrecorded if each.id not in self.sent]

    @property
    def unplaced_brief(self) -> Letter | None:
        return next((each for each in self.unrecorded if each.ours and each.ours.kind == "brief"), None)

    @property
    def waiting(self) -> list[Letter]:
        wanted = (each for each in self.unread if each.ours is None or each.id in self.declared)
        return [*(each for each in wanted if each.id not in self._given), *self.unrecorded]

    def is_claimed(self, name: str) -> bool:
        return name not in self.read and (name in self.sent or name in self._recorded)

    def record(self, message: dict[str, Any]) -> list[Letter]:
        """The letters in one of Codex's user messages."""
        given = message.get("client_id") or ""
        if given.startswith(OUR_PREFIX):
            letters = [self.known.get(name) or Letter(name, []) for name in given.split(_BETWEEN_IDS)]
        else:
            letters = [Letter(message["id"], as_input(message["content"]))]
        self._enter(letters)
        return letters

    def find_in(self, content: list[dict[str, Any]]) -> None:
        """In a message of the model's history. That has no ids, and is written first: a crash may leave only it."""
        for text in (part["text"].strip() for part in content if "text" in part):
            sent = (each for each in self.unrecorded if each.id in self.sent)
            self._enter([each for each in sent if text_in(each.parts[:1]).strip() == text][:1])

    def _enter(self, letters: list[Letter]) -> None:
        self.unread += [letter for letter in letters if letter.id not in self._recorded]
        self._recorded.update(letter.id for letter in letters)

    def were_read(self) -> list[str]:
        """A request has left for the model. Returns ours among what it had for the first time."""
        letters, self.unread = self.unread, []
        self.read.update(letter.id for letter in letters)
        return [letter.id for letter in letters if letter.ours]

    def take(self, mark: Mark) -> None:
        self.known |= {letter.id: letter for letter in mark.letters}
        match mark.type:
            case "declared":
                self.declared = mark.ids
            case "sent":
                self.sent = frozenset(mark.ids)
            case "gave":
                self._given.update(mark.ids)
