import pytest

from tests.codex.lab import CodexLab
from tests.codex.world import CodexWorld
from tests.lab import Lab
from tests.opencode.lab import OpencodeLab
from tests.opencode.world import OpencodeWorld
from tests.simulation.world import SimulatedWorld
from tests.world import DshWorld


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
def lab():
    with Lab() as lab:
        yield lab


@pytest.fixture(scope="package")
def opencode_lab():
    with OpencodeLab() as lab:
        yield lab


@pytest.fixture(scope="package")
def codex_lab():
    with CodexLab() as lab:
        yield lab


REAL = ("dsh", "opencode", "codex")


@pytest.fixture(params=[*(pytest.param(name, marks=getattr(pytest.mark, name)) for name in REAL), "simulated"])
def surroundings(request, tmp_path):
    if request.param == "simulated":
        return SimulatedWorld.around(tmp_path)
    if request.param == "opencode":
        return OpencodeWorld.around(request.getfixturevalue("opencode_lab"))
    if request.param == "codex":
        return CodexWorld.around(request.getfixturevalue("codex_lab"))
    return DshWorld.around(request.getfixturevalue("lab"))


@pytest.fixture
async def any_world(surroundings):
    async with surroundings as world:
        yield world


@pytest.fixture
def world(any_world, request):
    needed = (ability for marker in request.node.iter_markers("needs") for ability in marker.args)
    if lacking := [ability for ability in needed if not getattr(any_world.can, ability)]:
        pytest.skip(f"{any_world.host.name} has no {', '.join(lacking)}")
    return any_world
