"""Why nothing has fired, and how far the session is from its handoff point."""

from itertools import takewhile
from math import ceil

from machines.events import decisions as d
from machines.events import inputs as i
from machines.outcome import Shortfall, shortfall
from machines.policy.handoff_point import hands_off_at_point, limit_of
from machines.state import State
from machines.turn import Asking, Open
from machines.vocabulary import Event
from watchkeeper.explain.activity import WAITS, sentence
from watchkeeper.explain.outcomes import awaited_text, awaits_background, shortfall_notice, shortfall_text
from watchkeeper.explain.why.checks import tell_check
from watchkeeper.explain.why.context import tell_fullness, tell_limit
from watchkeeper.explain.why.explanation import Sentence, Telling, sentence_from

_STEPS_FOR_PACE = 20
_EVIDENCE: dict[Shortfall, tuple[type[Event], ...]] = {
    "turn-cut": (i.TurnEnded, i.TurnFailed, d.TurnLost, i.Rejoined),
    "question-expired": (i.QuestionExpired,),
    "check-owed": (i.TurnEnded, i.CheckSet),
    "check-fails": (i.Checked, i.EffectFailed),
    "open-todos": (i.TodosWritten,),
    "stuck": (d.Redirected,),
    "job-unreported": (d.WaitGivenUp,),
    "goal-blocked": (i.GoalChanged,),
    "goal-spent": (i.GoalChanged,),
    "goal-idle": (i.GoalChanged,),
}


def need_since(tell: Telling, state: State, event: int) -> Sentence | None:
    """What the session needs the person for, if that came about after the event. It matters more than any before."""
    say = tell.say
    if state.phase == "failed":
        failed = tell.last(i.TurnFailed, d.TurnLost)
        return sentence_from(say("A turn failed, and nothing has fired because it is paused."), failed)
    if isinstance(state.turn, Asking):
        asked = tell.last(i.WaitStarted, i.Rejoined)
        return sentence_from(say("The session waits for your {0}.", say(WAITS[state.turn.on])), asked)
    ended = tell.last(i.TurnEnded)
    if shortfall(state) and not tell.imported and ended and ended.id > event:
        return sentence_from(say("It needs you: {text}."), ended, text=shortfall_text(state, say))
    return None


def tell_present(tell: Telling, state: State) -> None:
    say = tell.say
    tell.section(say("How it stood at its last event"))
    tell.line(say("Its state was {phase}."), tell.last(d.Moved), phase=say(state.phase))
    if state.paused:
        template = say("All sessions are paused.") if state.in_force.all_paused else say("You paused it.")
        tell.line(template, tell.last(i.PolicyAdopted if state.in_force.all_paused else i.PauseAsked))
    if state.phase == "failed":
        tell.line(say("A turn failed, and is not judged until the pause ends."), tell.last(i.TurnFailed, d.TurnLost))
    if isinstance(state.turn, Asking):
        tell.line(say("It waits for you; watchkeeper never answers in your place."), tell.last(i.WaitStarted))
    if isinstance(state.turn, Open) and state.turn.retry_at and (wait := tell.last(i.HostRetrying)):
        tell.line("{text}", wait, text=sentence(wait.event, say))
    told = tell.last(d.Notified, i.TurnStarted)
    if told and isinstance(told.event, d.Notified) and told.event.about in ("loop", "silent-tool"):
        tell.line("{text}", told, text=sentence(told.event, say))
    if state.held:
        tell.line(
            say("The task is held until {session} has finished."),
            tell.last(d.TaskHeld),
            session=tell.name(state.held.after),
        )
    if state.halted:
        tell.line(say("You stopped its last turn, so nothing is resumed."), tell.last(i.TurnEnded, i.PersonStopped))
    tell_check(tell, state)
    if (found := shortfall(state)) and not tell.imported:
        tell.line("{text}", tell.last(*_EVIDENCE[found], i.Inherited), text=shortfall_notice(state, say))
    if awaits_background(state):
        tell.line(say("It is {doing}."), tell.last(i.TurnEnded, i.Rejoined), doing=awaited_text(state, say))
    if not state.policy.recovery.enabled:
        tell.line(say("Recovery is turned off (recovery.enabled)."), tell.last(i.PolicyAdopted))
    _tell_distance(tell, state)


def why_no_handoff(tell: Telling, state: State) -> str:
    say, limit = tell.say, limit_of(state)
    if not state.policy.handoff.auto:
        return say("automatic handoff is turned off (handoff.auto)")
    if not state.chain.auto_handoff:
        return say("you turned automatic handoff off for this chain")
    if not state.abilities.lasts:
        return say("its {host} ends with the turn, so no successor could go on")
    if not state.meter.used_tokens:
        return say("no step has reported the size of its context")
    if limit is None and state.meter.capacity.window:
        return say(
            "the system prompt and tools take {fixed:,} tokens of a window of {window:,}, so a successor would have "
            "no room to work; the history is compacted when it overflows"
        ).format(fixed=state.meter.fixed_tokens, window=state.meter.capacity.window)
    if limit is None:
        return say("its model's window is not known, and handoff.max_tokens is not set")
    if state.meter.used_tokens < limit.tokens:
        return say("its context is {left:,} tokens short of the handoff point").format(
            left=limit.tokens - state.meter.used_tokens
        )
    if state.paused:
        return say("it is paused")
    if state.meter.excuse == "waived":
        return say("its automatic handoff was called off or failed, or the session was reopened")
    return say("it is past the handoff point, but has not asked for another step")


def _tell_distance(tell: Telling, state: State) -> None:
    say, limit, used = tell.say, limit_of(state), state.meter.used_tokens or None
    adopted = tell.last(i.PolicyAdopted)
    if used is not None:
        reading = tell.last(i.StepAsked, i.StepFinished, i.Compacted, i.HostCompacted)
        tell_fullness(tell, used, state.meter.capacity.window, reading)
    if limit:
        tell_limit(tell, limit, adopted)
    if state.handoff:
        return
    tell.line(say("No handoff is due so far, because {reason}."), adopted, reason=why_no_handoff(tell, state))
    if hands_off_at_point(state) and limit and used is not None and used < limit.tokens and (pace := _pace(tell)):
        template = say("Its latest steps added {pace:,} tokens each; at that pace it gets there in {steps:,} more.")
        tell.line(template, pace=pace, steps=ceil((limit.tokens - used) / pace))


def _pace(tell: Telling) -> int:
    recent = tell.earlier(i.StepFinished, i.HostCompacted, limit=_STEPS_FOR_PACE)
    steps = [each.event for each in takewhile(lambda each: isinstance(each.event, i.StepFinished), recent)]
    sizes = [step.prompt_tokens for step in steps if isinstance(step, i.StepFinished) and step.prompt_tokens]
    return max(0, sizes[0] - sizes[-1]) // (len(sizes) - 1) if len(sizes) > 2 else 0
