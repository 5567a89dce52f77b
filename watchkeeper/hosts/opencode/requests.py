"""opencode's approvals and questions as requests."""

from machines.asking import Choice, Question, Reply, Request
from machines.events.inputs import RequestClosed
from watchkeeper.hosts.opencode.entries import Asked, Asking, Entry
from watchkeeper.hosts.requests import approval, argument_line, id_for


def request_of(asked: Asked) -> Request:
    if asked.questions:
        questions = (
            Question(text=q.question, header=q.header, options=q.options, multiple=q.multiple) for q in asked.questions
        )
        return Request(id=id_for(asked.id), key=asked.id, kind="question", questions=tuple(questions))
    details = dict(asked.metadata)
    command = str(details.pop("command", ""))
    if not command:
        details.setdefault("patterns", ", ".join(asked.patterns))
    return approval(asked.id, asked.permission, command, [argument_line(*item) for item in details.items()])


def closing(asked: Asked, entry: Entry) -> RequestClosed:
    at, request = entry.time, id_for(asked.id)
    if entry.answers is not None:
        reply = Reply(verdict="answer", choices=tuple(map(_choice, asked.questions, entry.answers)))
    elif entry.reply:
        reply = Reply(verdict="deny" if entry.reply == "reject" else "approve")
    else:
        return RequestClosed(at=at, request=request, how="withdrawn")
    if entry.relayed:
        return RequestClosed(at=at, request=request, how="relayed")
    return RequestClosed(at=at, request=request, how="answered", reply=reply)


def _choice(question: Asking, answer: tuple[str, ...]) -> Choice:
    labels = [option.label for option in question.options]
    chosen = tuple(labels.index(each) + 1 for each in answer if each in labels)
    return Choice(options=chosen, text="\n".join(each for each in answer if each not in labels))
