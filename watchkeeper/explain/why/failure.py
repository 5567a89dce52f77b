"""A failed turn: the error, its class, the rules, the delay, and what came of it."""

from itertools import takewhile

from eventstore.replay.steps import step_of
from machines.events import decisions as d
from machines.events import inputs as i
from machines.vocabulary import Event
from watchkeeper.explain.actions import ACTIONS
from watchkeeper.explain.activity import failure_label
from watchkeeper.explain.reasons import reason_text
from watchkeeper.explain.why.explanation import Found, Sentence, Telling, found, sentence_from

_ENDS = (i.StepFinished, i.TurnFailed, d.TurnLost, d.Stopped, d.HandoffRequested, d.RetryCancelled)
_AFTERMATH: tuple[type[Event], ...] = (d.ModelSwitchRequested, i.Compacted, d.ResumeRequested, i.MessageRead, *_ENDS)
_EARLIER_FAILURES_NAMED = 5


def explain_failure(tell: Telling, judged: Found[d.FailureJudged]) -> Sentence:
    say, verdict = tell.say, judged.event
    tell_judgement(tell, judged)
    record = tell.source.record(judged.id)
    assert record
    plans = [each for each in step_of(tell.source, record).records if isinstance(each.event, d.RetryPlanned)]
    plan: Found[d.RetryPlanned] | None = found(plans[0]) if plans else None
    if plan:
        _tell_switch(tell, judged, plan)
        _tell_delay(tell, judged, plan)
    if not tell.imported:
        _tell_aftermath(tell, judged)
    if plan and plan.event.switch_reason == "refused":
        template = say("A turn failed ({kind}) on a fallback, so the work goes on with {model} after {wait}.")
    elif plan and plan.event.switch_to:
        template = say("A turn failed ({kind}), and rule {rule} said to go on with {model} after {wait}.")
    elif plan and verdict.action.startswith("continue"):
        template = say("A turn failed ({kind}), and rule {rule} said to try again after {wait}.")
    else:
        template = say("A turn failed ({kind}), and rule {rule} said to {action}.")
    model, wait = (plan.event.switch_to, tell.duration(plan.event.delay.total_s)) if plan else (None, None)
    kind, action = say(verdict.failure_class), say(ACTIONS[verdict.action].name)
    return sentence_from(template, judged, kind=kind, rule=verdict.rule, action=action, model=model, wait=wait)


def tell_error(tell: Telling, before: int) -> None:
    say = tell.say
    failed = tell.last(i.TurnFailed, d.TurnLost, before=before)
    tell.section(say("The failure"))
    match failed and failed.event:
        case i.TurnFailed(turn=turn, failure=failure, open_tools=tools):
            label = failure_label(failure)
            template = say("Turn {turn} failed with {label}:") if label else say("Turn {turn} failed:")
            tell.line(template, failed, quote=failure.message, turn=turn, label=label)
            if tools:
                tell.line(say("The outcome of its last call to {tools} is unknown."), failed, tools=", ".join(tools))
        case d.TurnLost(code="INTERRUPTED"):
            tell.line(say("A turn was open when contact was lost, and afterwards {host} no longer had it."), failed)
        case d.TurnLost() if failed:
            stall = tell.last(d.StallFound, i.TurnStarted, d.ResumeRequested, d.StartRequested, before=failed.id)
            if stall and isinstance(stall.event, d.StallFound):
                tell_stall(tell, Found(stall.id, stall.at, stall.cause, stall.event))
            else:
                tell.line(say("{host} took our message, and no turn came of it."), failed)


def tell_stall(tell: Telling, stall: Found[d.StallFound]) -> None:
    tell.line(
        tell.say(
            "Turn {turn} made no progress for {quiet}; recovery.stall_after_s allows {limit}, so a cancel was sent."
        ),
        stall,
        turn=stall.event.turn,
        quiet=tell.duration(stall.event.quiet_s),
        limit=tell.duration(stall.event.limit_s),
    )


def tell_judgement(tell: Telling, judged: Found[d.FailureJudged]) -> None:
    say, verdict = tell.say, judged.event
    tell.told.add(judged.id)
    tell_error(tell, judged.id)
    template = say("Its class is {kind}. What decided that: {signal}.")
    tell.line(template, judged, kind=say(verdict.failure_class), signal=reason_text(verdict.signal, say))
    recent = tell.earlier(d.FailureJudged, i.StepFinished, before=judged.id)
    unbroken = takewhile(lambda each: not isinstance(each.event, i.StepFinished) or each.event.cut, recent)
    if streak := [each for each in unbroken if isinstance(each.event, d.FailureJudged)]:
        template = say("It is failure {number:,} since the last good step; they began {span} earlier.")
        named = reversed(streak[:_EARLIER_FAILURES_NAMED])
        tell.line(template, *named, number=len(streak) + 1, span=tell.duration((judged.at - streak[-1].at) / 1000))
    _tell_rules(tell, judged)


def _tell_rules(tell: Telling, judged: Found[d.FailureJudged]) -> None:
    say, verdict = tell.say, judged.event
    tell.section(say("The rules"))
    for passed in verdict.passed_over:
        tell.line(
            say("Rule {rule} was passed over: {why}."), judged, rule=passed.rule, why=reason_text(passed.why, say)
        )
    if verdict.rule:
        action = say(ACTIONS[verdict.action].name)
        tell.line(say("Rule {rule} applied: {action}."), judged, rule=verdict.rule, action=action)
    elif verdict.passed_over:
        tell.line(say("No other rule is for this failure."), judged)
    else:
        tell.line(say("No rule is for this failure."), judged)
    if verdict.rule and verdict.action != "stop":
        template = (
            say("This was attempt {attempt} of {most}.")
            if verdict.max_attempts
            else say("This was attempt {attempt}; the rule sets no limit.")
        )
        tell.line(template, judged, attempt=verdict.attempt, most=verdict.max_attempts)
    tell.name_policy(judged.id)


def _tell_switch(tell: Telling, judged: Found[d.FailureJudged], plan: Found[d.RetryPlanned]) -> None:
    say, policy = tell.say, tell.policy(judged.id)
    tell.section(say("The model"))
    for model in plan.event.unfit:
        template = say("{model} was passed over: {host} does not have it, or the history is past its handoff point.")
        tell.line(template, plan, model=model)
    if plan.event.switch_to and policy:
        reasons = {
            "rule": say("The rule names {model}."),
            "failures": say(
                "Failures in a row reached recovery.switch_after ({after}), and {model} is the next fallback that fits."
            ),
            "silence": say("The provider had gone silent, and {model} is the next fallback that fits."),
            "long-wait": say(
                "The stated wait was over recovery.switch_wait_s ({wait}), and {model} could go on sooner."
            ),
            "refused": say("That ends only the use of this fallback. {model} comes next."),
        }
        reason = plan.event.switch_reason or ("rule" if judged.event.action == "continue-with" else "failures")
        after, wait = policy.recovery.switch_after, tell.duration(policy.recovery.switch_wait_s)
        tell.line(reasons[reason], plan, after=after, wait=wait, model=plan.event.switch_to)


def _tell_delay(tell: Telling, judged: Found[d.FailureJudged], plan: Found[d.RetryPlanned]) -> None:
    say, delay = tell.say, plan.event.delay
    own = round(delay.backoff_s + delay.jitter_s, 3)
    tell.section(say("The delay"))
    tell.line(
        say(
            "Backoff: min({base:g} s × 2^{doublings}, {cap:g} s) = {backoff:g} s; jitter adds {jitter:g} s: {own:g} s."
        ),
        plan,
        base=delay.base_s,
        doublings=max(0, judged.event.attempt - 1),
        cap=delay.cap_s,
        backoff=delay.backoff_s,
        jitter=delay.jitter_s,
        own=own,
    )
    if delay.stated_s:
        tell.line(say("The provider asked for {seconds:g} s."), plan, seconds=delay.stated_s)
    if delay.cooldown_s:
        tell.line(say("The cooldown since the last resume had {seconds:g} s left."), plan, seconds=delay.cooldown_s)
    if delay.stated_s or delay.cooldown_s:
        tell.line(say("The longest of these counts: {seconds:g} s."), plan, seconds=delay.total_s)


def _tell_aftermath(tell: Telling, judged: Found[d.FailureJudged]) -> None:
    say = tell.say
    resumes: set[str] = set()
    tell.section(say("What followed"))
    for each in tell.later(*_AFTERMATH, after=judged.id):
        match each.event:
            case d.ModelSwitchRequested(source=origin, to=to, return_at=back):
                template = say("The session went from {source} to {to}, to go back after {rest}.")
                tell.line(template, each, source=origin or "?", to=to, rest=tell.duration((back - each.at) / 1000))
            case i.Compacted(before_tokens=before, after_tokens=after):
                tell.line(say("Compaction went from {before:,} to {after:,} tokens."), each, before=before, after=after)
            case d.ResumeRequested(message=message, by_person=by_person):
                resumes.add(message)
                template = say("You resumed it {wait} later.") if by_person else say("It was resumed {wait} later.")
                tell.line(template, each, wait=tell.duration((each.at - judged.at) / 1000))
            case i.MessageRead(message=message) if message in resumes:
                tell.line(say("The resume message reached the model."), each)
            case d.RetryCancelled(reason=reason):
                dropped = {
                    "person": say("The retry was dropped, because you stepped in."),
                    "turn-started": say("The retry was dropped, because a turn started without it."),
                    "handoff": say("The retry was dropped for a handoff."),
                    "stopped": say("The retry was dropped, because the session stopped."),
                }
                tell.line(dropped[reason], each)
            case i.StepFinished():
                tell.line(say("The model answered again."), each)
            case i.TurnFailed() | d.TurnLost():
                tell.line(say("It failed again."), each)
            case d.Stopped():
                tell.line(say("Then the session stopped."), each)
            case d.HandoffRequested():
                tell.line(say("Then a handoff began."), each)
        if isinstance(each.event, _ENDS):
            return
    tell.line(say("The outcome is not in the log yet."))
