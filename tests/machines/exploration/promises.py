"""The promises, stated on what the host and the person have seen."""

from msgspec import Struct
from msgspec.structs import replace

from machines import effects as fx
from machines.events import decisions as d
from machines.events import inputs as i
from machines.outcome import shortfall
from machines.session import owed
from machines.vocabulary import ON_ITS_WAY

NOTHING_AFTER_THE_END = "nothing is started after a completed turn"
A_STOP_HOLDS = "a person's stop holds"
A_HELD_TASK_WAITS = "a held task waits for the earlier chain or the person"
ONE_SUCCESSOR = "a handoff has one successor"
ONCE = "each message takes effect once"
IN_ORDER = "messages are read in order"
NOTES_ARE_TRUE = "a note's status is true"
NO_WORK_WHEN_HANDED_OFF = "a handed-off session does no work"
CUT_WORK_STAYS_HANDED_OFF = "reopening does not take cut work back"
QUESTIONS_ARE_THEIRS = "a question is never answered by us"
A_BUDGET_HOLDS = "a spent budget holds"
ROUNDS_ARE_BOUNDED = "the model is sent back only as often as allowed"
VERIFIED_IS_TRUE = "only work that has passed its check is verified"
A_STOP_IS_REPORTED = "a stop is reported"
NOTHING_IS_DROPPED = "work is finished or reported"
COMES_TO_REST = "a session comes to rest"
WITHIN_ABILITIES = "a host is asked only what it can do"
FOLD_EQUALS_DECIDE = "the log folds to the state that was decided"
STORED_WHOLE = "a stored state decodes to itself"
NOTHING_RAISES = "no input raises"
ALL = [promise for name, promise in dict(globals()).items() if name.isupper() and isinstance(promise, str)]


class Breach(Exception):
    """Its arguments are the promise and the detail."""


def check(kept, promise, detail=""):
    if not kept:
        raise Breach(promise, detail)


class Record(Struct, frozen=True, omit_defaults=True):
    """What an onlooker remembers."""

    barred: str = ""  # the promise that keeps us from starting a turn, until a person asks
    handoff_asked: bool = False
    unfinished: bool = False  # work was asked for or begun, and has been neither completed nor stopped
    unseen_round: bool = False  # the open turn began unwatched, for a goal that was set after a stop
    questioned: bool = False
    resumed: bool = False  # a resume was read, and nothing has called for another
    spent: bool = False
    refused: bool = False  # the host would not change its inbox
    rounds: int = 0  # since the person last asked for anything
    passed: bool = False  # the check, and no step has run since
    last_note: str = ""
    key: str = ""  # of the successor that was made and not yet used


def _note(w, **changes):
    w.record = replace(w.record, **changes)


def _unread(w, *kinds):
    return any(message.kind in kinds for message in w.state.inbox.ours)


def after_step(w, step):
    cause, before, made = step.cause, step.before, set(map(type, step.decisions))
    if d.Declined not in made:
        _remember(w, cause, before)
    if d.BackgroundLost in made and w.record.barred == NOTHING_AFTER_THE_END:
        _note(w, barred="", unfinished=True)
    if d.StartAbandoned in made and step.state.chain.work.told:  # nothing waited, and the person hears what is undone
        _note(w, unfinished=False)
    _check_rounds(w, step, made)
    if d.HandoffRequested in made and isinstance(cause, i.HandoffAsked):
        check(not _unread(w, "brief"), IN_ORDER, "a handoff before its own brief")
    if step.inheritance:
        check(before.phase != "handed-off", ONE_SUCCESSOR, "handed off twice")
        if step.inheritance.message and step.inheritance.wake and not w.record.handoff_asked:
            check(not w.record.barred or _unread_before(before), w.record.barred, "a successor was started")
        barred = CUT_WORK_STAYS_HANDED_OFF if before.current.work_was_cut and not w.record.barred else w.record.barred
        _note(w, key="", unfinished=False, handoff_asked=False, last_note="", barred=barred)
    if w.retired and isinstance(cause, i.Rejoined) and not any(isinstance(e, fx.Reopen) for e in w.state.pending):
        check(w.state.successor == w.successor, ONE_SUCCESSOR, "the host's successor is unknown")
    if d.Stopped in made:
        told = {type(effect) for effect in step.state.pending if isinstance(effect, fx.Notice | fx.Alert)}
        check((fx.Notice in told) == w.abilities.notices, A_STOP_IS_REPORTED, "notice")
        check(fx.Alert in told or step.state.stop.reason in ("unwatched", "handoff-called-off"), A_STOP_IS_REPORTED)
    effect = owed.owed(step.state)
    check(
        not (owed.is_settled(step.state) and (effect or owed.wake_time(step.state))),
        COMES_TO_REST,
        "settled with work owed",
    )
    _check_abilities(w.abilities, effect)


def _check_rounds(w, step, made):
    record, cause = w.record, step.cause
    if record.rounds and isinstance(cause, i.PersonSpoke | i.Command | i.Arrived):
        _note(w, rounds=0)
    if record.passed and isinstance(cause, i.StepFinished):
        _note(w, passed=False)
    check(w.record.passed or not step.state.chain.check.verified, VERIFIED_IS_TRUE)
    if d.RoundStarted in made:
        check(record.barred in ("", NOTHING_AFTER_THE_END), record.barred, "a round was started")
        check(not record.spent, A_BUDGET_HOLDS, "a round was started")
        check(record.rounds < step.state.policy.checks.rounds and not step.state.paused, ROUNDS_ARE_BOUNDED)
        _note(w, barred="", unfinished=True, resumed=False, rounds=record.rounds + 1)


def check_passed(w):
    _note(w, passed=w.stage == "rest" and not w.crossed)


def _unread_before(state):
    return state.turn.ending != "stopped" and any(message.kind != "resume" for message in state.inbox.ours)


def _remember(w, cause, before):
    record = w.record
    still_spent = record.spent and not (before.stop and before.stop.reason == "token-budget")
    # The person is shown a turn that is about to begin, so what they write now is for it.
    about_to_begin = record.barred == NOTHING_AFTER_THE_END and before.working and before.phase != "briefing"
    if record.unseen_round and isinstance(cause, i.TurnEnded | i.TurnFailed | i.Rejoined):
        _note(w, unseen_round=False, unfinished=record.unfinished or not isinstance(cause, i.TurnEnded))
    match cause:
        case i.PersonStopped() | i.TurnEnded(by_person=True):
            _note(w, barred=A_STOP_HOLDS, unfinished=False, handoff_asked=False, questioned=False, resumed=False)
        case i.TurnEnded(outcome="completed"):
            more = (w.theirs or w.elsewhere == "theirs") and record.barred != A_STOP_HOLDS
            # Any other host would have had the person's note in time, and gone on for it.
            kept_back = not w.abilities.withdrawal and any(note.status == "pending" for note in before.chain.notes)
            is_over = not (more or kept_back)
            _note(w, barred=record.barred or NOTHING_AFTER_THE_END * is_over, unfinished=more, resumed=False)
        case i.TurnEnded() | i.TurnFailed() | i.Rejoined(turn_open=False):
            _note(
                w, barred=QUESTIONS_ARE_THEIRS if record.questioned else record.barred, questioned=False, resumed=False
            )
        case i.WaitStarted() | i.WaitEnded():
            _note(w, questioned=isinstance(cause, i.WaitStarted))
        case i.StepFinished():  # whoever let it through, the session is at work
            _note(w, barred="", unfinished=True, spent=record.spent or cause.output_tokens > 0)
        case i.TurnStarted() if record.barred == NOTHING_AFTER_THE_END:
            _note(w, barred="")
        case i.TurnStarted() if record.barred == A_HELD_TASK_WAITS and w.goal:  # only the person can have armed it
            _note(w, barred="")
        case i.EffectFailed() if cause.effect == before.inbox.declared.effect:
            _note(w, refused=True)
        case i.StepAsked(goal_armed=True) if record.barred:
            _note(w, barred="")
        case i.TurnStarted() if record.barred == A_STOP_HOLDS and w.goal:
            _note(w, barred="", unseen_round=cause.late)
        case i.HandoffAsked():
            _note(w, handoff_asked=True, spent=still_spent)
        case i.Arrived() if not cause.arrival.by_person:  # a job's result would have woken the session at the host too
            if record.barred == NOTHING_AFTER_THE_END and (about_to_begin or not cause.arrival.quiet):
                _note(w, barred="")
        case i.TaskGiven(after=str()):
            _note(w, barred=A_HELD_TASK_WAITS)
        case i.EarlierChanged(standing="done") if record.barred == A_HELD_TASK_WAITS:
            _note(w, barred="")
        case i.PersonSpoke() | i.TaskGiven() | i.Arrived():
            _note(w, barred="", unfinished=True, spent=still_spent)
        case i.ResumeAsked() | i.NoteWritten(start=True) if before.phase != "handed-off":
            _note(w, barred="", spent=still_spent)
        case i.NoteWritten() if about_to_begin:
            _note(w, barred="")
        case i.Inherited():
            _note(w, unfinished=cause.wake)


def _check_abilities(can, effect):
    match effect:
        case fx.Notice():
            check(can.notices, WITHIN_ABILITIES, "notice")
        case fx.WriteBrief(ask_model=True):
            check(can.side_call, WITHIN_ABILITIES, "side call")
        case fx.SetInbox():
            check(can.goals >= effect.arm_goal and can.view >= effect.show, WITHIN_ABILITIES, "goal or view")


def at_gate(w, *, held):
    if held:
        check(w.abilities.gate, WITHIN_ABILITIES, "hold")
    elif w.abilities.gate and not (w.state.stop and w.state.stop.reason == "bug"):  # after a bug of ours, we fail open
        check(w.state.phase != "handed-off", NO_WORK_WHEN_HANDED_OFF)
        check(w.record.barred != A_STOP_HOLDS, A_STOP_HOLDS, "a step was let through")
        check(not w.record.spent, A_BUDGET_HOLDS, "a step was let through")


def woken(w):
    check(w.state.phase != "handed-off", NO_WORK_WHEN_HANDED_OFF, "a turn was started")
    still_wanted = any(kind in ("task", "brief") for _, kind in w.waiting) or w.job
    if not (w.record.barred == NOTHING_AFTER_THE_END and still_wanted):
        check(not w.record.barred, w.record.barred, "a turn was started")


def read(w, message, kind, step):
    check(w.history.count(message) == 1, ONCE, kind)
    if kind == "resume":
        check(not w.record.resumed, ONCE, "a second resume")
        _note(w, resumed=True)
    if kind == "note":
        check(message > w.record.last_note, IN_ORDER, "notes")
        check(not _unread(w, "brief"), IN_ORDER, "a note before the brief")
        told = [each.status for each in step.decisions if isinstance(each, d.NoteMoved) and each.note == message]
        check(told == ["read"], NOTES_ARE_TRUE, "read, and not shown so")
        _note(w, last_note=message)


def deleted(w, kind):
    if kind != "note":
        _note(w, unfinished=False)


def successor_made(w, key):
    check(w.record.key in ("", f"wk-{key[:16]}"), ONE_SUCCESSOR, "a second was made")
    _note(w, key=f"wk-{key[:16]}")


def relayed(w, arrival):
    if arrival.by_person:
        _note(w, unfinished=False)


def at_rest(w):
    """Nothing more will happen unless a person helps."""
    state = w.state
    if state.phase == "handed-off" and not w.abilities.gate:  # nothing could hold it, so it is the person's own
        return
    if w.stage == "question":
        check(state.stop or state.turn.told, NOTHING_IS_DROPPED, "nobody is told of the question")
    elif not (state.stop or state.paused):
        check(w.stage == "rest", COMES_TO_REST, "a turn hangs")
        check(not w.record.unfinished, NOTHING_IS_DROPPED, state.phase)
        check(not state.waits_for_background, COMES_TO_REST, "it waits for a job for ever")
        if state.at_rest and state.turn.ending == "completed" and state.chain.work.open_todos:
            check(state.chain.work.told, NOTHING_IS_DROPPED, "nobody is told of the open to-do")
        check(shortfall(state) != "check-owed", NOTHING_IS_DROPPED, "the check never runs")
        check(not state.working, COMES_TO_REST, f"{state.phase} waits for nothing")
    if w.stage == "rest" and not state.working and not w.record.refused:
        check(not any(note.status in ON_ITS_WAY for note in state.chain.notes), NOTES_ARE_TRUE, "on its way to nobody")
        left = {kind for _, kind in w.waiting} & {"note", "resume"}
        check(not left, NOTES_ARE_TRUE if "note" in left else ONCE, "left in the inbox for a later task")
