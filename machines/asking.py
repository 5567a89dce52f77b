"""What a model can ask of the person, and what they can reply."""

from typing import Literal

from machines.vocabulary import Text, Value


class Option(Value):
    label: Text
    description: Text = ""


class Question(Value):
    text: Text
    header: Text = ""
    detail: Text = ""  # such as the plan that is to be reviewed
    options: tuple[Option, ...] = ()
    multiple: bool = False


class Request(Value):
    """No text in it is ever shortened."""

    id: str  # short enough to type
    key: str  # the host's own name for it, which no other request ever has
    kind: Literal["approval", "question", "plan"]
    questions: tuple[Question, ...] = ()
    tool: str = ""
    command: Text = ""  # or the code, if the tool runs any
    arguments: Text = ""  # all the others
    reason: Text = ""
    obscured: bool = False  # masking has hidden a part of the call that could be code
    expired: bool = False  # the model has gone on, and would get the answer as a message


class Choice(Value):
    """For one question. With nothing in it, the question is skipped."""

    options: tuple[int, ...] = ()  # from 1; a label that we know may have been masked
    text: Text = ""


class Reply(Value):
    verdict: Literal["approve", "deny", "answer"]  # an approval holds for that one call
    choices: tuple[Choice, ...] = ()  # one for each question; for a plan that is denied, the feedback


class OpenRequest(Value):
    request: Request
    session: str  # that asked
    told: bool = False
