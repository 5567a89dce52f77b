"""A request in words, for a terminal, an alert and the log. All that it holds is the model's, and stays text."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from machines.asking import Choice, Question, Reply, Request
from machines.events import inputs as i
from machines.state import State
from machines.vocabulary import Wait
from watchkeeper.explain.phrases import excerpt, short_id
from watchkeeper.locales import N_, Say
from watchkeeper.privacy.masking import masking_obscures

_HEADINGS = {
    "approval": N_("It asks to use {tool} once"),
    "question": N_("It asks"),
    "plan": N_("It asks you to review its plan"),
}
_WAYS = {"cli": N_("from the command line"), "dashboard": N_("on the dashboard"), "api": N_("through the API")}
_ENDINGS = {
    "answered": N_("Request {id} was answered in {host}."),
    "relayed": N_("{host} took your answer to request {id}."),
    "withdrawn": N_("Request {id} was withdrawn unanswered."),
    "expired": N_("The time for request {id} ran out."),
}
_QUOTED = "| "  # the model cannot write a line that lacks it
_ALERT_CHARACTERS = 900  # many services cut a message at about 1,000


class ShownQuestion(Struct, frozen=True):
    text: str
    header: str
    detail: str
    options: list[dict[str, str]]
    multiple: bool


class Shown(Struct, frozen=True, kw_only=True):
    """A `Request` with every key, and the commands that answer it."""

    id: str
    kind: str
    questions: list[ShownQuestion]
    tool: str
    command: str
    arguments: str
    reason: str
    obscured: bool
    expired: bool
    answer_with: list[str]


def shown(request: Request) -> Shown:
    questions = [
        ShownQuestion(
            each.text,
            each.header,
            each.detail,
            [{"label": option.label, "description": option.description} for option in each.options],
            each.multiple,
        )
        for each in request.questions
    ]
    same = ("id", "kind", "tool", "command", "arguments", "reason", "obscured", "expired")
    return Shown(questions=questions, answer_with=commands_for(request), **{key: getattr(request, key) for key in same})


def open_in(state: State) -> list[Shown]:
    return [] if state.imported else [shown(each.request) for each in state.chain.requests]


def wait_for(request: Request | Shown) -> Wait:
    return "approval" if request.kind == "approval" else "question"


def commands_for(request: Request) -> list[str]:
    if request.kind == "question":
        return [" ".join(["watchkeeper answer", request.id, *map(_placeholder, request.questions)])]
    deny = f"watchkeeper deny {request.id}" + " [FEEDBACK]" * (request.kind == "plan")
    return [deny] if request.obscured else [f"watchkeeper approve {request.id}", deny]


def _placeholder(question: Question) -> str:
    return '"TEXT"' if not question.options else "NUMBER,NUMBER" if question.multiple else "NUMBER"


def visible(text: str) -> str:
    """With an escape for each character that has no shape of its own, or that a terminal or a page would obey."""
    return "".join(each if each.isprintable() or each in "\n\t" else ascii(each)[1:-1] for each in text)


def heading(request: Shown, say: Say) -> str:
    if request.expired:
        return say("It went on without an answer to this, and would still read one")
    return say(_HEADINGS[request.kind], tool=visible(request.tool))


def caution(request: Shown, say: Say) -> str:
    if request.obscured:
        return say("What is masked here could be code, so this can be approved only in {host}, which shows all of it.")
    if "[masked]" in request.command + request.arguments:
        return say("[masked] stands for what looks like a secret.")
    return ""


def _quoted(text: str) -> Iterator[str]:
    return (_QUOTED + line for line in visible(text).split("\n") if text)


def content_lines(request: Shown, say: Say) -> Iterator[str]:
    for label, text in (
        (say("Command:"), request.command),
        (say("Arguments:"), request.arguments),
        (say("Its reason:"), request.reason),
    ):
        if text:
            yield label
            yield from _quoted(text)
    for place, question in enumerate(request.questions, 1):
        if request.kind == "plan":
            yield from _quoted(question.detail)
            continue
        if len(request.questions) > 1:
            yield say("Question {0}:", place)
        yield from _quoted(": ".join(filter(None, (question.header, question.text))))
        yield from _quoted(question.detail)
        for number, option in enumerate(question.options, 1):
            first, *rest = [*_quoted(" - ".join(filter(None, option.values())))] or [_QUOTED]
            yield from (f"{number}. {first}", *rest)


def lines_of(request: Shown, say: Say) -> list[str]:
    """The id comes last, so whatever cuts the text takes the means to approve it too."""
    lines = [say("{heading}:", heading=heading(request, say)), *content_lines(request, say), caution(request, say)]
    return [*filter(None, lines), *request.answer_with]


def alert_text(state: State, requests: Sequence[Shown], say: Say) -> str:
    text = "\n\n".join("\n".join(lines_of(each, say)) for each in requests)
    if len(text) <= _ALERT_CHARACTERS and not masking_obscures(text):  # it is masked once more, as a whole
        return text
    warning = say("This is only a part. To read all of it and answer, run:")
    beginning = "\n".join(line for line in text[:_ALERT_CHARACTERS].split("\n") if not line.startswith("watchkeeper "))
    return f"{warning}\nwatchkeeper status {short_id(state.session)}\n\n{beginning[: _ALERT_CHARACTERS - 150]}…"


def gist(request: Shown) -> str:
    text = request.command or request.arguments or " ".join(q.detail or q.text for q in request.questions)
    return visible(excerpt(text, 200))


def opened_sentence(opened: i.RequestOpened, say: Say) -> str:
    request = shown(opened.request)
    return say('Request {id}. {heading}: "{gist}".', id=request.id, heading=heading(request, say), gist=gist(request))


def given_sentence(given: i.AnswerGiven, say: Say) -> str:
    return _reply_sentence(given.request, given.reply, say(_WAYS[given.via]), say)


def closed_sentence(closed: i.RequestClosed, say: Say) -> str:
    if closed.reply:
        return _reply_sentence(closed.request, closed.reply, say("in {host}"), say)
    return say(_ENDINGS[closed.how], id=closed.request)


def _reply_sentence(request: str, reply: Reply, where: str, say: Say) -> str:
    said = "; ".join(_choice_text(each, say) for each in reply.choices)
    if reply.verdict == "answer":
        return say("You answered request {id} {where}: {said}.", id=request, where=where, said=said)
    if reply.verdict == "approve":
        return say("You approved request {id} {where}.", id=request, where=where)
    if any(each.text for each in reply.choices):
        return say("You denied request {id} {where}: {said}.", id=request, where=where, said=said)
    return say("You denied request {id} {where}.", id=request, where=where)


def _choice_text(choice: Choice, say: Say) -> str:
    words = [f'"{excerpt(choice.text, 200)}"'] * bool(choice.text)
    return ", ".join([*(say("option {0}", number) for number in choice.options), *words]) or say("skipped")
