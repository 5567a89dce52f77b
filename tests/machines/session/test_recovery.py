import pytest

from machines.events import decisions as d
from machines.events import inputs as i
from machines.failures.signals import BROKEN_REPLY
from machines.policy.settings import Rule
from machines.session.owed import owed_alerts, wake_time
from machines.turn import Open
from machines.vocabulary import Reason
from tests.machines.story import HOUR, MAIN, NOON, Story, only, policy, running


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
