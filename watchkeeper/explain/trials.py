"""What the rules would do with a failure, and why another policy's course may not be known."""

from typing import TYPE_CHECKING

from msgspec import Struct

from machines.failures.classes import FailureClass
from machines.policy.settings import Action
from machines.policy.trial import Trial
from watchkeeper.explain.reasons import reason_text
from watchkeeper.locales import ENGLISH, N_, Say

if TYPE_CHECKING:
    from eventstore.replay.what_if import Missing

MISSING_TEXTS: dict["Missing", str] = {
    "text": N_("A rule looks for a phrase in the error, and the error's text was redacted."),
    "window": N_("It depends on whether the history fits another model, whose window was not recorded."),
    "probe": N_("This policy would have asked {host} whether the turn had stalled, and nobody asked at the time."),
    "check": N_("The check timed out, and this policy would have let it run on."),
}


class PassedRule(Struct, frozen=True):
    rule: str
    why: str


class TrialInWords(Struct, frozen=True, rename={"failure_class": "class"}):
    failure_class: FailureClass
    rule: str | None
    action: Action
    wait_s: float | None
    signal: str
    passed_over: tuple[PassedRule, ...]
    model: str | None
    to: str | None


def in_words(trial: Trial, say: Say = ENGLISH) -> TrialInWords:
    signal = reason_text(trial.signal, say)
    passed = tuple(PassedRule(each.rule, reason_text(each.why, say)) for each in trial.passed_over)
    return TrialInWords(
        trial.failure_class, trial.rule, trial.action, trial.wait_s, signal, passed, trial.model, trial.to
    )
