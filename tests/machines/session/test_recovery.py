import pytest

from machines import effects as fx
from machines.events import decisions as d
from machines.events import inputs as i
from machines.failures.signals import BROKEN_REPLY
from machines.policy.settings import Rule
from machines.session.owed import owed_alerts, wake_time
from machines.turn import Open
from machines.vocabulary import Reason
from tests.machines.story import HOUR, MAIN, NOON, Story, only, policy, running

OVERFLOW = (400, "prompt is too long: 205030 tokens > 200000 maximum")


def waits(story):
    return [retry.delay.total_s for retry in story.all(d.RetryPlanned)]


def rules_used(story):
    return [judged.rule for judged in story.all(d.FailureJudged)]


def test_a_rate_limit_is_resumed_once_and_no_earlier_than_asked():
    story = running()
    story.fail(429, retry_after_s=12)
    assert story.owed is None
    assert story.after(11.999).tell(i.Woke) == []
    send = story.resumed()
    assert story.now == NOON + 12_000
    assert [message.kind for message in send.messages] == ["resume"]
    assert send.messages[0].resume.after == "rate-limit"
    story.answer()
    story.end()
    assert story.phases == ["idle", "running", "failed", "backing-off", "running", "idle"]
    assert story.is_quiet


def test_five_quick_tries_then_every_ten_minutes_for_eight_hours_then_a_stop():
    story = running(policy(jitter=0, cooldown_s=0))
    story.fail_until_stopped(503)
    assert waits(story) == [2, 4, 8, 16, 32] + [600] * 48
    assert 8 * HOUR <= (story.now - NOON) / 1000 < 8 * HOUR + 600
    assert story.state.stop.reason == "no-rule"
    assert len(owed_alerts(story.state)) == 1


def test_jitter_only_lengthens_a_wait_and_differs_between_sessions():
    delays = set()
    for name in "abcdef":
        story = Story(session=name).prompt()
        delays.add(only(d.RetryPlanned, story.fail(503)).delay.total_s)
    assert len(delays) > 1
    assert all(2 <= delay <= 2.4 for delay in delays)


def test_the_cooldown_keeps_two_resumes_apart():
    story = running(policy(jitter=0, cooldown_s=30))
    story.fail(503)
    story.resumed()
    assert only(d.RetryPlanned, story.after(10).fail(503)).delay.total_s == 20


@pytest.mark.parametrize("outcome", ["completed", "cancelled"])
def test_nothing_follows_a_completed_turn_or_a_persons_stop(outcome):
    story = running()
    story.answer()
    story.end(outcome)
    assert story.after(HOUR).tell(i.Woke) == []
    assert story.fail(503) == []
    assert story.is_quiet


def test_a_persons_stop_in_a_backoff_cancels_the_retry():
    story = running()
    story.fail(503)
    story.tell(i.PersonStopped)
    assert story.state.phase == "idle"
    assert story.is_quiet


def test_a_persons_message_cancels_the_retry_and_resets_every_counter():
    story = running()
    story.fail(503)
    story.resumed()
    story.fail(503)
    story.tell(i.PersonSpoke)
    assert (story.state.retry, story.owed, story.state.chain.resumes) == (None, None, 0)
    story.begin(by_person=True)
    assert only(d.RetryCancelled, story.events).reason == "person"
    assert only(d.FailureJudged, story.fail(503)).attempt == 1


def test_a_resume_that_is_on_its_way_is_withdrawn_when_the_person_speaks():
    story = running()
    story.fail(503)
    resume = only(d.ResumeRequested, story.wake())
    story.send()
    assert story.inbox == (resume.message,)
    story.tell(i.PersonSpoke)
    assert (story.owed, story.inbox) == (None, ())


def test_a_good_step_resets_the_rule_but_not_the_chains_cap():
    story = running(policy(max_resumes=3))
    for _ in range(3):
        assert only(d.FailureJudged, story.fail(503)).attempt == 1
        story.resumed()
        story.answer()
    assert only(d.Stopped, story.fail(503)).reason == "too-many-resumes"
    story.tell(i.ResumeAsked)
    story.resumed()
    assert only(d.RetryPlanned, story.fail(503))


def test_a_500_that_calls_itself_an_invalid_request_is_retried():
    assert only(d.FailureJudged, running().fail(500, "bad relay", "invalid_request_error")).action == "continue"


def test_a_usage_cap_is_parked_until_its_reset_and_then_probed():
    story = running(policy(jitter=0))
    capped = (429, "You've hit your session limit · resets 4pm (UTC)")
    assert only(d.RetryPlanned, story.fail(*capped)).due == NOON + 4 * HOUR * 1000
    story.resumed()
    story.fail_until_stopped(429, "You've hit your session limit")
    assert set(rules_used(story)[:-1]) == {"quota-reset"}
    assert sum(waits(story)[1:]) > 33 * 60
    assert (story.state.stop.reason, story.state.stop.failure_class) == ("rule", "quota")


def test_a_reset_that_has_just_passed_means_try_now():
    story = running().after(4 * HOUR + 60)
    assert only(d.RetryPlanned, story.fail(429, "You've hit your session limit · resets 4pm (UTC)")).delay.total_s < 3


@pytest.mark.parametrize(
    "failure",
    [
        (402, "Insufficient Balance"),
        (429, "You've hit your usage limit. Try again in 5 days 22 hours."),
        (401, "Invalid Authentication"),
        (400, "max_tokens exceeds server limit (32768)"),
    ],
)
def test_quota_auth_and_invalid_requests_stop_and_tell_the_person_once(failure):
    story = running()
    story.fail(*failure)
    assert story.state.phase == "stopped"
    assert (story.state.stop.detail, [alert.about for alert in owed_alerts(story.state)]) == (failure[1], ["stop"])
    assert story.fail(*failure) == []
    assert len(story.all(d.Notified)) == 1
    assert story.is_quiet


def test_any_never_catches_quota_or_auth():
    catch_all = policy(rules=(Rule(when="any", action="continue"),), replace_defaults=True)
    assert only(d.Stopped, running(catch_all).fail(402)).reason == "no-rule"
    assert only(d.Stopped, running(catch_all).fail(401)).reason == "no-rule"
    assert only(d.RetryPlanned, running(catch_all).fail(400))


def test_a_users_rule_goes_first_and_falls_through_when_spent():
    story = running(policy(rules=(Rule(when="status", codes=(529, "Odd_Code"), action="continue", max_attempts=2),)))
    story.fail(529)
    story.resumed()
    story.fail(code="ODD_CODE")
    story.resumed()
    judged = only(d.FailureJudged, story.fail(529))
    assert rules_used(story) == ["rule-1", "rule-1", "server"]
    assert judged.passed_over == (d.PassedOver(rule="rule-1", why=Reason(code="attempts-used", values=(2,))),)


@pytest.mark.parametrize(
    ("narrowed", "applies"),
    [
        ({"provider": "MAIN"}, True),
        ({"provider": "backup"}, False),
        ({"model": "large"}, True),
        ({"model": MAIN}, True),
        ({"model": "small"}, False),
        ({"message": "NIGHTLY maintenance"}, True),
        ({"message": "something else"}, False),
        ({"enabled": False}, False),
    ],
)
def test_a_rule_can_be_narrowed(narrowed, applies):
    story = running(policy(rules=(Rule(when="server", action="stop", **narrowed),)))
    story.fail(503, "Down for nightly maintenance")
    assert (story.state.phase == "stopped") == applies


def test_recovery_can_be_switched_off():
    story = running(policy(enabled=False))
    assert only(d.Stopped, story.fail(503, "raw words")).detail == "raw words"


def test_an_unknown_failure_gets_three_tries():
    story = running()
    story.fail_until_stopped(message="gremlins")
    assert rules_used(story) == ["unknown"] * 3 + [None]


def test_a_stream_that_breaks_the_same_way_nine_times_gets_a_fresh_session():
    story = running()
    story.fail_until_stopped(408, signal=BROKEN_REPLY)
    assert len(story.all(i.TurnFailed)) == 9
    assert story.state.phase == "briefing"


def test_an_overflow_is_compacted_and_continued_if_it_shrank():
    story = running()
    story.fail(*OVERFLOW)
    story.tell(i.Compacted, effect=story.owed.id, before_tokens=1000, after_tokens=300)
    assert story.resumed().messages[0].resume.action == "compact"
    assert story.phases[-3:] == ["failed", "compacting", "running"]


@pytest.mark.parametrize("after", [1000, 999, 2000])
def test_a_compaction_that_frees_nothing_leads_to_a_handoff(after):
    story = running()
    story.fail(*OVERFLOW)
    decisions = story.tell(i.Compacted, effect=story.owed.id, before_tokens=1000, after_tokens=after)
    assert only(d.HandoffRequested, decisions).by == "compaction"


def test_a_session_too_long_to_compact_or_summarise_hands_off_on_the_ledger_alone():
    story = running()
    story.fail(*OVERFLOW)
    story.tell(i.EffectFailed, effect=story.owed.id, reason="too long")
    story.tell(i.BriefFailed, effect=story.owed.id, failure=story.all(i.TurnFailed)[0].failure)
    assert story.owed.ask_model is False
    assert story.hand_off().owed.wake


def test_compactions_without_a_good_step_are_capped_and_so_is_the_handoff_after_them():
    story = running()
    for _ in range(2):
        story.fail(*OVERFLOW)
        story.tell(i.Compacted, effect=story.owed.id, before_tokens=1000, after_tokens=300)
        story.resumed()
    story.fail(*OVERFLOW)
    successor = story.hand_off()
    successor.resumed()
    assert only(d.Stopped, successor.fail(*OVERFLOW)).reason == "no-rule"


def test_malformed_history_is_handed_off_once():
    malformed = (400, "No tool call found for function call output with call_id abc.")
    story = running()
    story.fail(*malformed)
    successor = story.hand_off()
    successor.resumed()
    assert only(d.Stopped, successor.fail(*malformed)).reason == "rule"


def test_the_output_limit_is_continued_a_bounded_number_of_times_and_never_compacted():
    story = running()
    for _ in range(3):
        story.answer(cut=True)
        story.fail(code="MAX_TOKENS")
        story.resumed()
    story.answer(cut=True)
    story.fail(code="MAX_TOKENS")
    assert story.state.phase == "stopped"
    assert story.all(d.CompactionRequested) == []


def test_a_stalled_turn_is_cancelled_and_continued():
    story = running()
    story.wake()
    story.tell(i.Probed, effect=story.owed.id, quiet_s=600)
    assert isinstance(story.owed, fx.CancelTurn)
    story.tell(i.EffectDone, effect=story.owed.id)
    assert only(d.FailureJudged, story.end("cancelled")).failure_class == "stalled"
    story.resumed()


@pytest.mark.parametrize(
    ("moves", "phase"),
    [
        (lambda _: None, "running"),
        (lambda story: story.tell(i.WaitStarted, on="question"), "waiting"),
        (lambda story: story.ask(900_000), "pressured"),
    ],
)
def test_a_turn_that_moves_before_its_cancel_arrives_goes_on(moves, phase):
    story = running()
    story.wake()
    story.tell(i.Probed, effect=story.owed.id, quiet_s=600)
    cancel = story.owed
    story.answer(tools=("bash",))
    moves(story)
    assert story.owed == cancel
    story.tell(i.Probed, effect=cancel.id, quiet_s=0, excused=True)
    assert (cancel.quiet_s, story.state.phase, story.owed) == (600, phase, None)
    story.end("cancelled")
    assert (story.state.halted, story.all(d.FailureJudged)) == (True, [])


@pytest.mark.parametrize(("budget", "purpose"), [({}, "handoff"), ({"tokens": 500_000}, "stop")])
def test_its_next_step_meets_the_gate_while_the_cancel_is_on_its_way(budget, purpose):
    story = running(policy(budget=budget))
    story.wake()
    story.tell(i.Probed, effect=story.owed.id, quiet_s=600)
    cancel = story.owed
    story.answer(900_000)
    story.ask(900_000)
    story.tell(i.Probed, effect=cancel.id, quiet_s=0)
    assert story.state.turn.purpose == purpose
    story.end("blocked")
    assert story.state.phase == {"handoff": "briefing", "stop": "stopped"}[purpose]


@pytest.mark.parametrize(
    ("moves", "phase", "stop"),
    [
        (lambda story: story.ask(900_000), "backing-off", None),
        (lambda story: (story.tell(i.HandoffAsked), story.ask()), "briefing", None),
        (lambda story: (story.answer(2_000_000), story.ask()), "stopped", "token-budget"),
        (lambda story: (story.ask(900_000), story.answer()), "backing-off", None),
        (lambda story: story.tell(i.WaitStarted, on="question"), "stopped", "unanswered"),
        (lambda story: (story.tell(i.WaitStarted, on="question"), story.tell(i.WaitEnded)), "backing-off", None),
    ],
)
def test_our_cancel_is_not_the_persons_stop_wherever_the_turn_has_got_to(moves, phase, stop):
    story = running(policy(budget={"tokens": 1_500_000}))
    story.wake()
    story.tell(i.Probed, effect=story.owed.id, quiet_s=600)
    story.answer()
    moves(story)
    story.end("cancelled")
    assert (story.state.halted, story.state.phase, story.state.stop and story.state.stop.reason) == (False, phase, stop)


@pytest.mark.parametrize("probe", [{"quiet_s": 600, "excused": True}, {"quiet_s": 3}])
def test_a_long_tool_or_a_slow_stream_is_no_stall(probe):
    story = running()
    story.wake()
    assert story.tell(i.Probed, effect=story.owed.id, **probe) == []
    assert wake_time(story.state) >= story.now + 597_000


def test_a_cut_turn_is_resumed_with_the_tool_whose_outcome_is_unknown():
    story = running()
    story.fail(code="INTERRUPTED", open_tools=("bash",), late=True)
    assert wake_time(story.state) is None  # the rest of the catch-up may overtake it
    story.tell(i.Rejoined, turn=1, turn_open=False)
    assert story.resumed().messages[0].resume.open_tools == ("bash",)


def test_a_turn_that_the_host_lost_altogether_is_resumed():
    story = running()
    assert only(d.FailureJudged, story.tell(i.Rejoined, turn=0, turn_open=False)).failure_class == "interrupted"
    story.resumed()
    assert (story.state.phase, story.state.turn.number) == ("running", 1)


def test_a_turn_that_ran_and_failed_unseen_is_left_to_the_person():
    story = Story().begin(late=True)
    assert only(d.Stopped, story.fail(code="INTERRUPTED", late=True)).reason == "unwatched"


def test_ctrl_c_leaves_a_cut_turn_and_a_pending_retry_to_resume():
    cut, waiting = running(), running()
    waiting.fail(503)
    for story in (cut, waiting):
        story.tell(i.ShutDown)
    cut.fail(code="INTERRUPTED")
    for story in (cut, waiting):
        assert story.state.stop.reason == "unwatched"
        assert story.is_quiet
        story.tell(i.ResumeAsked)
        story.resumed()


def test_work_more_than_eight_hours_overdue_is_left_to_the_person():
    story = running()
    story.fail(503)
    assert only(d.Stopped, story.after(8 * HOUR + 10).tell(i.Woke)).reason == "overdue"


def test_a_sleep_between_our_wake_and_its_turn_is_no_stall():
    story = running()
    story.fail(503)
    story.wake()
    story.send()
    story.after(HOUR).tell(i.ClockJumped, by_ms=HOUR * 1000)
    assert story.tell(i.Woke) == []


def test_a_wait_on_the_person_is_reported_once_and_never_probed_or_answered():
    story = running()
    story.tell(i.WaitStarted, on="question")
    assert only(d.Notified, story.wake()).alert
    assert story.now == NOON + 300_000
    assert story.is_quiet
    assert only(d.Stopped, story.fail(code="INTERRUPTED")).reason == "unanswered"


@pytest.mark.parametrize("armed", [True, False])
def test_only_a_goal_that_the_failure_disarmed_is_armed_again(armed):
    story = Story().prompt()
    story.ask(goal_armed=armed)
    for _ in range(2):
        story.fail(503)
        assert story.resumed().arm_goal == armed


def test_a_pause_holds_a_failure_until_resume():
    story = running()
    story.tell(i.PauseAsked)
    story.fail(503)
    assert story.state.phase == "failed"
    assert story.is_quiet
    story.after(9 * HOUR).tell(i.ResumeAsked)
    story.resumed()


def test_pausing_everything_holds_a_retry_without_shortening_it():
    story = running()
    story.fail(429, retry_after_s=100)
    story.adopt(story.state.policy, all_paused=True)
    assert story.is_quiet
    story.after(10).adopt(story.state.policy)
    assert wake_time(story.state) == NOON + 100_000


@pytest.mark.parametrize(("budget", "reason"), [({"tokens": 1500}, "token-budget"), ({"hours": 0.1}, "time-budget")])
def test_a_budget_stops_the_chain_at_a_step_boundary_until_resumed(budget, reason):
    story = Story(policy(budget=budget)).prompt().step().after(300).step().after(300)
    assert only(d.HoldRequested, story.ask())
    assert only(d.Stopped, story.end("blocked")).reason == reason
    story.begin()  # a job's result tries to wake it
    assert only(d.HoldRequested, story.ask())
    story.end("blocked")
    story.tell(i.ResumeAsked)
    story.resumed()
    assert isinstance(story.state.turn, Open)


def test_a_failed_alert_is_tried_again_later_and_then_given_up():
    story = running(policy(alerts={"attempts": 3}))
    story.fail(401)
    dues = []
    while alerts := owed_alerts(story.state):
        dues.append(alerts[0].due)
        story.tell(i.EffectFailed, effect=alerts[0].id, reason="no route")
    assert dues == [0, NOON + 10_000, NOON + 30_000]


def test_a_resume_holds_what_the_model_must_be_told_and_no_words():
    story = running(policy(message="继续 {what_happened}"))
    story.fail(503)
    (message,) = story.resumed().messages
    assert (message.text, message.resume.after, message.resume.action) == ("", "server", "continue")


def test_a_goal_that_the_person_arms_leaves_a_stop():
    story = running()
    story.fail(402)
    story.begin().ask(goal_armed=True)
    assert (story.state.phase, type(story.state.turn)) == ("running", Open)
