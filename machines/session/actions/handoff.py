"""From a request, through the brief, to exactly one successor."""

from hashlib import sha256
from math import ceil
from typing import Literal

from msgspec.structs import asdict, replace

from machines.chain import Arrival, Chain
from machines.events import decisions as d
from machines.events import inputs as i
from machines.policy import fallbacks, limits
from machines.policy.handoff_point import reading_of
from machines.policy.rules import NEEDS_A_PERSON, Circumstances, delay_for, judge
from machines.session.guards import cancelled, held
from machines.session.states import Briefing, HandedOff
from machines.session.step import Action, Step
from machines.state import State
from machines.vocabulary import Message, Reason, Resume


def note_pressure(step: Step) -> None:
    reading = reading_of(step.state, "gate" if isinstance(step.cause, i.StepAsked | i.HostCompacted) else "provider")
    assert reading
    step.emit(d.PressureReached(reading=reading))


def allow_compaction(step: Step) -> None:
    number, most = step.state.meter.compactions_allowed + 1, step.state.policy.handoff.compact_first
    step.emit(d.CompactionAllowed(number=number, most=most))


def request(by: Literal["limit", "person", "rule", "compaction"]) -> Action:
    def requested(step: Step) -> None:
        asked = step.cause if isinstance(step.cause, i.HandoffAsked) else i.HandoffAsked(at=step.at)
        wishes = {name: value for name, value in asdict(asked).items() if name != "at"}
        reading = reading_of(step.state, "gate" if by == "limit" else "provider")
        step.emit(d.HandoffRequested(by=by, reading=reading, **wishes))

    return requested


def call_off(reason: Literal["person", "step-ran", "turn-ended"]) -> Action:
    return lambda step: step.emit(d.HandoffCalledOff(reason=reason))


def decline_as_retired(step: Step) -> None:
    step.emit(d.Declined(reason=Reason(code="already-handed-off", values=(step.state.successor or "",))))


def begin(step: Step) -> None:
    state = step.state
    assert state.asked_handoff
    if state.retry:
        step.emit(d.RetryCancelled(reason="handoff"))
    ask_model = state.abilities.side_call and state.asked_handoff.edited_as_of is None
    unfinished = state.current.work_was_cut or state.turn.ending in ("held", "blocked", "failed") or bool(held(step))
    step.emit(d.BriefRequested(effect=step.new_id(), ask_model=ask_model, unfinished=unfinished))


def start_over(step: Step) -> None:
    """A turn got past the gate, so the history may have grown."""
    step.emit(d.BriefRequested(effect=step.new_id(), ask_model=step.data(Briefing).ask_model, unfinished=True))


def ask_again(step: Step) -> None:
    briefing = step.data(Briefing)
    model, unfinished = briefing.waits_for, briefing.unfinished
    step.emit(d.BriefRequested(effect=step.new_id(), ask_model=True, unfinished=unfinished, model=model))


def retry_summary(step: Step) -> None:
    """By the rules, then with another model, and then without."""
    failed, briefing, policy = step.input(i.BriefFailed), step.data(Briefing), step.state.policy
    failure, asked = failed.failure, briefing.stand_ins
    judged, rule = judge(policy, failure, Circumstances(model=step.state.meter.model, attempts=briefing.attempts))
    # A balance or a key is for the person to mend, and would stop the successor too.
    needs_person = judged.failure_class in NEEDS_A_PERSON and failure.wait_s is None and not asked
    has_tries = sum(briefing.attempts.values()) + 1 < policy.handoff.brief_attempts
    may_retry = rule and rule.action == "continue" and has_tries and not asked and failure.code != "STALLED"
    # A stand-in gets one call, so it comes before a retry only if it saves a long wait.
    within_s = max(0, (failure.wait_s or 0) - policy.recovery.switch_wait_s) if may_retry else 0
    other = fallbacks.Switch() if needs_person else fallbacks.stand_in(step.state, failed, asked, within_s)
    if rule and judged.rule and may_retry and not (other.to and within_s):
        delay = delay_for(policy.recovery, rule, judged.attempt, stated_s=failure.wait_s, fraction=step.fraction())
        step.emit(d.BriefPostponed(at=step.at, rule=judged.rule, due=step.at + ceil(delay.total_s * 1000)))
    elif judged.rule and other.wait_s:
        due = step.at + ceil(other.wait_s * 1000)
        step.emit(d.BriefPostponed(at=step.at, rule=judged.rule, due=due, model=other.to))
    else:
        model, unfinished = other.to, briefing.unfinished
        step.emit(d.BriefRequested(effect=step.new_id(), ask_model=bool(model), unfinished=unfinished, model=model))


def request_successor(step: Step) -> None:
    # The same after a handoff was called off, so that a session that the host had made already is used.
    place = f"{step.state.session} {step.state.successor} {step.data(Briefing).request.preset}"
    step.emit(d.SuccessorRequested(effect=step.new_id(), key=sha256(place.encode()).hexdigest()[:32]))


def _chain_after(state: State, direction: str) -> Chain:
    notes = (note for note in state.chain.notes if note.status != "cancelled")
    return replace(
        state.chain,
        earlier=state.sessions,
        title=state.first_title,
        directions=(*state.chain.directions, direction),
        notes=tuple(notes),
        spent_tokens=state.meter.spent_tokens,
        worked_ms=state.meter.worked_ms,
    )


def _inheritance(step: Step, chain: Chain) -> i.Inherited:
    state = step.state
    return i.Inherited(at=step.at, chain=chain, directory=state.directory, host=state.host, abilities=state.abilities)


def hand_off(step: Step) -> None:
    made, state, briefing = step.input(i.SuccessorMade), step.state, step.data(Briefing)
    assert briefing.brief
    chain = replace(
        _chain_after(state, briefing.brief.direction or briefing.request.direction),
        handoffs=state.chain.handoffs + (briefing.request.by != "person"),
        handoffs_without_progress=limits.sessions_without_progress(state),
        actions=briefing.brief.carried.actions,
    )
    unread = [message for message in state.inbox.ours if message.kind == "task"]
    if news := chain.check.unheard:
        unread.append(Message(id=f"{step.new_id()}-round", kind="resume", resume=Resume(after="check", round=news)))
    goes_on = briefing.unfinished or briefing.woken or (chain.wants_check and not (state.halted or state.paused))
    step.inheritance = replace(
        _inheritance(step, chain),
        message=f"{step.new_id()}-brief",
        brief=briefing.brief.text,
        source_cursor=state.cursor,
        tasks=tuple(unread),
        model=state.meter.model,
        goal_armed=state.inbox.goal_armed and briefing.unfinished,
        wake=goes_on or briefing.request.by == "person" or bool(state.inbox.ours),
    )
    step.emit(d.HandedOff(successor=made.successor))


def adopt_successor(step: Step) -> None:
    """It has had its brief, so only the chain is mended. A message of the person's may have been left here."""
    step.inheritance = _inheritance(step, _chain_after(step.state, ""))
    step.emit(d.HandedOff(successor=step.input(i.Rejoined).successor or ""))
    step.emit(d.RelayRequested(arrival=Arrival(id=step.new_id(), source=step.state.session, by_person=True)))


def relay(step: Step) -> None:
    """What woke this retired session is back in its inbox."""
    at = None if cancelled(step) else step.data(HandedOff).wrote_at
    arrival = Arrival(id=step.new_id(), source=step.state.session, by_person=bool(at), at=at, quiet=cancelled(step))
    step.emit(d.RelayRequested(arrival=arrival))


def reopen(step: Step) -> None:
    step.emit(d.Reopened(effect=step.new_id()))
