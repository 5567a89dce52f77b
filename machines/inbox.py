"""The declared inbox. The state says what should wait in the host's inbox, and one effect makes it so.

set -> owed        what is wanted has changed
owed -> set        the host has made it so; or "claimed", if a step holds one of ours
any -> doubted     a turn ended or the connection came back, and one of ours may have been lost or put back;
                   or the person wrote while we were waking the session
doubted -> owed    at once
"""

from msgspec.structs import replace

from machines.effects import SetInbox
from machines.events import decisions as d
from machines.events import inputs as i
from machines.folding import Folds, in_chain, in_inbox
from machines.session import states
from machines.session.step import Step
from machines.state import State
from machines.turn import Holding, InTurn, Resting, Starting
from machines.vocabulary import ON_ITS_WAY, Event, Message, Resume

FOLDS = Folds()


def declare(step: Step) -> None:
    """The last thing in every step."""
    state, inbox = step.state, step.state.inbox
    if inbox.status == "set" and isinstance(state.turn, InTurn) and not _has_anything(state):  # as at most steps
        return
    wanted = _wanted(state, at_boundary=isinstance(step.cause, i.StepAsked))
    if inbox.status == "doubted" or wanted != replace(inbox.declared, effect=""):
        step.emit(replace(wanted, effect=step.new_id()))


def is_answer(step: Step) -> bool:
    """Whether the input says how the latest declaration went."""
    return step.before.inbox.status == "owed" and step.answers == step.before.inbox.declared.effect


def _has_anything(state: State) -> object:
    inbox, chain = state.inbox, state.chain
    return inbox.ours or inbox.takes_over or inbox.declared.messages or chain.notes or chain.arrivals


def _wanted(state: State, *, at_boundary: bool) -> d.InboxDeclared:
    inbox, turn = state.inbox, state.turn
    if isinstance(state.current, states.Closed):
        # Left here, ours would be read twice if a step ran unsupervised. What a predecessor still holds is passed on.
        return d.InboxDeclared(effect="", takes_over=inbox.takes_over)
    listening = state.working and not isinstance(turn, Resting | Holding)
    # A host that cannot take a note back gets it only when it is about to be read.
    offered = listening and (state.abilities.withdrawal or at_boundary or isinstance(turn, Starting))
    notes = (
        note.message.id
        for note in state.chain.notes
        if note.status in ON_ITS_WAY and not note.cancelling and (offered or note.message.id in inbox.declared.messages)
    )
    return d.InboxDeclared(
        effect="",
        messages=(*(message.id for message in inbox.ours), *notes),
        arrivals=tuple(arrival.id for arrival in state.chain.arrivals if listening or arrival.quiet),
        takes_over=inbox.takes_over,
        wake=isinstance(turn, Starting) and turn.wake,
    )


def effect_for(state: State) -> SetInbox:
    inbox, declared = state.inbox, state.inbox.declared
    known = {message.id: message for message in (*inbox.ours, *(note.message for note in state.chain.notes))}
    messages = tuple(known[each] for each in declared.messages if each in known)
    sources = (declared.takes_over, *(each.source for each in state.chain.arrivals if each.id in declared.arrivals))
    goes_on = state.working and any(message.kind != "note" for message in messages)
    return SetInbox(
        id=declared.effect,
        messages=messages,
        wake=declared.wake,
        cursor=state.cursor,
        sources=tuple(dict.fromkeys(filter(None, sources))),
        takes_over=declared.takes_over,
        source_cursor=inbox.source_cursor,
        show=state.abilities.view and declared.takes_over is not None,
        arm_goal=state.abilities.goals and inbox.goal_armed and goes_on,
    )


def _without(state: State, *ids: str) -> State:
    inbox = state.inbox
    declared = replace(inbox.declared, messages=tuple(each for each in inbox.declared.messages if each not in ids))
    return in_inbox(state, ours=tuple(message for message in inbox.ours if message.id not in ids), declared=declared)


@FOLDS.on(d.InboxDeclared)
def _declared(state: State, declared: d.InboxDeclared) -> State:
    return in_inbox(state, declared=declared, status="owed")


@FOLDS.on(i.InboxSet)
def _reported(state: State, outcome: i.InboxSet) -> State:
    """What it says is true even if something else has been declared since."""
    state = _without(state, *outcome.read, *outcome.refused)
    if state.inbox.given_up in outcome.read:
        state = _history_moved(state, outcome)
    return _taken_over(state) if outcome.took_over else state


def _taken_over(state: State) -> State:
    return in_inbox(state, takes_over=None, declared=replace(state.inbox.declared, takes_over=None))


@FOLDS.on(i.InboxSet, i.EffectFailed)
def _answered(state: State, outcome: i.InboxSet | i.EffectFailed) -> State:
    """A failure counts as an answer too, or the same would be asked for again at once."""
    declared = state.inbox.declared
    if outcome.effect != declared.effect or state.inbox.status in ("set", "claimed"):
        return state
    if declared.wake and isinstance(state.turn, Starting):
        state = replace(state, turn=replace(state.turn, wake=False))
    claimed = isinstance(outcome, i.InboxSet) and outcome.claimed
    status = "set" if not claimed else "claimed" if state.turn_open else "doubted"
    return in_inbox(state, declared=replace(declared, wake=False), status=status)


@FOLDS.on(i.TurnStarted)
def _woken(state: State, _: i.TurnStarted) -> State:
    declared = state.inbox.declared
    return in_inbox(state, declared=replace(declared, wake=False)) if declared.wake else state


@FOLDS.on(i.TurnEnded, i.TurnFailed, d.TurnLost, i.Rejoined, i.MessageRemoved)
def _doubted(state: State, _: Event) -> State:
    """A person's deletion is among these, since a crash of the host could undo it."""
    inbox = state.inbox
    return in_inbox(state, status="doubted") if inbox.declared.messages or inbox.status != "set" else state


@FOLDS.on(i.PersonSpoke)
def _overtaken(state: State, _: i.PersonSpoke) -> State:
    """An answer that nothing waited may be on its way."""
    return in_inbox(state, status="doubted") if state.inbox.declared.wake else state


@FOLDS.on(i.MessageRead, i.MessageRemoved)
def _gone(state: State, event: i.MessageRead | i.MessageRemoved) -> State:
    is_brief = state.inbox.brief is not None and state.inbox.brief.id == event.message
    if is_brief and event.late and isinstance(state.turn, InTurn) and state.turn.by == "us":
        # Our wake comes last, so only the answer was lost. Another takeover would move newer messages, with no turn.
        state = _taken_over(state)
    return _without(state, event.message)


@FOLDS.on(d.BriefRequested, d.Stopped, d.TurnLost, d.StartAbandoned, i.PersonSpoke, i.PersonStopped, i.TaskGiven)
def _resume_given_up(state: State, event: Event) -> State:
    """A turn that was held before its first step leaves the history as it was, though it has a new number."""
    resumes = [message.id for message in state.inbox.ours if message.kind == "resume"]
    return in_inbox(_resume_dropped(state, event), given_up=resumes[0]) if resumes else state


@FOLDS.on(i.MessageRead, i.StepFinished, i.TurnFailed)
def _history_moved(state: State, _: Event) -> State:
    return in_inbox(state, given_up=None) if state.inbox.given_up else state


@FOLDS.on(i.TurnEnded, i.TurnFailed)
def _resume_dropped(state: State, event: Event) -> State:
    """A resume is for one turn that gets to a step, and a person's own words take its place."""
    if not state.inbox.ours or (isinstance(event, i.TurnEnded) and event.outcome == "blocked" and not state.halted):
        return state
    return in_inbox(state, ours=tuple(message for message in state.inbox.ours if message.kind != "resume"))


@FOLDS.on(d.ResumeRequested)
def _resume_requested(state: State, asked: d.ResumeRequested) -> State:
    resume = Resume(after=asked.after, action=state.judged.action if state.judged else "continue")
    lost = state.chain.work.lost
    resume = replace(resume, lost_jobs=lost.jobs, lost_subagents=lost.subagents, round=state.chain.check.unheard)
    if state.incident:
        resume = replace(resume, open_tools=state.incident.open_tools, again=state.streak.resume_read)
    ours = (*_resume_dropped(state, asked).inbox.ours, Message(id=asked.message, kind="resume", resume=resume))
    state = in_inbox(state, ours=ours, resumed_at=asked.at)
    return state if asked.by_person else in_chain(state, resumes=state.chain.resumes + 1)


@FOLDS.on(d.StartRequested)
def _task_given(state: State, start: d.StartRequested) -> State:
    task = (Message(id=start.task, kind="task", text=start.text),) if start.task else ()
    return in_inbox(state, ours=state.inbox.ours + task)


@FOLDS.on(i.TaskGiven)
def _goal_given(state: State, task: i.TaskGiven) -> State:
    return in_inbox(state, goal_armed=True) if task.goal else state


@FOLDS.on(i.PersonStopped, i.TurnEnded, d.StartAbandoned)
def _goal_left_off(state: State, _: Event) -> State:
    """After their stop only the person arms a goal. One that has yet to begin stays with its task or brief."""
    has_begun = not state.held and all(message.kind == "resume" for message in state.inbox.ours)
    return in_inbox(state, goal_armed=False) if state.halted and has_begun else state


@FOLDS.on(i.Rejoined)
def _goal_found(state: State, now: i.Rejoined) -> State:
    """As at the gate, which the open turn passed without us."""
    return in_inbox(state, goal_armed=True) if now.turn_open and now.running.goal_armed else state


@FOLDS.on(i.StepAsked)
def _goal_seen(state: State, asked: i.StepAsked) -> State:
    if asked.goal_armed == state.inbox.goal_armed:
        return state
    # Our own hold disarms the goal, and a message of ours may arm it only after its first step is asked for.
    by_us = isinstance(state.current, states.Briefing | states.Stopped) or bool(state.inbox.ours or state.held)
    return in_inbox(state, goal_armed=asked.goal_armed or by_us)
