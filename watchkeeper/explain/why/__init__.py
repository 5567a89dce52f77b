"""Why a session was handed off, retried, switched or stopped, told from recorded evidence and never today's config."""

from eventstore.errors import UnknownSession
from eventstore.reader import Record
from eventstore.recording import Source
from eventstore.replay.steps import step_of
from machines.events import decisions as d
from machines.events import inputs as i
from machines.state import State
from machines.vocabulary import Event
from watchkeeper.explain.activity import sentence
from watchkeeper.explain.stops import loop_text
from watchkeeper.explain.why import brake, checks, handoff, other_events, present, requests, stop
from watchkeeper.explain.why.explanation import (
    Explanation,
    Found,
    Section,
    Sentence,
    Subject,
    Telling,
    found,
    sentence_from,
)
from watchkeeper.explain.why.failure import explain_failure
from watchkeeper.locales import ENGLISH, Say

__all__ = ["Explanation", "Section", "Sentence", "explain"]

_INCIDENTS: tuple[type[Event], ...] = (
    d.Stopped,
    d.HandoffRequested,
    d.FailureJudged,
    d.Redirected,
    d.RoundStarted,
    d.RoundsEnded,
)
_EXPLAINED: tuple[type[Event], ...] = (*_INCIDENTS, d.StallFound, d.ModelReturnRequested)  # the weightiest first
_OF_A_HANDOFF: tuple[type[Event], ...] = (
    *(d.BriefRequested, d.BriefPostponed, i.BriefWritten, i.BriefFailed),
    *(d.SuccessorRequested, i.SuccessorMade, d.HandedOff, d.HandoffCalledOff),
)
_OF_A_FAILURE = (d.RetryCancelled, d.ModelSwitchRequested, i.Compacted)
_OTHERS_LISTED = 10


def explain(source: Source, session: str, event: int | None = None, *, say: Say = ENGLISH) -> Explanation:
    """The incident that `event` is part of, anywhere in the chain, or else the session's latest.

    Raises `UnknownSession` if the chain has no such event.
    """
    record = None if event is None else _record_in_chain(source, session, event)
    session = record.session if record else session
    state = source.state(session) or State(session=session)
    tell = Telling(source, session, say.of(state.host), imported=state.imported)
    incident = _adoption(tell, state, record) or (_incident_around(tell, record) if record else tell.last(*_INCIDENTS))
    if record is None and incident and present.need_since(tell, state, incident.id):
        incident = None
    subject, headline = _explain(tell, state, incident, record)
    if record is None and state.phase != "handed-off":
        present.tell_present(tell, state)
    if record is None:
        requests.tell_latest_request(tell)
    _list_others(tell, incident)
    return Explanation(
        session=session,
        title=state.title,
        imported=state.imported,
        subject=subject,
        headline=headline,
        sections=tell.sections,
    )


def _record_in_chain(source: Source, session: str, event: int) -> Record:
    record = source.record(event)
    if record is None:
        raise UnknownSession(f"There is no event {event}.")
    if record.session not in source.chain(session):
        raise UnknownSession(f"Event {event} belongs to {record.session}, which is not in the chain of {session}.")
    if isinstance(record.event, i.Inherited):  # its story is the predecessor's
        handed_off = source.records(
            record.event.chain.earlier[-1:], kinds=[d.HandedOff], before=event, newest_first=True
        )
        return next(handed_off, record)
    return record


def _adoption(tell: Telling, state: State, record: Record | None) -> Found[Event] | None:
    """A handoff that was learned from the host, if that is what is asked about."""
    if record is None and state.phase == "handed-off" and (latest := tell.last(d.HandedOff)):
        record = tell.source.record(latest.id)
    if record is None or not isinstance((step := step_of(tell.source, record)).cause, i.Rejoined):
        return None
    return next((found(each) for each in step.records if isinstance(each.event, d.HandedOff)), None)


def _incident_around(tell: Telling, record: Record) -> Found[Event] | None:
    if isinstance(record.event, d.NoteMoved | i.NoteWritten | i.NoteCancelAsked | requests.RequestEvent):
        return None
    step = step_of(tell.source, record)
    for kind in _EXPLAINED:
        for each in step.records:
            if isinstance(each.event, kind):
                return found(each)
    for each in step.records:
        match each.event:
            case d.HoldRequested(purpose="handoff" | "briefing"):
                return tell.last(d.HandoffRequested, before=step.id)
            case d.HoldRequested(purpose="stopped"):
                return tell.last(d.Stopped, before=step.id)
            case event if isinstance(event, _OF_A_HANDOFF):
                return tell.last(d.HandoffRequested, before=step.id)
            case d.ResumeRequested(by_person=False, after=after) if after not in ("stop", "wait"):
                return tell.last(*_INCIDENTS, before=step.id)
            case event if isinstance(event, _OF_A_FAILURE):
                return tell.last(*_INCIDENTS, before=step.id)
    return None


def _explain(
    tell: Telling, state: State, incident: Found[Event] | None, record: Record | None
) -> tuple[Subject, Sentence]:
    if incident:
        place = incident[:3]
        match incident.event:
            case d.HandoffRequested() as event:
                return "handoff", handoff.explain_handoff(tell, Found(*place, event))
            case d.HandedOff(successor=successor):
                return "handoff", handoff.explain_adoption(tell, incident, successor)
            case d.Stopped() as event:
                return "stop", stop.explain_stop(tell, Found(*place, event), state)
            case d.FailureJudged() as event:
                return "failure", explain_failure(tell, Found(*place, event))
            case d.Redirected() as event:
                return "redirect", brake.explain_redirect(tell, Found(*place, event))
            case d.RoundStarted() | d.RoundsEnded() as event:
                return "check", checks.explain_round(tell, Found(*place, event))
            case d.StallFound() as event:
                return "stall", other_events.explain_stall(tell, Found(*place, event))
            case d.ModelReturnRequested() as event:
                return "model-return", other_events.explain_return(tell, Found(*place, event))
    if record is None:
        if need := present.need_since(tell, state, 0):
            return "nothing", need
        template = tell.say("Nothing has fired: no failure needed an answer, and {reason}.")
        return "nothing", sentence_from(template, reason=present.why_no_handoff(tell, state))
    if isinstance(record.event, d.NoteMoved | i.NoteWritten | i.NoteCancelAsked):
        return "note", other_events.explain_note(tell, record.event.note, record)
    if isinstance(record.event, requests.RequestEvent):
        return "request", requests.explain_request(tell, found(record))
    return "event", other_events.explain_step(tell, step_of(tell.source, record), record)


def _list_others(tell: Telling, told: Found[Event] | None) -> None:
    say = tell.say
    # A failure that led to a stop or a handoff is one incident with it, and the later event names it.
    latest: dict[int | None, Found[Event]] = {}
    for each in tell.earlier(*_INCIDENTS, limit=2 * (_OTHERS_LISTED + 2)):
        latest.setdefault(each.cause, each)
    others = [each for cause, each in latest.items() if each.id not in tell.told and (not told or cause != told.cause)]
    tell.section(say("Other incidents"))
    if others[_OTHERS_LISTED:]:
        tell.line(say("These are the latest {number}; the log has more."), number=_OTHERS_LISTED)
    if (inherited := next(tell.later(i.Inherited, after=0, limit=1), None)) and inherited.event.chain.earlier:
        predecessor = tell.name(inherited.event.chain.earlier[-1])
        tell.line(say("It began with a handoff from {session}."), inherited, session=predecessor)
    for each in reversed(others[:_OTHERS_LISTED]):
        match each.event:
            case d.Stopped() as event:
                tell.line(say("A stop, because {reason}."), each, reason=stop.reason_for(tell, event))
            case d.HandoffRequested() as event:
                tell.line(say("A handoff, because {reason}."), each, reason=handoff.reason_for(tell, event))
            case d.Redirected() as event:
                tell.line(say("A redirect, because {reason}."), each, reason=loop_text(event, say))
            case d.RoundStarted() | d.RoundsEnded() | d.FailureJudged(rule=None) as event:
                tell.line("{text}", each, text=sentence(event, say))
            case d.FailureJudged(failure_class=kind, rule=rule, attempt=attempt):
                template = say("A failure ({kind}): rule {rule}, attempt {attempt}.")
                tell.line(template, each, kind=say(kind), rule=rule, attempt=attempt)
