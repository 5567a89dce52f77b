import re
from itertools import count
from typing import get_args

import pytest
from msgspec.structs import replace

from actors.committer import Committer
from machines import inbox
from machines.check import Run
from machines.events import decisions as d
from machines.events import inputs as i
from machines.events.system import GateMissed
from machines.failures.classes import Failure
from machines.folding import in_chain
from machines.policy import limits
from machines.session.actions import recovery
from machines.session.evolve import _FOLDS, evolve
from machines.session.step import Step
from machines.vocabulary import Phase
from tests.simulation import inbox as plugin_inbox
from tests.simulation.dsh import Dsh
from tests.simulation.night import Night
from tests.simulation.plugin import Plugin
from tests.simulation.promises import PROMISES
from tests.simulation.run import play, report, story
from tests.simulation.session import TURN
from watchkeeper.hosts.dsh import translate

SEEDS = 300


@pytest.fixture(scope="module")
def nights():
    """The reports of the seeds that failed, and all that happened in any."""
    reports, happened = [], set()
    for seed in range(SEEDS):
        night, broken = play(seed)
        reports += [report(seed, broken)] if broken else []
        commits = [commit for *_, transaction in night.rig.committed for commit in transaction]
        happened |= {commit.state.phase for commit in commits} | {act.kind for act in night.acts}
        happened |= {type(event) for commit in commits for event in (commit.cause, *commit.decisions)}
        decisions = [decision for commit in commits for decision in commit.decisions]
        happened |= {("stop", each.reason) for each in decisions if isinstance(each, d.Stopped)}
        happened |= {("switch", each.switch_reason) for each in decisions if isinstance(each, d.RetryPlanned)}
        happened |= {("wait", getattr(commit.cause, "on", None)) for commit in commits}
        happened |= {m["source"]["kind"] for each in night.rig.dsh.sessions.values() for m in each.all("user/message")}
        sessions = night.rig.dsh.sessions
        if any(event["seq"] < len(sessions[name].events) for name, event in night.rig.dsh.lost):
            happened.add("a number used again")
    return reports, happened


def test_every_promise_is_kept(nights):
    reports, _ = nights
    assert not reports, "\n".join(reports)


def test_the_nights_are_hard_enough(nights):
    _, happened = nights
    boundaries = {"(before-commit)", "(after-commit)", "(frame-leaves)", "(frame-arrives)"}
    faults = {fault.__name__ for fault in Night.FAULTS} | {"a number used again"}
    races = {d.HandoffCalledOff, d.RelayRequested, d.StallFound, d.ModelReturnRequested, d.Reopened, GateMissed}
    stops = {("stop", why) for why in ("token-budget", "time-budget", "unanswered", "unwatched", "overdue", "rule")}
    switches = {("switch", why) for why in get_args(d.SwitchReason)}
    others = {("wait", "approval"), ("wait", "question"), "tool-jobs", "goal", i.ClockJumped}
    others |= {d.CheckCalledOff, d.RoundStarted, d.RoundsEnded, d.AnswerPassed}
    assert {*get_args(Phase), *boundaries, *faults, *races, *stops, *switches, *others} - happened == set()


def test_a_seed_plays_the_same_each_time():
    first, second = (re.sub(r"\S*tmp\S*", "", story(play(3)[0])) for _ in range(2))
    assert first == second


def test_a_night_whose_turns_never_end_fails(monkeypatch):
    monkeypatch.setattr("tests.simulation.agenda._MOST_TICKS", 2000)
    monkeypatch.setattr(Dsh, "drive_goal", lambda dsh, each: dsh.prompt(each, TURN, dsh.message("Again", "tool-jobs")))
    assert any("goes round in circles" in breach for seed in range(10) for breach in play(seed)[1])


def acknowledge_before_writing(patch):
    async def ask(self, actor, message, *, keep=False):
        if not isinstance(message, i.Command):
            return await real(self, actor, message, keep=keep)
        self.post(actor, message, keep=keep)
        return Step(actor.state, message, evolve)

    real = Committer.ask
    patch.setattr(Committer, "ask", ask)


def mishear(patch, change):
    """The adapter reports `change(observation)` in place of each."""
    real = translate.Translator.feed
    patch.setattr(translate.Translator, "feed", lambda *given, **named: list(map(change, real(*given, **named))))


def as_failure(ended):
    return i.TurnFailed(at=ended.at, turn=ended.turn, cursor=ended.cursor, late=ended.late, failure=Failure(status=503))


def take_a_stop_for_a_failure(patch):
    mishear(patch, lambda seen: as_failure(seen) if getattr(seen, "outcome", "") == "cancelled" else seen)


def overhear_no_deletion(patch):
    mishear(patch, lambda seen: replace(seen, message="wk-other") if isinstance(seen, i.MessageRemoved) else seen)


def take_a_finish_for_a_failure(patch):
    def change(seen):
        return as_failure(seen) if getattr(seen, "outcome", "") == "completed" and seen.turn == 1 else seen

    mishear(patch, change)


def take_a_failure_for_a_finish(patch):
    def change(seen):
        ended = {"at": seen.at, "cursor": seen.cursor, "late": seen.late, "outcome": "completed"}
        return i.TurnEnded(turn=seen.turn, **ended) if isinstance(seen, i.TurnFailed) else seen

    mishear(patch, change)


def overhear_no_wait(patch):
    patch.setattr(translate.Translator, "_start_wait", lambda *_: ())


def let_a_job_end_a_stop(patch):
    mishear(patch, lambda seen: replace(seen, by_person=True) if isinstance(seen, i.TurnStarted) else seen)


def ignore_the_providers_wait(patch):
    real = recovery.delay_for
    patch.setattr(recovery, "delay_for", lambda *given, **named: real(*given, **named | {"stated_s": None}))


def ignore_the_budget(patch):
    # The table's guards hold the function itself. If they alone saw the budget, the night would never end.
    patch.setattr(limits.spent_budget, "__code__", (lambda _: None).__code__)


def declare_otherwise(patch, change):
    real = inbox.effect_for
    patch.setattr(inbox, "effect_for", lambda state: change(real(state)))


def send_notes_backwards(patch):
    declare_otherwise(patch, lambda effect: replace(effect, messages=effect.messages[::-1]))


def leave_what_waits_in_the_old_session(patch):
    declare_otherwise(patch, lambda effect: replace(effect, sources=()))


def leave_missed_notes_in_the_inbox(patch):
    real = plugin_inbox.arrange
    patch.setattr(plugin_inbox, "arrange", lambda session, ours, end: ours and real(session, ours, end))


def send_without_looking_at_the_history(patch):
    real = plugin_inbox.trace
    patch.setattr(plugin_inbox, "trace", lambda session: real(session)._replace(read=set(), claimed=[]))


def take_a_new_successor_for_used(patch):
    real, calls = Plugin.op_createSuccessor, count(1)
    patch.setattr(Plugin, "op_createSuccessor", lambda *given, **named: real(*given, **named) and next(calls) % 3 == 0)


def brief_without_the_last_message(patch):
    def op_history(self, session):
        found = real(self, session)
        said = [event for event in found["events"] if event["type"] == "user/message"]
        return found | {"events": [event for event in found["events"] if event not in said[-1:]]}

    real = Plugin.op_history
    patch.setattr(Plugin, "op_history", op_history)


def draw_jitter_from_outside_the_log(patch):
    draws = count()
    patch.setattr(Step, "fraction", lambda _: next(draws) % 7 / 7)


def divide_by_zero(patch):
    patch.setattr(Step, "fraction", lambda _: 1 / 0)


def allow_one_more_round(patch):
    patch.setitem(_FOLDS, d.RoundStarted, (*_FOLDS[d.RoundStarted], _miscount))


def _miscount(state, _):
    return in_chain(state, check=replace(state.chain.check, unattended=state.chain.check.rounds - 1))


def take_any_run_for_a_pass(patch):
    patch.setattr(Run, "passed", True)


PLANTED = [
    (divide_by_zero, "no_bug_was_met"),
    (acknowledge_before_writing, "nothing_acknowledged_is_lost"),
    (leave_missed_notes_in_the_inbox, "a_notes_status_is_true"),
    (overhear_no_deletion, "a_deleted_note_is_not_read"),
    (take_a_new_successor_for_used, "one_successor_per_handoff"),
    (brief_without_the_last_message, "a_brief_has_all_the_persons_words"),
    (send_without_looking_at_the_history, "each_message_takes_effect_once"),
    (send_notes_backwards, "notes_arrive_in_order"),
    (take_a_stop_for_a_failure, "nothing_follows_a_stop"),
    (let_a_job_end_a_stop, "nothing_follows_a_stop"),
    (take_a_finish_for_a_failure, "nothing_follows_a_finish"),
    (ignore_the_providers_wait, "a_providers_wait_is_kept"),
    (overhear_no_wait, "only_the_person_ends_a_wait_on_them"),
    (ignore_the_budget, "a_token_budget_holds"),
    (allow_one_more_round, "rounds_are_bounded"),
    (take_any_run_for_a_pass, "verified_work_has_passed"),
    (leave_what_waits_in_the_old_session, "no_message_is_left_waiting"),
    (take_a_failure_for_a_finish, "every_session_is_finished_or_reported"),
    (draw_jitter_from_outside_the_log, "replay_decides_the_same"),
]
# The rare ones, whose search would take long. A seed that no longer shows the bug costs one night.
LAST_FOUND_AT = {
    leave_missed_notes_in_the_inbox: [50],
    overhear_no_deletion: [813],
    let_a_job_end_a_stop: [45],
    leave_what_waits_in_the_old_session: [94],
}


@pytest.mark.parametrize(("plant", "promise"), PLANTED)
def test_a_planted_bug_is_caught(monkeypatch, plant, promise):
    plant(monkeypatch)
    # It ends at the first find. Any change of timing deals the nights anew, and some bugs show in one of a hundred.
    seeds = (*LAST_FOUND_AT.get(plant, ()), *range(10 * SEEDS))
    assert any(breach.startswith(promise) for seed in seeds for breach in play(seed)[1])


def test_every_promise_has_a_planted_bug():
    assert {promise for _, promise in PLANTED} == {promise.__name__ for promise in PROMISES}
