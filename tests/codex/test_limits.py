"""A plan's limit, in each wording that real Codex has for it."""

import time
from datetime import datetime, timedelta

import pytest

from machines.policy.rules import Circumstances, judge
from machines.policy.settings import Policy
from tests.contract.scenes import INSTRUCTION, finished
from watchkeeper.briefs.source import ModelCallFailed
from watchkeeper.demo.model import Reply
from watchkeeper.hosts.codex.failures import zone_in

pytestmark = [pytest.mark.anyio, pytest.mark.codex]

WORDINGS = [
    *((plan, {}) for plan in ("plus", "pro", "free", "team", "enterprise", "new")),
    ("plus", {"x-codex-promo-message": "Start a free trial of Pro today"}),
    ("pro", {"x-codex-active-limit": "codex_other", "x-codex-other-limit-name": "GPT-5.3-Codex-Spark"}),
]


def limit(reset=None, plan="plus", headers=()):
    fields = {"plan_type": plan} | ({"resets_at": reset} if reset else {})
    return Reply(status=429, error_type="usage_limit_reached", error_fields=fields, headers=dict(headers))


async def failed(world, reply):
    return await world.seen.ended(await finished(world, reply))


def rule_for(failure):
    verdict, _ = judge(Policy(), failure, Circumstances())
    return verdict.rule, verdict.action


def ends_after(failure, at, reset):
    return 0 < round(at / 1000 + failure.wait_s) - reset <= 60


async def test_each_wording_is_waited_out_in_the_daemons_zone(world):
    texts = set()
    for plan, headers in WORDINGS:
        reset = int(time.time()) + 300
        ended = await failed(world, limit(reset, plan, headers))
        assert ends_after(ended.failure, ended.at, reset), ended.failure
        assert rule_for(ended.failure) == ("quota-reset", "continue"), ended.failure
        texts.add(ended.failure.message.rpartition(" at ")[0])
    assert len(texts) == len(WORDINGS) - 1  # a plan that it does not know is worded as "enterprise" is


async def test_a_reset_on_another_day_is_read_and_left_to_the_person_if_it_is_days_away(world):
    for hours in (25, 7 * 24):
        reset = int(time.time()) + hours * 3600
        ended = await failed(world, limit(reset))
        assert ends_after(ended.failure, ended.at, reset), ended.failure
        assert rule_for(ended.failure) == ("quota", "stop")


async def test_a_limit_with_no_time_is_asked_about_again(world):
    for plan in ("plus", "enterprise"):
        failure = (await failed(world, limit(plan=plan))).failure
        assert "again later" in failure.message and rule_for(failure) == ("rate-limit", "continue")


async def test_what_only_money_mends_is_left_to_the_person(world):
    kinds = ("workspace_owner_credits_depleted", "workspace_member_usage_limit_reached")
    replies = [limit(plan="team", headers={"x-codex-rate-limit-reached-type": kind}) for kind in kinds]
    for reply in (
        *replies,
        *(Reply(status=429, error_type=kind) for kind in ("insufficient_quota", "usage_not_included")),
    ):
        failure = (await failed(world, reply)).failure
        assert rule_for(failure) == ("quota", "stop"), failure


async def test_a_side_call_tells_the_reset_too(world):
    session, reset = await finished(world), int(time.time()) + 300
    world.model.script(limit(reset), session=session, summary=True)
    with pytest.raises(ModelCallFailed) as raised:
        await world.host.ask_model(session, INSTRUCTION, 900, None, 60)
    assert reset < time.time() + raised.value.failure.wait_s


@pytest.mark.parametrize(
    ("name", "winter", "summer"),
    [
        ("Europe/Berlin", 1, 2),
        (":Asia/Tokyo", 9, 9),
        ("CST-8", 8, 8),
        ("UTC+3", -3, -3),
        ("EST5EDT", -5, -4),
        ("", 0, 0),
    ],
)
def test_a_zone_is_read_as_the_system_reads_it(name, winter, summer, monkeypatch):
    monkeypatch.setenv("TZ", "Pacific/Chatham")
    offsets = [datetime(2027, month, 1, tzinfo=zone_in({"TZ": name})).utcoffset() for month in (1, 7)]
    assert offsets == [timedelta(hours=winter), timedelta(hours=summer)]
