import json

import pytest

from tests.opencode.lab import OpencodeLab
from tests.opencode.world import OpencodeWorld
from watchkeeper.hosts.opencode.program import config_directory


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
def lab():
    """It has a provider for each of the scripted model's dialects."""
    with OpencodeLab(start=False) as lab:
        file = config_directory(lab.environ) / "opencode.json"
        settings = json.loads(file.read_text())
        backup = settings["provider"]["backup"]
        backup["options"]["apiKey"] = "k3y-of-the-backup-0001"
        backup["models"]["backup-1"]["cost"] = {"input": 3, "output": 15, "cache_read": 0.3}
        for name, package in (("anthropic-wire", "anthropic"), ("responses-wire", "openai")):
            settings["provider"][name] = {**backup, "npm": f"@ai-sdk/{package}"}
            settings["enabled_providers"].append(name)
        file.write_text(json.dumps(settings))
        lab.start()
        yield lab


@pytest.fixture
async def world(lab):
    async with OpencodeWorld.around(lab) as world:
        yield world
