"""Why a session stopped, and whether it has been going since."""

from typing import get_args

from msgspec.structs import replace

from machines.events import decisions as d
from machines.events import inputs as i
from machines.session.evolve import fold
from machines.state import State
from machines.vocabulary import LoopReason
from watchkeeper.explain.activity import sentence
from watchkeeper.explain.cost import budget_lines
from watchkeeper.explain.stops import STOPS, stop_advice, stop_text, way_out
from watchkeeper.explain.why.brake import tell_loop
from watchkeeper.explain.why.context import tell_limit
from watchkeeper.explain.why.explanation import Found, Sentence, Telling, sentence_from
from watchkeeper.explain.why.failure import tell_error, tell_judgement


def reason_for(tell: Telling, stop: d.Stopped) -> str:
    return stop_text(replace(stop, detail=""), tell.say)


def explain_stop(tell: Telling, stop: Found[d.Stopped], now: State) -> Sentence:
    say, why = tell.say, stop.event
    judged = tell.last(d.FailureJudged, before=stop.id)
    failed = tell.last(i.TurnFailed, d.TurnLost, before=stop.id)
    was_judged = judged is not None and (judged.cause == stop.cause or why.reason in ("no-rule", "overdue"))
    if judged and was_judged:
        tell_judgement(tell, judged)
    elif failed and (why.failure_class or stop.cause in (failed.id, failed.cause)):
        tell_error(tell, stop.id)
    if why.reason in get_args(LoopReason):
        tell_loop(tell, stop)
    tell.section(say("The stop"))
    tell.line(say("It stopped because {reason}."), stop, reason=reason_for(tell, why))
    if why.detail and not why.failure_class:  # otherwise it is the error, which is quoted above
        tell.line(say("The error was:"), stop, quote=why.detail)
    if setting := STOPS[why.reason].setting:
        if setting.startswith("budget.") and getattr(now.chain.budget, setting.removeprefix("budget."), None):
            setting = "start --budget"
        tell.line(say("The setting behind this is {setting}."), setting=setting)
    if why.reason in ("money-budget", "day-budget", "price-unknown"):
        then = fold(
            State(session=now.session), (each.event for each in tell.source.records(now.session, before=stop.id))
        )
        for line in budget_lines(then, why, say):
            tell.line("{text}", text=line)
    if why.reason == "earlier-not-done" and (held := tell.last(d.TaskHeld)):
        tell.line(say("The task is held until {session} has finished."), held, session=tell.name(held.event.after))
    if why.reason == "successor-too-full" and (pressed := tell.last(d.PressureReached, before=stop.id)):
        tell_limit(tell, pressed.event.reading.limit, pressed)
    if not was_judged:
        tell.name_policy(stop.id)
    if tell.imported:
        return sentence_from(say("It would have been stopped, because {reason}."), stop, reason=reason_for(tell, why))
    _tell_since(tell, stop, now)
    return sentence_from(say("It stopped, because {reason}."), stop, reason=reason_for(tell, why))


def _tell_since(tell: Telling, stop: Found[d.Stopped], now: State) -> None:
    say = tell.say
    tell.section(say("What followed"))
    told = next(tell.later(d.Notified, after=stop.id, limit=1), None)
    if told and told.cause == stop.cause:
        for outcome in tell.later(i.EffectDone, i.EffectFailed, after=told.id):
            if outcome.event.effect.startswith(f"{told.event.effect}-stop"):
                tell.line("{text}", outcome, text=sentence(outcome.event, say))
    left = next(tell.later(d.Moved, after=stop.id, limit=1), None)
    if left is None:
        tell.line(say("It is still stopped. {advice}."), advice=stop_advice(stop.event, say, way_out(now)))
        return
    cause = tell.source.record(left.cause or 0)
    if cause and isinstance(cause.event, i.EarlierChanged):
        tell.line("{text}", cause, text=sentence(cause.event, say))
        return
    by_itself = cause is not None and isinstance(cause.event, i.StepFinished)
    template = (
        say("{host} went on by itself {wait} later.") if by_itself else say("You got it going again {wait} later.")
    )
    tell.line(template, cause, wait=tell.duration((left.at - stop.at) / 1000))
