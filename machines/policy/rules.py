"""The rule table: which rule a failure hits, and how long that rule waits."""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from machines.events.decisions import Delay, FailureJudged, PassedOver
from machines.failures.classes import Failure, FailureClass, RequestSize, classify
from machines.policy.codes import statuses_in
from machines.policy.settings import Policy, Recovery, Rule
from machines.vocabulary import Model, Reason, provider_of

NEEDS_A_PERSON = ("quota", "auth")
_MOST_DOUBLINGS = 30


class Circumstances(Struct, frozen=True, kw_only=True):
    """What rules look at besides the failure. The defaults describe a first failure."""

    model: Model | None = None
    attempts: Mapping[str, int] = {}
    identical: int = 1
    failing_for_s: float = 0
    may_hand_off: bool = True
    may_drop_images: bool = True
    unfit: tuple[Model, ...] = ()
    on_fallback: bool = False
    need_not_wait: bool = False  # a fallback would take over
    size: RequestSize | None = None


def with_matches(failure: Failure, policy: Policy) -> Failure:
    """Note which of the table's phrases are in the failure's text, since nothing may read that text later."""
    text = failure.message.casefold()
    phrases = {rule.message.casefold() for _, rule in policy.table if rule.message}
    return replace(failure, matched=tuple(sorted(phrase for phrase in phrases if phrase in text)))


def judge(policy: Policy, failure: Failure, given: Circumstances) -> tuple[FailureJudged, Rule | None]:
    """The first matching rule that has attempts left. With none, the action is to stop."""
    diagnosis = classify(failure, given.size)
    verdict = FailureJudged(failure_class=diagnosis.failure_class, signal=diagnosis.signal, rule=None, action="stop")
    passed: list[PassedOver] = []
    for name, rule in policy.table:
        if not _is_meant_for(rule, failure, diagnosis.failure_class):
            continue
        attempt = given.attempts.get(name, 0) + 1
        if why := _mismatch(rule, failure, attempt, given) or _obstacle(policy.recovery, rule, failure, attempt, given):
            passed.append(PassedOver(rule=name, why=why))
            continue
        verdict = replace(verdict, rule=name, action=rule.action, attempt=attempt, max_attempts=rule.max_attempts)
        return replace(verdict, passed_over=tuple(passed)), rule
    return replace(verdict, passed_over=tuple(passed)), None


def _is_meant_for(rule: Rule, failure: Failure, failure_class: FailureClass) -> bool:
    if rule.when == "status":
        seen = {str(failure.status), (failure.code or "").casefold(), failure_class}
        return any(str(code).casefold() in seen or (failure.status or 0) in statuses_in(code) for code in rule.codes)
    return rule.when == failure_class or (rule.when == "any" and failure_class not in NEEDS_A_PERSON)


def _mismatch(rule: Rule, failure: Failure, attempt: int, given: Circumstances) -> Reason | None:
    model = (given.model or "").casefold()
    if not rule.enabled:
        return Reason(code="rule-off")
    if rule.provider and rule.provider.casefold() != provider_of(model):
        return Reason(code="other-provider", values=(rule.provider,))
    if rule.model and rule.model.casefold() not in (model, model.partition("/")[2]):
        return Reason(code="other-model", values=(rule.model,))
    if rule.message and rule.message.casefold() not in failure.matched:
        return Reason(code="no-phrase")
    if rule.signal and rule.signal not in failure.signals:
        return Reason(code="no-signal", values=(rule.signal,))
    # A stated reset is only a hint, so a rule that waited for one goes on probing.
    if rule.stated_wait and failure.wait_s is None and (attempt == 1 or given.on_fallback):
        return Reason(code="no-stated-wait")
    if given.identical < rule.repeats:
        return Reason(code="too-few-repeats", values=(rule.repeats,))
    return None


def _obstacle(recovery: Recovery, rule: Rule, failure: Failure, attempt: int, given: Circumstances) -> Reason | None:
    if rule.action == "stop":
        return None
    if 0 < rule.max_attempts < attempt:
        return Reason(code="attempts-used", values=(rule.max_attempts,))
    if given.failing_for_s >= recovery.patience_s > 0:
        return Reason(code="out-of-patience")
    if rule.action == "continue" and (failure.wait_s or 0) > recovery.patience_s and not given.need_not_wait:
        return Reason(code="wait-past-patience")
    if rule.action == "handoff" and not given.may_hand_off:
        return Reason(code="auto-handoff-off")
    if rule.action == "drop-images" and not given.may_drop_images:
        return Reason(code="keeps-images")
    if rule.to in given.unfit:
        return Reason(code="model-unfit", values=(rule.to or "",))
    return None


def delay_for(
    recovery: Recovery, rule: Rule, attempt: int, *, stated_s: float | None, fraction: float, cooldown_s: float = 0.0
) -> Delay:
    base = float(recovery.delay_s if rule.delay_s is None else rule.delay_s)
    cap = float(max(base, recovery.max_delay_s) if rule.max_delay_s is None else rule.max_delay_s)
    backoff = min(base * 2 ** min(attempt - 1, _MOST_DOUBLINGS), cap)
    jitter = round(backoff * recovery.jitter * fraction, 3)
    return Delay(
        base_s=base,
        cap_s=cap,
        backoff_s=backoff,
        jitter_s=jitter,
        stated_s=stated_s,
        cooldown_s=cooldown_s,
        total_s=max(round(backoff + jitter, 3), stated_s or 0.0, cooldown_s),
    )
