"""What a session still has to do, from its state alone. A restart therefore takes the same path as any other step."""

from machines import inbox, outcome, pending, requests
from machines.brake import silence_time
from machines.chain import numbered
from machines.effects import Alert, AnyEffect, CancelTurn, Compact, CreateSuccessor, Probe, RunCheck, WriteBrief
from machines.policy.handoff_point import has_room_on
from machines.session import states
from machines.state import State
from machines.turn import Asking, Holding, InTurn, Open, Resting, Starting
from machines.vocabulary import ON_ITS_WAY


def owed(state: State) -> AnyEffect | None:
    """The next thing to have done. One at a time keeps them in order."""
    if state.imported or state.catching_up:
        return None
    for effect in state.pending:
        if not isinstance(effect, Alert):
            return effect
    if state.inbox.status == "owed":
        return inbox.effect_for(state)
    if type(state.current) is states.Running and not state.turn.effect:  # as at most steps
        return None
    match state.current, state.turn:
        case states.HandedOff(relays=(relay, *_)), _:
            return relay
        case _, Open(effect=str(probe)):
            return Probe(id=probe)
        case _, InTurn(effect=str(cancel)):
            return CancelTurn(id=cancel, turn=state.turn.number, quiet_s=state.policy.recovery.stall_after_s)
        case states.Compacting(effect=str(compact)), Resting():
            return Compact(id=compact)
        case states.Checking(effect=effect_id, timeout_s=timeout_s), _:
            check = state.chain.check
            return RunCheck(id=effect_id, command=check.command, timeout_s=timeout_s, since=check.since)
        case states.Briefing(effect=str(effect_id)) as briefing, Resting() | Starting():
            return _handoff_work(state, briefing, effect_id)
    return None


def _handoff_work(state: State, briefing: states.Briefing, effect: str) -> AnyEffect:
    request = briefing.request
    if briefing.brief:
        title = numbered(state.first_title, len(state.chain.earlier) + 2)
        return CreateSuccessor(id=effect, key=briefing.key, title=title, preset=request.preset)
    return WriteBrief(
        id=effect,
        sessions=state.sessions,
        ask_model=briefing.ask_model,
        unfinished=briefing.unfinished,
        model=briefing.stand_in,
        direction=request.direction,
        unread=tuple(note.message.text for note in state.chain.notes if note.status in ON_ITS_WAY),
        edited_brief=request.edited_brief,
        edited_as_of=request.edited_as_of,
    )


def owed_alerts(state: State) -> list[Alert]:
    if state.imported or state.catching_up:
        return []
    return [effect for effect in state.pending if isinstance(effect, Alert)]


def wake_time(state: State) -> int | None:
    """When `decide` next has something to do without being told anything."""
    if state.catching_up:
        return None
    first = None
    timers = stall_time, start_time, retry_time, remind_time, return_time, brief_time, silence_time, background_time
    for timer in timers:
        if (time := timer(state)) is not None and (first is None or time < first):
            first = time
    return first


def is_settled(state: State) -> bool:
    """Nothing can come of this session until the host or a person stirs it, so it needs no actor."""
    return state.imported or not (
        not isinstance(state.turn, Resting)
        or state.working
        or state.waits_for_background
        or (state.chain.wants_check and state.at_rest and (state.paused or state.catching_up))
        or state.pending
        or (state.held and not state.halted)
        or state.inbox.status != "set"
        or (isinstance(state.current, states.HandedOff) and state.current.relays)
        or state.chain.arrivals
        or _will_return(state)
    )


def _will_return(state: State) -> bool:
    """To its own model. A return that is overdue waits for a smaller history."""
    fallback = state.chain.fallback
    return fallback is not None and (not fallback.overdue or has_room_on(state, fallback.original, fallback.capacity))


def retry_time(state: State) -> int | None:
    """Which model the session is on, and so which wait binds it, is not known while one is being selected."""
    return state.retry.due if state.retry and not state.paused and not pending.selection(state) else None


def background_time(state: State) -> int | None:
    if not state.waits_for_background:
        return None
    return min(filter(None, [*outcome.job_deadlines(state).values(), outcome.round_deadline(state)]), default=None)


def brief_time(state: State) -> int | None:
    return state.current.due if isinstance(state.current, states.Briefing) else None


def return_time(state: State) -> int | None:
    fallback = state.chain.fallback
    # A successor is given the model that is selected now, and a planned switch starts from it.
    if fallback is None or state.paused or state.phase == "briefing" or (state.retry and state.retry.switch_to):
        return None
    return fallback.return_at if _will_return(state) and not pending.selection(state) else None


def remind_time(state: State) -> int | None:
    if not isinstance(state.turn, Asking) or state.phase != "waiting":
        return None
    if state.turn.told and not requests.any_untold(state):
        return None
    return state.turn.at + round(state.policy.alerts.waiting_after_s * 1000)


def stall_time(state: State) -> int | None:
    """A step that we hold is watched too, since the host may have missed our verdict."""
    turn, recovery = state.turn, state.policy.recovery
    if not isinstance(turn, (Open, Holding)) or turn.effect or state.phase in ("stopped", "handed-off"):
        return None
    return turn.at + round(recovery.stall_after_s * 1000) if recovery.enabled and not state.paused else None


def start_time(state: State) -> int | None:
    """When a turn that should begin by itself is given up on."""
    turn = state.turn
    if not isinstance(turn, Starting) or (turn.wake and state.inbox.status == "owed"):
        return None
    return turn.at + round(state.policy.recovery.stall_after_s * 1000)
