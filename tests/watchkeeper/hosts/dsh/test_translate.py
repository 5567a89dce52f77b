import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from machines.events.inputs import Observation, PersonSpoke, WaitEnded, WaitStarted
from watchkeeper.briefs.history import PersonSaid
from watchkeeper.hosts.dsh.events import SessionEvent
from watchkeeper.hosts.dsh.gauge import AS_SHIPPED
from watchkeeper.hosts.dsh.history import read_history
from watchkeeper.hosts.dsh.translate import Cursor, Translator


def numbered(*events):
    return [SessionEvent(kind, seq, 1000 + seq, data) for seq, (kind, data) in enumerate(events)]


def translate(*events):
    translator = Translator()
    return [observation for event in numbered(*events) for observation in translator.feed(event)]


def text(words):
    return [{"type": "text", "text": words}]


def arrival(message_id, **source):
    message = {"id": message_id, "source": source}
    return "agent/inbox/spliced", {"target": "next-step", "start": 0, "inserted": [message]}


def tool(name, arguments, output, *, is_error=False):
    return [
        ("tool/call", {"callId": "c", "name": name, "arguments": json.dumps(arguments)}),
        ("tool/result", {"message": {"toolCallId": "c", "isError": is_error, "content": text(output)}}),
    ]


def test_a_title_that_a_model_wrote_loses_the_secrets_of_its_prompt():
    prompt = text("Log in with password=hunter22 and mysql -pXk2rFb7Nq9")
    title = {"title": "Use hunter22 or Xk2rFb7", "source": {"kind": "provider"}, "prompt": prompt}
    assert [seen.title for seen in translate(("session/title", title))] == ["Use [masked] or [masked]"]


def entries(*events):
    return read_history("s", "/project", numbered(*events)).entries


@pytest.mark.parametrize(
    ("reason", "outcome"),
    [
        ({"kind": "aborted", "reason": {"kind": "user"}}, "cancelled"),
        ({"kind": "aborted", "reason": {"kind": "disposed"}}, "INTERRUPTED"),
        ({"kind": "error", "error": {"code": "QUOTA", "message": "No credit"}}, "QUOTA"),
        ({"kind": "from-a-newer-dsh"}, "cancelled"),
    ],
)
def test_how_a_turn_ends(reason, outcome):
    started, ended = translate(("turn/start", {"turn": 4}), ("turn/end", {"turn": 4, "reason": reason}))
    assert (ended.failure.code if hasattr(ended, "failure") else ended.outcome) == outcome
    assert [Cursor.parse(seen.cursor) for seen in (started, ended)] == [Cursor(0, 1000, 3), Cursor(1, 1001, 4)]


def test_cached_tokens_count_as_prompt():
    usage = {"inputTokens": 10, "cacheReadTokens": 900, "cacheWriteTokens": 90, "outputTokens": 5}
    [step] = translate(("assistant/message", {"turn": 1, "step": 1, "usage": usage, "message": {"content": []}}))
    assert (step.prompt_tokens, step.output_tokens) == (1000, 5)


def test_a_wait_lasts_until_the_last_approval_is_decided():
    seen = translate(*[(f"approval/{what}", {"id": key}) for what in ("asked", "decided") for key in "ab"])
    assert [(type(observation), observation.at) for observation in seen] == [(WaitStarted, 1000), (WaitEnded, 1003)]


def test_only_a_persons_own_new_message_is_them_speaking():
    seen = translate(
        arrival("wk-note", kind="user"),
        arrival("moved", kind="user", movedFrom="old"),
        arrival("job", kind="tool-jobs"),
        arrival("theirs", kind="user"),
        arrival("theirs", kind="user"),
    )
    assert [(type(observation), observation.at) for observation in seen] == [(PersonSpoke, 1003)]


@pytest.mark.parametrize(
    ("gauge", "point"),
    [
        ({"window": 1_000_000, "reserved": 256_000}, 678_464),
        ({"window": 1_000_000}, 800_000),
        ({"window": 32_000, "reserved": 2000}, None),
        ({"window": 1_000_000, "ratio": None}, None),
        ({"window": 204_800, "reserved": 131_072}, None),
        ({"window": 204_800, "reserved": 131_072, "retain_tokens": 8191}, 8192),
    ],
)
def test_the_compaction_point(gauge, point):
    assert replace(AS_SHIPPED, **gauge).capacity.compaction_point == point


def test_answers_and_plan_feedback_are_the_persons_words():
    questions = [{"id": "db", "question": "Which database?"}, {"id": "skipped", "question": "Why?"}]
    answers = [{"id": "db", "selected": ["SQLite"], "custom": "no ORM"}, {"id": "skipped", "selected": []}]
    reply = text(json.dumps({"questions": questions, "answers": [{"id": "skipped", "selected": ["Speed"]}]}))
    found = entries(
        *tool("ask_user_question", {"questions": questions}, json.dumps({"answers": answers})),
        ("user/message", {"id": "m", "source": {"kind": "user-question-reply"}, "content": reply}),
        *tool(
            "exit_plan_mode",
            {"plan": "# Port"},
            "Error: The user chose to keep planning; their feedback: Smaller",
            is_error=True,
        ),
    )
    assert [(entry.question, entry.text) for entry in found if isinstance(entry, PersonSaid)] == [
        ("Which database?", "SQLite\nno ORM"),
        ("Why?", "Speed"),
        ("", "Smaller"),
    ]
    assert (found[-2].text, found[-2].final) == ("# Port\nApprove this plan?", True)


@pytest.mark.parametrize(
    ("output", "failed"),
    [
        ("x\n[exit code: 2]", True),
        ("[Command finished with exit code 1]", True),
        ("[killed by signal: SIGKILL]", True),
        ("[Command finished with exit code 0]", False),
        ("the log says [exit code: 2] somewhere", False),
    ],
)
def test_a_commands_failure_is_read_from_the_end_of_its_output(output, failed):
    assert entries(*tool("bash", {"command": "make"}, output))[0].failed == failed


def test_only_a_file_tool_that_worked_changed_a_file():
    refused, viewed, nested = entries(
        *tool("write", {"file_path": "a"}, "denied", is_error=True),
        *tool("str_replace_editor", {"command": "view", "path": "b"}, ""),
        ("tool/ptc-dispatch", {"subCallId": "c", "name": "edit", "arguments": {"file_path": "c"}, "content": []}),
    )
    assert [entry.created + entry.changed for entry in (refused, viewed, nested)] == [(), (), ("/project/c",)]


KINDS = [
    *("turn/start", "turn/end", "assistant/message", "agent/inbox/spliced", "user/message", "approval/asked"),
    *("tool/call", "tool/result", "tool/ptc-dispatch", "compaction/end", "session/title", "goal/change", "new/kind"),
]
KEYS = st.sampled_from(["turn", "step", "reason", "kind", "error", "message", "content", "id", "title", "usedTokens"])
JSON = st.recursive(
    st.none() | st.integers(0, 9) | st.sampled_from(["error", "wk-1", ""]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)


@given(st.lists(st.tuples(st.sampled_from(KINDS), JSON), max_size=6))
def test_events_of_any_shape_are_ignored_or_give_valid_observations(events):
    for observation in translate(*events):
        assert isinstance(observation, Observation)
        assert msgspec.json.decode(msgspec.json.encode(observation), type=type(observation)) == observation
    assert read_history("s", "/project", numbered(*events)).session == "s"
