import shutil

import pytest

from eventstore.log import Log
from eventstore.recording import read_recording
from eventstore.schema import FORMAT
from tests.eventstore.freeze import FORMATS
from tests.eventstore.stories import Story
from watchkeeper.explain.why import explain


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_database_of_every_format_opens_rebuilds_and_takes_events(tmp_path, version):
    path = tmp_path / "log.db"
    shutil.copy(FORMATS / f"version-{version}.sqlite", path)
    with Log(path) as log:
        log.rebuild_projections()
        assert {row.title: row.phase for row in log.reader.sessions()} == {
            "Fix the parser": "handed-off",
            "[2] Fix the parser": "idle",
            "Write the docs": "switched-model",
            "Deploy": "stopped",
        }
        assert [note.text for note in log.reader.notes("session-aaaa1111")] == ["Mind the tabs."]
        last = log.reader.last_id()
        Story.begin(log, "new")
        assert next(log.reader.records("new")).id == last + 1


@pytest.mark.parametrize("path", sorted(FORMATS.glob("recordings-*/*.jsonl")), ids=lambda path: path.stem)
def test_a_recording_of_every_format_is_explained(path):
    recording = read_recording(path)
    for record in recording.records():
        assert explain(recording, record.session, record.id).sections
