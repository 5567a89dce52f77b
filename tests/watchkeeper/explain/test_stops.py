"""A stop says what to do."""

from typing import get_args

import pytest

from machines.events.decisions import Stopped
from machines.failures.classes import FailureClass
from machines.vocabulary import StopReason
from tests.eventstore.stories import Story
from watchkeeper.explain.line import line_of
from watchkeeper.explain.messages import Messages
from watchkeeper.explain.status import status_of
from watchkeeper.explain.stops import stop_advice, stop_text
from watchkeeper.explain.why import explain
from watchkeeper.locales import ENGLISH

AFTER_A_FAILURE = ("rule", "no-rule", "recovery-off")


@pytest.mark.parametrize("reason", [each for each in get_args(StopReason) if each not in AFTER_A_FAILURE])
def test_a_stop_that_no_failure_explains_has_advice_of_its_own(reason):
    assert stop_advice(Stopped(reason=reason)) != stop_advice(Stopped(reason="rule", failure_class="unknown"))


@pytest.mark.parametrize("reason", get_args(StopReason))
def test_advice_names_either_the_button_or_the_command(reason):
    for kind in get_args(FailureClass):
        on_page, typed = (stop_advice(Stopped(reason=reason, failure_class=kind), command=each) for each in ("", "cmd"))
        assert ("retry the handoff" if reason == "handoff-failed" else "ress Resume") in on_page
        assert "run `cmd`" in typed.lower() and "Resume" not in typed and typed[0].isupper()


def test_a_stop_by_a_rule_names_what_went_wrong():
    causes = {stop_text(Stopped(reason="rule", failure_class=kind)) for kind in get_args(FailureClass)}
    assert len(causes) == len(get_args(FailureClass))
    assert [cause for cause in causes if "rule" in cause] == []


@pytest.mark.parametrize(("status", "advice"), [(402, "Top up"), (401, "Correct the API key in DSH, then")])
def test_the_advice_is_in_the_status_the_alert_the_pill_and_why(log, status, advice):
    state = Story.begin(log, "s").turn().fail(status).state
    why = " ".join(line.text for section in explain(log.reader, "s").sections for line in section.sentences)
    texts = status_of(state, 0).needs_person.text, Messages().alert(state, "stop")[1], line_of(state, ENGLISH).detail
    assert [text for text in (*texts, why) if advice not in text] == []
