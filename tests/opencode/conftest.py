import json

import pytest

from tests.opencode.lab import OpencodeLab
from tests.opencode.world import OpencodeWorld


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
def lab():
    config = {"provider": {"backup": {"options": {"apiKey": "k3y-of-the-backup-0001"}}}}
    with OpencodeLab(environ={"OPENCODE_CONFIG_CONTENT": json.dumps(config)}) as lab:
        yield lab


@pytest.fixture
async def world(lab):
    async with OpencodeWorld.around(lab) as world:
        yield world
