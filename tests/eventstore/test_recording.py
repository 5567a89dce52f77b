"""Exports: what they leave out, and files as people pass them around."""

import json
import re

import msgspec
import pytest
from msgspec import inspect

from eventstore import recording as recordings
from eventstore.log import Log, StorageError
from eventstore.recording import BadRecording, read_recording
from eventstore.replay.check import check
from machines.events import inputs as i
from machines.events.codec import KINDS
from machines.events.system import SystemEvent
from machines.failures.classes import Failure
from machines.policy.rules import with_matches
from machines.policy.settings import Policy, Recovery, Rule
from machines.vocabulary import Attachment, Reason
from tests.eventstore.stories import Story
from watchkeeper.privacy.export import Export
from watchkeeper.privacy.scrubbing import Scrubber

MARKER = "Private-Words"
KEY = "sk-" + "a1B2" * 8

# Every string that a redacted recording keeps. A new field is either typed `Text` or judged harmless here.
KEPT = {
    *("id", "effect", "effects", "message", "note", "task", "successor", "source", "earlier", "read", "cursor"),  # ids
    *("key", "messages", "arrivals", "takes_over", "waiting", "claimed", "source_cursor"),
    *("TaskGiven.after", "TaskHeld.after", "request", "requests", "OpenRequest.session", "Request.tool"),
    *("jobs", "servers", "subagents", "awaited_jobs", "unreported_jobs", "lost_jobs", "lost_subagents", "process"),
    *("model", "to", "switch_to", "original", "tried", "unfit", "provider", "fallback_models"),  # models
    *("tools", "open_tools", "preset", "image_type", "code", "codes", "host"),  # the host's and the provider's names
    *("SubagentAsked.subagent", "subagent_loops"),
    "Day.date",
    "sandbox",
    *("rule", "name", "version", "threshold_source"),  # the policy's names
    *("signal", "signals", "trigger", "Reason.values", "Resume.after", "Resume.action"),  # our own fixed words
}
# Though they have a name of the list above.
NEVER_KEPT = {"Failure.message", "Rule.message", "Recovery.message", "Attachment.name"}


def planted(kind, place=""):
    """A value of this type in which each string says where it is."""
    match kind:
        case inspect.Metadata():
            return planted(kind.type, place)
        case inspect.UnionType():
            return planted(next((each for each in kind.types if each == inspect.StrType()), kind.types[0]), place)
        case inspect.StructType():
            fields = {field.name: planted(field.type, f"{kind.cls.__name__}.{field.name}") for field in kind.fields}
            return kind.cls(**fields | ({"when": "status", "action": "continue-with"} if kind.cls is Rule else {}))
        case inspect.VarTupleType():
            return (planted(kind.item_type, place),)
        case inspect.DictType():
            return {"key": planted(kind.value_type, place)}
        case inspect.LiteralType():
            return kind.values[0]
        case inspect.StrType():
            return f"<{place}>"
    return 1


@pytest.mark.parametrize("name", [name for name, kind in KINDS.items() if not issubclass(kind, SystemEvent)])
def test_redaction_keeps_only_strings_that_are_known_to_hold_no_conversation(name):
    scrubbed = Scrubber(redact=True)(planted(inspect.type_info(KINDS[name])))
    left = set(re.findall(r"<(\S+?)>", msgspec.json.encode(scrubbed).decode()))
    assert {place for place in left if not {place, place.partition(".")[2]} & KEPT} | (left & NEVER_KEPT) == set()


@pytest.fixture
def reader(tmp_path):
    """A chain with private words and a key in every place that a person or a provider can write to."""
    words = f"{MARKER} {KEY}"
    rules = (Rule(when="server", message=words, action="continue"), Rule(when="server", message=MARKER, action="stop"))
    policy = Policy(recovery=Recovery(rules=rules, message=words))
    why = Reason(code="text", text=words)
    file = Attachment(digest="0" * 64, name=words, size=1)
    with Log(tmp_path / "log.db") as log:
        story = Story.begin(log, "s", words, policy=policy).give(i.TaskGiven, text=words).settle().turn()
        story.give(i.NoteWritten, note="refused", text=words, refusal=why)
        story.give(i.NoteWritten, note="bounced", text=words).give(i.InboxSet, effect="e", refused={"bounced": why})
        story.give(i.TurnFailed, turn=1, failure=with_matches(Failure(status=503, message=words), policy)).retry()
        story.give(i.TurnFailed, turn=2, failure=Failure(status=401, message=words))
        story.give(i.EffectFailed, effect=story.state.pending[-1].id, reason=words)  # the alert, which quotes the error
        story.give(i.NoteWritten, note="carried", text=words, attachments=(file,))
        story.give(i.HandoffAsked, direction=words, edited_brief=words, edited_as_of=1).settle()
        assert story.heir
        yield log.reader


def saved(path, export):
    path.write_bytes(b"".join(export.parts()))
    return path


@pytest.mark.parametrize("redact", [False, True])
def test_an_export_hides_what_it_should_and_still_checks(reader, tmp_path, redact):
    path = saved(tmp_path / "chain.jsonl", Export(reader, "s", redact=redact))
    text, recording = path.read_text().casefold(), read_recording(path)
    assert "alert.postponed" in text
    assert KEY.casefold() not in text
    assert (MARKER.casefold() in text) != redact
    assert [check(recording, session).result for session in recording.sessions] == ["same", "same"]


def test_empty_text_stays_empty():
    assert Scrubber(redact=True)(i.SessionSeen(at=1, title="Mine")) == i.SessionSeen(at=1, title="[redacted]")


def test_a_redacted_recording_stays_marked_when_it_is_exported_again(reader, tmp_path):
    path = saved(tmp_path / "chain.jsonl", Export(reader, "s", redact=True))
    assert b"".join(Export(read_recording(path), "s").parts()) == path.read_bytes()


def test_an_export_ends_where_the_chain_stood_and_fails_if_that_is_forgotten(tmp_path):
    with Log(tmp_path / "log.db") as log:
        story = Story.begin(log, "s").turn()
        export, last_id = Export(log.reader, "s"), log.reader.last_id()
        story.step().hand_off()
        assert read_recording(saved(tmp_path / "chain.jsonl", export)).last_id() == last_id
        chain = log.reader.chain("s")
        list(log.forgetting.prepare(chain))
        log.forgetting.commit(log.reader.last_id(), ())
        with pytest.raises(StorageError, match="forgotten"):
            list(export.parts())


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: b"\n" + data.replace(b"\n", b"  \n\n"),
        lambda data: data.rstrip(),
    ],
)
def test_a_file_as_editors_save_it_reads_the_same(reader, tmp_path, resave):
    recording = Export(reader, "s")
    path = saved(tmp_path / "chain.jsonl", recording)
    path.write_bytes(resave(path.read_bytes()))
    assert list(read_recording(path).records()) == list(recording.records())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda lines: [], "it is empty"),
        (lambda lines: lines[1:], "line 1 is not the header"),
        (lambda lines: [lines[0].replace(b'"version":2', b'"version":9'), *lines[1:]], "format 9.*Upgrade"),
        (lambda lines: [*lines[:2], lines[2][:30] + b"\n", *lines[3:]], "line 3 is damaged"),
        (lambda lines: [*lines[:2], lines[2].replace(b"session.seen", b"new.thing")], "line 3 .* unknown kind"),
        (lambda lines: [*lines[:3], *lines[2:]], "line 4 is out of order"),
        (lambda lines: [*lines[:3], *lines[4:]], "line 4 does not follow the input"),
        (lambda lines: lines[:-1], "cut short"),
        (lambda lines: [lines[0], lines[1].replace(b'"id":1', b'"id":1' + b"0" * 19)], "line 2 is not an event"),
        (lambda lines: [lines[0], b'{"event":' + b"[" * 100_000], "line 2 is nested too deeply"),
        (lambda lines: [b"".join(lines).decode().encode("utf-16")], "not UTF-8"),
        (lambda lines: [json.dumps(json.loads(lines[0]), indent=2).encode()], "one JSON object a line"),
    ],
)
def test_a_spoilt_file_gets_a_message_with_the_place(reader, tmp_path, spoil, message):
    path = saved(tmp_path / "chain.jsonl", Export(reader, "s"))
    path.write_bytes(b"".join(spoil(path.read_bytes().splitlines(keepends=True))))
    with pytest.raises(BadRecording, match=f"chain.jsonl.*{message}"):
        read_recording(path)


@pytest.mark.parametrize(("limit", "message"), [("LONGEST_LINE", "line 2 is longer"), ("LONGEST_FILE", "at line 2")])
def test_limits_are_stated(reader, tmp_path, monkeypatch, limit, message):
    monkeypatch.setattr(recordings, limit, 1000)
    with pytest.raises(BadRecording, match=f"{message}.* 1,000 characters"):
        read_recording(saved(tmp_path / "chain.jsonl", Export(reader, "s")))
