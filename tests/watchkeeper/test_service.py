import math
from types import SimpleNamespace

import anyio
import pytest

from watchkeeper import service
from watchkeeper.hosts.setup import LaunchError

pytestmark = pytest.mark.trio


@pytest.fixture
def launch(monkeypatch):
    """Adopts a DSH that connects after so many seconds, and takes so many more to catch up with."""

    async def in_place(work):
        return work()

    async def launch(connect_s, catch_up_s):
        async def joined():
            await anyio.sleep(connect_s + catch_up_s)
            return "connection"

        host = SimpleNamespace(wait_connected=lambda: anyio.sleep(connect_s))
        own = SimpleNamespace(host=host, joined=joined, tasks=SimpleNamespace(start_soon=print), _keep_running=None)
        launcher = SimpleNamespace(start=lambda: SimpleNamespace(adopted=True), error_output=str)
        return (await service.Service.launch(own, launcher))[1]

    monkeypatch.setattr(anyio.to_thread, "run_sync", in_place)
    return launch


async def test_a_long_catch_up_does_not_fail_the_start(launch, autojump_clock):
    assert await launch(1, 3600) == "connection"


async def test_a_plugin_that_never_connects_does(launch, autojump_clock):
    with pytest.raises(LaunchError, match="never connected"):
        await launch(math.inf, 0)
