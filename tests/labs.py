"""The lab of each host that chaos and the recordings can run on, ready for `run`."""

from functools import partial

from tests.codex.lab import CodexLab
from tests.lab import Lab
from tests.opencode.lab import OpencodeLab

LABS = {
    "dsh": partial(Lab, start=False),
    "opencode": partial(OpencodeLab, start=False),
    "codex": CodexLab,  # only a running daemon can trust the hooks, and `run` adopts it
}
