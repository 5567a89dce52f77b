"""A host is let off a test only for an ability that it declares off, and the manual shows each of those."""

from pathlib import Path

import pytest
from msgspec.structs import asdict

from watchkeeper.hosts.codex.host import CodexHost
from watchkeeper.hosts.dsh.host import DshHost
from watchkeeper.hosts.opencode.host import OpencodeHost

ROWS = {
    "lasts": "It stays open after a turn",
    "gate": "A handoff in mid-turn",
    "side_call": "A summary from the model",
    "withdrawal": "A note can be cancelled",
    "goals": "Goals",
    "notices": "Notices",
    "view": "Your view moves",
    "drops_images": "`drop-images`",
    "ends_commands": "A shell command ends",
    "rounds": "A goal has a number of rounds",
    "queue": "A message that you queued",
    "jobs": "Waiting for background jobs",
    "wakes": "The end of a job",
    "stop_at_rest": "The host's own stop key",
    "stored_inbox": "A message that you typed ahead",
    "whole_errors": "The provider's text",
    "capped_side_call": "An output limit",
}


@pytest.mark.parametrize(("column", "host"), list(enumerate((DshHost, OpencodeHost, CodexHost), 1)))
def test_the_table_of_hosts_says_no_to_just_what_a_host_declares_off(column, host):
    lines = (Path(__file__).parents[2] / "docs" / "hosts.md").read_text().splitlines()
    cells = {name: line.split(" | ") for name, row in ROWS.items() for line in lines if line.startswith(f"| {row}")}
    assert {name: not row[column].startswith("No") for name, row in cells.items()} == asdict(host.abilities)
