import math
from types import SimpleNamespace

import anyio
import pytest

from watchkeeper import launching
from watchkeeper.hosts.setup import LaunchError

pytestmark = pytest.mark.trio


@pytest.fixture
def launch(monkeypatch):
    """Adopts a host that connects after so many seconds, and takes so many more to catch up with."""

    async def in_place(work):
        return work()

    async def launch(connect_s, catch_up_s):
        class Host:
            @property
            def connections(self):
                return ["the person's", *["ours"] * (anyio.current_time() >= connect_s)]

        hosts = SimpleNamespace(
            adapters={"dsh": Host()},
            supervisor=SimpleNamespace(until=lambda _: anyio.sleep_forever()),
            joined=lambda _: Host().connections if anyio.current_time() >= connect_s + catch_up_s else [],
        )
        launcher = SimpleNamespace(start=lambda: SimpleNamespace(adopted=True), error_output=str, owns="ours".__eq__)
        return (await launching.launch(hosts, "dsh", launcher, SimpleNamespace(start_soon=print)))[1]

    monkeypatch.setattr(anyio.to_thread, "run_sync", in_place)
    return launch


async def test_a_long_catch_up_does_not_fail_the_start(launch, autojump_clock):
    assert await launch(1, 3600) == "ours"


async def test_a_plugin_that_never_connects_does(launch, autojump_clock):
    with pytest.raises(LaunchError, match="never connected"):
        await launch(math.inf, 0)
