"""How a session stands, as data for the terminal, JSON and the dashboard."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal

from msgspec import Struct

from eventstore.reader import Reader
from machines.meter import at_next_step
from machines.outcome import BLOCKING, RESUMABLE, shortfall
from machines.policy.handoff_point import compacts_first, hands_off_at_point, is_due_for_handoff, limit_of
from machines.policy.limits import reached_at_step
from machines.session import states
from machines.state import State
from machines.turn import Asking, Open, Starting
from machines.vocabulary import ON_ITS_WAY, Phase
from watchkeeper.explain.activity import WAITS
from watchkeeper.explain.checks import CheckStatus, check_status
from watchkeeper.explain.outcomes import awaited_text, awaits_background, outcome_of, shortfall_text
from watchkeeper.explain.phrases import duration, short_id
from watchkeeper.explain.requests import Shown, open_in, wait_for
from watchkeeper.explain.stops import stop_advice, stop_text, way_out
from watchkeeper.hosts import HOSTS
from watchkeeper.locales import ENGLISH, Say


class NextAction(Struct, frozen=True):
    kind: Literal[
        "retry",
        "recover",
        "resume",
        "compact",
        "brief",
        "successor",
        "handoff",
        "start",
        "return-model",
        "wait",
        "check",
    ]
    text: str
    due: int | None = None
    attempt: int | None = None
    max_attempts: int | None = None
    model: str | None = None


class Need(Struct, frozen=True):
    """What only the person can do."""

    kind: Literal["stopped", "approval", "question", "paused", "unfinished", "blocked", "unread-notes", "refused-notes"]
    text: str
    command: str | None = None
    in_terminal: str | None = None  # the text, if it names a button, with the command in place of that


class Status(Struct, frozen=True, kw_only=True):
    session: str
    state: Phase
    outcome: str  # see `outcome_of`
    title: str
    directory: str
    host: str
    model: str | None
    used_tokens: int | None
    window_tokens: int | None
    used_share: float | None  # of the window; None if either is unknown
    handoff_tokens: int | None
    handoff_source: str | None
    auto_handoff: bool
    predecessor: str | None
    successor: str | None
    link: int  # its place in the chain, from 1
    turn: int
    working: bool
    paused: bool
    imported: bool
    waiting_notes: int
    check: CheckStatus | None
    next_action: NextAction | None
    needs_person: Need | None
    requests: list[Shown]
    hints: list[str]  # about what its host cannot do for it


def status_of(state: State, now: int, say: Say = ENGLISH) -> Status:
    ahead = at_next_step(state)
    # A host may measure 0 until a session's first request is answered.
    limit, used, window = limit_of(ahead), state.meter.used_tokens or None, ahead.meter.capacity.window
    say = say.of(state.host)
    return Status(
        session=state.session,
        state=state.phase,
        outcome=outcome_of(state),
        title=state.title,
        directory=state.directory,
        host=say.host,
        model=ahead.meter.model,
        used_tokens=used,
        window_tokens=window,
        used_share=round(used / window, 4) if used is not None and window else None,
        handoff_tokens=limit.tokens if limit else None,
        handoff_source=limit.source if limit else None,
        auto_handoff=hands_off_at_point(state),
        predecessor=state.predecessor,
        successor=state.successor,
        link=len(state.chain.earlier) + 1,
        turn=state.turn.number,
        working=(state.working or awaits_background(state)) and not state.imported,
        paused=state.paused,
        imported=state.imported,
        waiting_notes=sum(note.status in ON_ITS_WAY for note in state.chain.notes),
        check=check_status(state.chain.check),
        next_action=None if state.imported else next_action(state, partial(_when, now, say), say),
        needs_person=None if state.imported else need_of(state, say),
        requests=open_in(state),
        hints=list(_hints(state, say)),
    )


def overview(
    reader: Reader, now: int, recent: int | None = None, say: Say = ENGLISH, *, most_stopped: int | None = None
) -> list[Status]:
    """Every session left to the person or under way, and the `recent` latest. First the former, then work."""
    latest = [row.session for row in reader.sessions(limit=recent)]
    states = map(reader.state, dict.fromkeys([*latest, *reader.unsettled(), *reader.left_to_person()[:most_stopped]]))
    rows = [status_of(state, now, say) for state in states if state]
    return sorted(rows, key=lambda row: (row.needs_person is None, not row.working))


def _hints(state: State, say: Say) -> Iterator[str]:
    heir = state.successor if state.phase == "handed-off" else state.predecessor and state.session
    if heir and state.host in HOSTS and (follow := HOSTS[state.host].follow):
        yield say("to follow the work, type this in {host}: {command}", command=follow.format(session=heir))
    if not state.abilities.gate and state.phase != "handed-off":
        yield say("it has no gate, so a turn cannot be held; `watchkeeper doctor` says why")


def _when(now: int, say: Say, due: int) -> str:
    return say("in {wait}").format(wait=duration((due - now) / 1000, say)) if due > now else say("now")


def _retry(state: State, due: int, model: str | None, when_is: Callable[[int], str], say: Say) -> NextAction:
    judged = state.judged
    attempt, most = (judged.attempt or None, judged.max_attempts or None) if judged else (None, None)
    when = say("once resumed") if state.paused else when_is(due)
    text = say("retrying on {model} {when}", model=model, when=when) if model else say("retrying {when}", when=when)
    if attempt:
        template = say(", {attempt} of {most}") if most else say(", attempt {attempt}")
        text += template.format(attempt=attempt, most=most)
    return NextAction("retry", text, None if state.paused else due, attempt, most, model)


def _hands_off_unasked(state: State) -> bool:
    due = state.phase == "pressured" and is_due_for_handoff(state)
    return due and not compacts_first(state) and reached_at_step(state) is None


def next_action(state: State, when_is: Callable[[int], str], say: Say) -> NextAction | None:
    if state.retry:
        return _retry(state, state.retry.due, state.retry.switch_to, when_is, say)
    if isinstance(state.turn, Open) and (due := state.turn.retry_at):
        return NextAction("retry", say("{host} retries by itself {when}", when=when_is(due)), due)
    if isinstance(briefing := state.current, states.Briefing):
        if briefing.due is not None:
            text = say("trying the brief again {when}", when=when_is(briefing.due))
            return NextAction("brief", text, briefing.due)
        if briefing.brief:
            return NextAction("successor", say("making the successor"))
        return NextAction("brief", say("writing the brief"))
    if state.at_rest and not state.asked_handoff and _hands_off_unasked(state):
        return NextAction("handoff", say("due for a handoff at its next turn"))
    if state.asked_handoff or _hands_off_unasked(state):
        gate = state.abilities.gate
        return NextAction(
            "handoff", say("handing off at the next step") if gate else say("handing off after this turn")
        )
    if isinstance(state.turn, Starting) and state.phase != "handed-off":
        if any(message.kind == "resume" for message in state.inbox.ours) or state.current.work_was_cut:
            return NextAction("resume", say("resuming"))
        return NextAction("start", say("starting a turn"))
    if state.held and not state.halted:
        return NextAction("start", say("starting once {session} has finished", session=short_id(state.held.after)))
    if state.phase == "checking":
        return NextAction("check", say("running the check"))
    if state.phase == "compacting":
        return NextAction("compact", say("compacting the history"))
    if state.phase == "failed" and state.paused:
        return NextAction("recover", say("recovering once resumed"))
    if awaits_background(state):
        return NextAction("wait", awaited_text(state, say))
    if (fallback := state.chain.fallback) and not state.paused:
        when = say("once the history fits it") if fallback.overdue else when_is(fallback.return_at)
        text = say("going back to {model} {when}").format(model=fallback.original, when=when)
        return NextAction("return-model", text, fallback.return_at, model=fallback.original)
    return None


def need_of(state: State, say: Say = ENGLISH) -> Need | None:
    if stop := state.standing_stop:
        on_page, in_terminal = (
            say("stopped, because {reason}. {advice}", reason=stop_text(stop, say), advice=advice)
            for advice in (stop_advice(stop, say), stop_advice(stop, say, way_out(state)))
        )
        return Need("stopped", on_page, way_out(state), in_terminal)
    if waited_for := next((each.request for each in state.chain.requests if not each.request.expired), None):
        on = wait_for(waited_for)
        return Need(on, say("waiting for your {wanted}", wanted=say(WAITS[on])))
    if isinstance(state.turn, Asking):
        return Need(state.turn.on, say("waiting for your {wanted} in {host}", wanted=say(WAITS[state.turn.on])))
    found = shortfall(state)
    if state.paused and (state.retry or state.phase == "failed" or found == "check-owed"):
        command = f"watchkeeper resume {'--all' if state.in_force.all_paused else short_id(state.session)}"
        text = say("its check waits for the pause to end") if found else say("a turn failed, and recovery is paused")
        return Need("paused", text, command)
    if found:
        way = way_out(state) if found in RESUMABLE else None
        return Need("blocked" if found in BLOCKING else "unfinished", shortfall_text(state, say), way)
    if refused := sum(note.status == "refused" for note in state.chain.notes):
        text = say.plural("{number:,} note was refused", "{number:,} notes were refused", refused)
        return Need("refused-notes", text, f"watchkeeper notes {short_id(state.session)}")
    if unread := sum(note.status == "unread" for note in state.chain.notes):
        text = say.plural("{number:,} note went unread", "{number:,} notes went unread", unread)
        return Need("unread-notes", text, f"watchkeeper notes {short_id(state.session)}")
    return None
