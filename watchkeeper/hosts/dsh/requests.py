"""DSH's approvals, questions and plan reviews as requests."""

from contextlib import suppress
from typing import Any

import msgspec

from machines.asking import Choice, Option, Question, Reply, Request
from machines.events.inputs import RequestClosed, RequestOpened
from watchkeeper.hosts.dsh.calls import SHELLS
from watchkeeper.hosts.link import Wire
from watchkeeper.hosts.requests import approval, argument_line, id_for
from watchkeeper.hosts.shapes import UNKNOWN_SHAPE, Json

_RUNS = {**dict.fromkeys(SHELLS, "command"), "run_code": "code"}
_VERDICTS = {"allowed-once": Reply(verdict="approve"), "rejected": Reply(verdict="deny")}


class _Intent(Wire, frozen=True):
    approve: str


class _Question(Wire, frozen=True):
    question: str
    header: str = ""
    detail: str = ""
    options: tuple[Option, ...] = ()
    multi_select: bool = False
    intent: _Intent | None = None


class Asked(Wire, frozen=True):
    key: str
    questions: tuple[_Question, ...] = ()
    tool_name: str = ""
    reason: str = ""
    calls: tuple[str | Json, ...] = ()  # the arguments, as the model wrote them or as its code passed them
    expired: bool = False

    def request(self) -> Request:
        if not self.questions:
            return self._approval()
        questions = tuple(
            Question(text=q.question, header=q.header, detail=q.detail, options=q.options, multiple=q.multi_select)
            for q in self.questions
        )
        return Request(
            id=id_for(self.key),
            key=self.key,
            kind="plan" if self.questions[0].intent else "question",
            questions=questions,
            expired=self.expired,
        )

    def _approval(self) -> Request:
        commands, others = [], []
        for call in self.calls:
            for name, value in _arguments(call).items():
                if name == _RUNS.get(self.tool_name) and isinstance(value, str):
                    commands.append(value)
                elif not (name == "justification" and self.reason.endswith(f": {value}")):
                    others.append(argument_line(name, value))
        return approval(self.key, self.tool_name, "\n".join(commands), others, self.reason)

    def reply_in(self, result: Any) -> Reply | None:
        """What was answered in DSH."""
        if not self.questions:
            return _VERDICTS.get(str(result))
        with suppress(*UNKNOWN_SHAPE):
            choices = tuple(map(_choice, self.questions, result["answers"]))
            if not (plan := self.questions[0].intent):
                return Reply(verdict="answer", choices=choices)
            if result["answers"][0]["selected"] == [plan.approve] and not choices[0].text:
                return Reply(verdict="approve")
            return Reply(verdict="deny", choices=(Choice(text=choices[0].text),))
        return None


class _Ending(Wire, frozen=True):
    result: Any = None
    relayed: bool = False
    timed_out: bool = False


class RequestNews(Wire, frozen=True):
    session: str
    time: int
    asked: Asked
    ending: _Ending | None = None

    def observation(self) -> RequestOpened | RequestClosed:
        at, request, ending = self.time, id_for(self.asked.key), self.ending
        if ending is None:
            return RequestOpened(at=at, request=self.asked.request())
        if reply := self.asked.reply_in(ending.result):
            if ending.relayed:
                return RequestClosed(at=at, request=request, how="relayed")
            return RequestClosed(at=at, request=request, how="answered", reply=reply)
        return RequestClosed(at=at, request=request, how="expired" if ending.timed_out else "withdrawn")


def _arguments(call: str | Json) -> Json:
    with suppress(ValueError):
        return msgspec.json.decode(call, type=Json) if isinstance(call, str) else call
    return {"arguments": call}


def _choice(question: _Question, answer: Json) -> Choice:
    chosen = (number for number, option in enumerate(question.options, 1) if option.label in answer["selected"])
    return Choice(options=tuple(chosen), text=msgspec.convert(answer.get("custom", ""), str))
