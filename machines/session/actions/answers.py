"""Passing on what the person answered. Nothing else makes a `PassAnswer`."""

from machines import requests
from machines.effects import PassAnswer
from machines.events import decisions as d
from machines.events import inputs as i
from machines.session.step import Step


def pass_on(step: Step) -> None:
    given = step.input(i.AnswerGiven)
    request = requests.find(step.state, given.request)
    assert request
    step.emit(d.AnswerPassed(answer=PassAnswer(id=step.new_id(), key=request.key, reply=given.reply)))
