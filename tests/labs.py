"""The lab of each host that chaos and the recordings can run on."""

from tests.lab import Lab
from tests.opencode.lab import OpencodeLab

LABS = {lab.host: lab for lab in (Lab, OpencodeLab)}
