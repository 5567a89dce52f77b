import pytest

from tests.codex.lab import CodexLab
from tests.codex.world import CodexWorld


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
def lab():
    """Unlike the contract's, it retries a stream, and its time zone is not the supervisor's."""
    with CodexLab(stream_retries=2, zone="Asia/Kathmandu") as lab:
        yield lab


@pytest.fixture
async def world(lab):
    async with CodexWorld.around(lab) as world:
        yield world


@pytest.fixture
def project(world):
    (world.lab.root / "project" / "more").mkdir(parents=True, exist_ok=True)
    return world.lab.root / "project"
