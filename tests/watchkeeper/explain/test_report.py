import shutil
from pathlib import Path

import pytest

from eventstore.reader import Reader
from machines.events import inputs as i
from machines.events import system as s
from tests.eventstore import stories
from tests.eventstore.stories import START, Story, a_night, tell
from watchkeeper.explain.cost import cost_text
from watchkeeper.explain.report import report_of

HOUR = 3_600_000


def test_a_night_is_summed_by_chain_with_the_stop_first(log):
    first, second, _, stopped = a_night(log)
    Story.begin(log, "only-seen")
    needy, switched, finished = report_of(log.reader, START, START + HOUR).chains
    assert (needy.session, needy.outcome, needy.status.needs_person.kind) == (stopped.session, "stopped", "stopped")
    assert (switched.switches, switched.retries) == (1, 1)
    assert (finished.sessions, finished.outcome) == ((first.session, second.session), "finished")
    assert (finished.turns, finished.steps, finished.retries, finished.handoffs) == (3, 3, 1, 1)
    assert (finished.prompt_tokens, finished.output_tokens) == (3000, 300)
    assert (finished.worked_ms, finished.waited_to_retry_ms) == (11_000, 13_000)


def test_only_the_period_counts_but_an_old_stop_still_shows(log):
    Story.begin(log, "stopped").turn().fail(401).settle()
    Story.begin(log, "done").turn().step().end()
    story = Story.begin(log, "long").turn().step().give(i.WaitStarted, on="approval")
    since = story.at + HOUR
    story.give(i.WaitEnded, 3660).step().end()
    stopped, long = report_of(log.reader, since, since + HOUR).chains
    assert (stopped.session, stopped.worked_ms) == ("stopped", 0)
    assert (long.steps, long.turns, long.waited_for_person_ms, long.worked_ms) == (1, 0, 60_000, 3000)


def test_gaps_and_the_supervisors_own_problems(log):
    for event in [
        s.SupervisorStarted(at=0, version="1"),
        s.SupervisorStopped(at=5),
        s.SupervisorStarted(at=20, version="1"),
        s.HostLost(at=30),
        s.HostJoined(at=35),
        s.AlertFailed(at=40, reason="refused", attempt=1),
        s.SupervisorStarted(at=60, version="1"),
        s.GateMissed(at=61, since=45, steps=3),
    ]:
        tell(log, event)
    report = report_of(log.reader, 10, 100, running=False)
    assert [(gap.kind, gap.start, gap.end) for gap in report.gaps] == [
        ("supervisor-stopped", 5, 20),
        ("host-down", 30, 35),
        ("supervisor-died", 40, 60),
        ("gate-missed", 45, 61),
        ("supervisor-died", 61, None),
    ]
    assert [problem.kind for problem in report.problems] == ["alert.failed"]
    assert report_of(log.reader, 70, 100, running=True).gaps == []


def times(log, story):
    (chain,) = report_of(log.reader, START, story.at + HOUR).chains
    return chain.worked_ms, chain.waited_for_person_ms


@pytest.mark.parametrize("by_s", [8 * 3600, -1800])
def test_a_sleep_or_a_changed_clock_is_no_work(log, by_s):
    story = Story.begin(log, "a", at=START + HOUR).turn().step()
    story.give(i.ClockJumped, by_s + 1, by_ms=by_s * 1000).step().end()
    assert times(log, story) == (6000, 0)


@pytest.mark.parametrize("used", [1000, 90_000])
def test_the_time_after_a_stop_is_neither_work_nor_a_wait(log, used):
    story = Story.begin(log, "a").give(i.AutoHandoffSet, enabled=False).turn().step(used)
    story.give(i.WaitStarted, on="question").give(i.PersonStopped, 60).give(i.WaitEnded, 600)
    story.give(i.TurnEnded, 600, turn=1, outcome="cancelled").give(i.PauseAsked, 600)
    assert times(log, story) == (3000, 60_000)


def test_a_wait_that_a_crash_cut_is_kept_and_cut_work_ends_where_it_last_moved(log):
    story = Story.begin(log, "a").turn().step().give(i.WaitStarted, on="question")
    story.give(i.Rejoined, 600, turn=1, turn_open=False)
    assert times(log, story) == (3000, 600_000)
    story.give(i.ResumeAsked).settle().turn().step().give(i.Rejoined, 600, turn=2, turn_open=False)
    assert times(log, story) == (5000, 600_000)


def test_one_hosts_return_does_not_end_anothers_outage(log):
    for event in [s.HostLost(at=10, host="opencode"), s.HostLost(at=20, host="dsh"), s.HostJoined(at=30, host="dsh")]:
        tell(log, event)
    assert [(gap.text, gap.end) for gap in report_of(log.reader, 0, 100).gaps] == [
        ("opencode was not connected", None),
        ("DSH was not connected", 30),
    ]


def test_steps_of_format_1_keep_their_tokens_and_their_cost_is_unknown(tmp_path):
    shutil.copy(Path(stories.__file__).with_name("formats") / "version-1.sqlite", tmp_path / "log.db")
    with Reader(tmp_path / "log.db") as reader:
        report = report_of(reader, 0, 1 << 50)
        ((tokens,),) = reader.query("SELECT sum(prompt_tokens) FROM steps")
    assert sum(chain.prompt_tokens for chain in report.chains) == tokens > 0
    assert (report.cost.usd, report.cost.known_usd, report.cost.parts[0].input_tokens) == (None, None, None)
    assert cost_text(report.cost) == "unknown (some calls have no record of their usage)"
