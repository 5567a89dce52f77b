"""Each check of the exploration can fail: a fault is planted in the machines, and a short search must find it."""

import pytest
from msgspec.structs import replace

from machines import inbox, notes, turn
from machines.events import decisions as d
from machines.events import inputs as i
from machines.folding import in_chain, in_meter
from machines.policy import limits
from machines.session import decide, evolve, owed, table
from machines.session.actions import stopping
from machines.session.step import Step
from machines.state import State
from tests.machines.exploration import promises as p
from tests.machines.exploration import strays
from tests.machines.exploration.moves import COURSE, UPSETS
from tests.machines.exploration.search import Search
from tests.machines.exploration.starts import FIRST, STARTS

IN_A_STEP = ("a turn opens", "a step is asked for")
FINISHED = (*IN_A_STEP, "the model answers", "the turn completes")
FAULTS = []


def fault(promise, detail="", *, start=FIRST, after=()):
    def register(plant):
        FAULTS.append(pytest.param(plant, promise, detail, start, after, id=plant.__name__))

    return register


def on_its_way_out(patch, change):
    effect_for = inbox.effect_for
    patch.setattr(inbox, "effect_for", lambda state: change(effect_for(state)))


def also_folds(patch, kind, fold):
    patch.setitem(evolve._FOLDS, kind, (*evolve._FOLDS[kind], fold))


@fault(p.NOTHING_AFTER_THE_END, "a turn was started")
def a_completed_turn_counts_as_cut(patch):
    patch.setitem(turn.MOVES, (turn.Open, i.TurnEnded), lambda was, _: turn.Resting(number=was.number, ending="held"))


@fault(p.A_STOP_HOLDS, "a turn was started", after=(*IN_A_STEP, "an outage"))
def a_stop_between_turns_is_not_heard(patch):
    patch.delitem(turn.MOVES, (turn.Resting, i.PersonStopped))


@fault(p.A_STOP_HOLDS, "a step was let through", after=("the person stops it",))
def a_stop_holds_no_wake_up(patch):
    patch.setattr(State, "halted", False)


@fault(p.A_STOP_HOLDS, "a successor was started", after=(*FINISHED, "handoff"))
def a_stop_leaves_the_handoff_running(patch):
    patch.delitem(decide._GUARDS, ("briefing", i.PersonStopped))


HANDING_OFF = ("handoff", *IN_A_STEP, "the held turn ends")


@fault(p.CUT_WORK_STAYS_HANDED_OFF, after=HANDING_OFF)
def a_reopened_session_still_counts_as_cut(patch):
    patch.delitem(turn.MOVES, (turn.Resting, d.Reopened))


@fault(p.A_HELD_TASK_WAITS, "a turn was started", start="a held task")
def any_end_of_the_earlier_chain_counts_as_done(patch):
    also_folds(
        patch,
        i.EarlierChanged,
        lambda state, _: replace(state, held=state.held and replace(state.held, earlier="done")),
    )


@fault(p.ONE_SUCCESSOR, "the host's successor is unknown")
def the_hosts_record_of_a_handoff_is_not_read(patch):
    patch.delitem(decide._GUARDS, ("idle", i.Rejoined))


@fault(p.ONE_SUCCESSOR, "a second was made", after=(*FINISHED, "handoff", "the effect is done"))
def a_successors_key_is_not_committed(patch):
    also_folds(
        patch,
        i.Rejoined,
        lambda state, _: (
            replace(state, current=replace(state.current, key="0" * 32)) if state.phase == "briefing" else state
        ),
    )


@fault(p.ONCE, "a second resume")
def a_resume_goes_under_two_ids(patch):
    def doubled(effect):
        twins = (replace(each, id="twin") for each in effect.messages if each.resume)
        return replace(effect, messages=(*effect.messages, *twins))

    on_its_way_out(patch, doubled)


@fault(p.IN_ORDER, "notes", after=("steer",))
def notes_go_last_first(patch):
    on_its_way_out(patch, lambda effect: replace(effect, messages=effect.messages[::-1]))


@fault(p.IN_ORDER, "a note before the brief", start="a successor")
def a_note_goes_ahead_of_the_brief(patch):
    on_its_way_out(patch, lambda effect: replace(effect, messages=effect.messages[::-1]))


@fault(p.NOTES_ARE_TRUE, "read, and not shown so")
def a_note_never_counts_as_read(patch):
    patch.setattr(notes, "TABLE", [row for row in notes.TABLE if row.target != "read"])


@fault(p.NOTES_ARE_TRUE, "on its way to nobody")
def a_note_never_counts_as_unread(patch):
    patch.setattr(notes, "TABLE", [row for row in notes.TABLE if row.target != "unread"])


@fault(p.NOTES_ARE_TRUE, "left in the inbox")
def an_unread_note_is_not_taken_back(patch):
    declare = inbox.declare
    patch.setattr(inbox, "declare", lambda step: step.state.working and declare(step))


@fault(p.NO_WORK_WHEN_HANDED_OFF, after=(*FINISHED, "handoff"))
def a_retired_session_holds_no_step(patch):
    patch.delitem(decide._GUARDS, ("handed-off", table.GATE))


@fault(p.QUESTIONS_ARE_THEIRS, after=(*IN_A_STEP, "the model answers", "the model asks a question"))
def a_crash_forgets_the_question(patch):
    fails = turn.MOVES[turn.Open, i.TurnFailed]
    patch.setitem(turn.MOVES, (turn.Asking, i.TurnFailed), lambda was, failed: fails(turn._as(turn.Open, was), failed))


@fault(p.A_BUDGET_HOLDS)
def tokens_are_not_counted(patch):
    also_folds(patch, i.StepFinished, lambda state, _: in_meter(state, spent_tokens=0))


@fault(p.COMES_TO_REST, "no end")
def a_step_that_is_held_for_the_budget_is_resumed(patch):
    patch.setattr(limits, "spent_budget", lambda _: None)


@fault(p.A_STOP_IS_REPORTED)
def a_stop_by_a_rule_sends_no_alert(patch):
    patch.setattr(stopping, "_WITHOUT_ALERT", ("rule",))


@fault(p.NOTHING_IS_DROPPED, "backing-off")
def a_retry_has_no_timer(patch):
    patch.setattr(owed, "retry_time", lambda _: None)


@fault(p.NOTHING_IS_DROPPED, "nobody is told of the question")
def a_question_has_no_reminder(patch):
    patch.setattr(owed, "remind_time", lambda _: None)


@fault(p.COMES_TO_REST, "a turn hangs")
def silence_is_not_watched(patch):
    patch.setattr(owed, "stall_time", lambda _: None)


@fault(p.COMES_TO_REST, "for ever")
def an_effect_stays_owed_when_it_is_done(patch):
    patch.setitem(evolve._FOLDS, i.EffectDone, ())


@fault(p.COMES_TO_REST, "settled with work owed")
def a_session_is_put_away_too_early(patch):
    patch.setattr(owed, "is_settled", lambda state: state.phase == "backing-off")


@fault(p.WITHIN_ABILITIES, start="a host with only a gate")
def the_view_is_moved_on_any_host(patch):
    on_its_way_out(patch, lambda effect: replace(effect, show=bool(effect.messages[1:])))


@fault(p.ROUNDS_ARE_BOUNDED, start="a session with a check", after=FINISHED)
def rounds_are_not_counted(patch):
    also_folds(patch, d.RoundStarted, lambda state, _: in_chain(state, check=replace(state.chain.check, unattended=0)))


@fault(p.VERIFIED_IS_TRUE, start="a check that has passed")
def a_pass_outlives_the_next_turn(patch):
    also_folds(patch, i.TurnStarted, lambda state, _: in_chain(state, check=replace(state.chain.check, current=True)))


@fault(p.FOLD_EQUALS_DECIDE)
def a_decision_is_applied_and_not_logged(patch):
    emit = Step.emit

    def unlogged(step, decision):
        emit(step, decision)
        step.decisions = [each for each in step.decisions if not isinstance(each, d.InboxDeclared)]

    patch.setattr(Step, "emit", unlogged)


@fault(p.STORED_WHOLE)
def the_state_holds_what_its_type_does_not(patch):
    also_folds(patch, i.StepFinished, lambda state, _: in_chain(state, directions=["a list"]))


@fault(p.NOTHING_RAISES, "from ModelSelected in idle")
def an_outcome_is_taken_to_be_awaited(patch):
    also_folds(patch, i.ModelSelected, lambda state, _: state.chain.fallback.original and state)


@pytest.mark.parametrize(("plant", "promise", "detail", "start", "after"), FAULTS)
def test_a_planted_fault_is_found(monkeypatch, plant, promise, detail, start, after):
    world, search = STARTS[start](), Search()
    for name in after:
        (COURSE | UPSETS)[name][1](world)
        world.send()
    world.steps = ()
    plant(monkeypatch)
    search.run(start, world, upsets=1)
    for each, path in list(search.states.values())[:10]:
        search.attempt(strays.feed_all, each, path)
    assert any(broken == promise and detail in how for broken, how in search.breaches), search.report()


def test_every_promise_has_a_planted_fault():
    assert {each.values[1] for each in FAULTS} == set(p.ALL)
