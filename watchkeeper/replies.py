"""Makes a reply of what the person typed or ticked, or says why it does not fit the request."""

import re
from collections.abc import Sequence

from eventstore.errors import Phrase
from machines.asking import Choice, Question, Reply, Request
from watchkeeper.errors import UserError
from watchkeeper.explain.requests import commands_for

_LONGEST_TEXT = 100_000
_NUMBERS = re.compile(r"\s*([0-9]{1,9}(?:\s*,\s*[0-9]{1,9})*)\s*(?:\+(.*))?", re.DOTALL)


def approval_of(request: Request) -> Reply:
    if request.kind == "question":
        raise _other_kind(request)
    return Reply(verdict="approve")


def denial_of(request: Request, feedback: str) -> Reply:
    """Of a question, it skips every part."""
    feedback = _checked_text(feedback)
    if feedback and request.kind != "plan":
        raise UserError(Phrase("Only a plan takes feedback. Deny without it, and say the rest with `steer`."))
    if request.kind == "question":
        return Reply(verdict="answer", choices=(Choice(),) * len(request.questions))
    return Reply(verdict="deny", choices=(Choice(text=feedback),) if feedback else ())


def answer_to(request: Request, given: Sequence[str | Choice]) -> Reply:
    if request.kind != "question":
        raise _other_kind(request)
    if len(given) != len(request.questions):
        raise UserError(
            Phrase(
                "Give one answer for each question, and quote one of several words. "
                "Questions: {asked}. Answers: {given}.",
                asked=len(request.questions),
                given=len(given),
            )
        )
    choices = tuple(
        _checked(question, _read(question, each) if isinstance(each, str) else each)
        for question, each in zip(request.questions, given, strict=True)
    )
    if not any(each.options or each.text for each in choices):
        raise UserError(Phrase("The answer is empty. Choose an option, or write something."))
    return Reply(verdict="answer", choices=choices)


def _other_kind(request: Request) -> UserError:
    commands = "; ".join(commands_for(request))
    return UserError(Phrase("That is another kind of request. It takes: {commands}", commands=commands))


def _read(question: Question, typed: str) -> Choice:
    """Numbers of options, with any words after a plus; or an option's label; or else words."""
    labels = [option.label.strip().casefold() for option in question.options]
    named = tuple(number for number, label in enumerate(labels, 1) if label and label == typed.strip().casefold())[:1]
    if not (labels and (found := _NUMBERS.fullmatch(typed))):
        return Choice(options=named) if named else Choice(text=typed)
    numbers = tuple(map(int, found[1].split(",")))
    if named and named != numbers and all(1 <= number <= len(labels) for number in numbers):
        raise UserError(
            Phrase(
                '"{typed}" is both the number of one option and the label of another. '
                "Write {typed}+ for the number, or use --text for the label.",
                typed=typed.strip(),
            )
        )
    return Choice(options=named) if named else Choice(options=numbers, text=found[2] or "")


def _checked(question: Question, choice: Choice) -> Choice:
    options, text = tuple(sorted(set(choice.options))), _checked_text(choice.text)
    for number in options:
        if not 1 <= number <= len(question.options):
            raise UserError(Phrase("There is no option {number}. To send it as text, use --text.", number=number))
    if not question.multiple and len(options) + bool(text) > 1:
        raise UserError(Phrase("That question takes either one option or your own words."))
    return Choice(options=options, text=text)


def _checked_text(text: str) -> str:
    if len(text) > _LONGEST_TEXT:
        raise UserError(Phrase("The text is longer than the limit of {limit:,} characters.", limit=_LONGEST_TEXT))
    return text.strip()
