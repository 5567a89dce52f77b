"""What `run` and `doctor` say of a Codex that we cannot fully or safely supervise."""

import pytest
from msgspec.structs import replace

from tests.codex.lab import Refused
from tests.codex.world import sandboxed
from watchkeeper.hosts.codex import readiness
from watchkeeper.hosts.link import Connection

pytestmark = [pytest.mark.anyio, pytest.mark.codex]


async def test_a_method_that_is_gone_is_named(world):
    with pytest.raises(Refused) as refusal:
        world.lab.call("no/such")
    assert "`thread/sample`" in str(refusal.value) and world.host.connections[0].missing == ()
    missing = readiness.missing({"thread/start"})
    assert "turn/steer" in world.host.too_old(Connection(pid=1, version="9", missing=missing)).detail


async def test_a_method_that_we_can_do_without_is_named_with_what_is_lost(world):
    [connection] = world.host.connections
    lacking = replace(connection, missing=("thread/goal/get",))
    assert world.host.too_old(lacking) is None
    [finding] = await readiness.obstacles(world.host._watched(), lacking, world.lab.home.root)
    assert "lacks thread/goal/get" in finding.detail and "goal" in finding.detail.partition(", so ")[2]


async def test_hooks_that_codex_ignores_are_named(world):
    def turn(on):
        edit = {"keyPath": "features.hooks", "value": on, "mergeStrategy": "replace"}
        world.lab.call("config/batchWrite", edits=[edit], reloadUserConfig=True)

    turn(False)
    try:
        [finding] = await world.host.obstacles(world.lab.home.root)
    finally:
        turn(True)
    assert "ignores our hooks for PreModelRequest" in finding.detail and "features.hooks" in finding.remedy


async def test_a_thread_of_the_persons_that_can_write_in_our_home_is_named(world, project):
    safe, open_ = await sandboxed(world, project), await sandboxed(world, world.lab.root)
    for session in (safe, open_):
        await world.seen.ended(session)
    [finding] = await world.host.obstacles(world.lab.home.root)
    assert open_ in finding.detail and "leave its sandbox" in finding.detail
