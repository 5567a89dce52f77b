"""Handoff on real DSH: when it happens, what the successor gets, and what survives a crash."""

import json
import sys
from pathlib import Path

import pytest

from eventstore.files import replace_file
from machines.events.decisions import HandedOff
from machines.events.inputs import BriefWritten
from tests.e2e.product import QUICK, Product
from tests.e2e.scenes import FULL, begin, being_briefed, busy, heard, held, last_request, note, summary
from tests.lab import until
from watchkeeper.demo.model import Reply, ToolCall, bash
from watchkeeper.explain.phrases import short_id

pytestmark = pytest.mark.dsh

OPENING = "This is a handoff brief."


@pytest.fixture(scope="module")
def shared_product(tmp_path_factory):
    patch = tmp_path_factory.mktemp("tripwire") / "patch.yml"
    patch.write_text(json.dumps([{"insert": [{"id": "trip", "name": str(Path(__file__).with_name("tripwire.mjs"))}]}]))
    with Product(patches=[patch]) as running:
        yield running


def carried_on(product, session):
    """The successor, once it has come to rest."""
    successor = product.successor(session)
    product.rests(successor)
    return successor


def finished(product, *replies, task="TASK!"):
    session = begin(product, *replies, task=task)
    product.rests(session)
    return session


def listed(product):
    return {row["sessionId"] for row in product.lab.call("session/list", _request={})["items"]}


def notices(product, session):
    return " ".join(event["data"]["text"] for event in product.lab.events(session, "command/done"))


def write(path, **more):
    return Reply(tools=[ToolCall("write", {"file_path": path, "content": "x"})], **more)


def test_every_rule_and_file_survives_five_handoffs_with_a_useless_summary(product):
    product.model.script(summary("lol"), summary=True, repeat=True)
    rules, files, releases = ["Build the exporter. Never touch prod.yaml."], [], []
    for link in range(5):
        files += [f"part {link}.py", f"模块{link}.py"]
        middle, release = held(write(files[-2]))
        releases.append(release)
        noise = bash(f"seq {link} 3000")
        product.model.script(noise, noise, middle, noise, write(files[-1]), bash("true", input_tokens=FULL))
    session = first = product.lab.open_session(rules[0])
    for link, release in enumerate(releases):
        until(lambda: len(product.model.requests(session=session)) == 3)  # noqa: B023
        rules += [
            f"Rule {link}:  keep `api_v{link}` as it is.\n  Even in tests!",
            f"规则{link}：不要删除「数据{link}」目录。",
        ]
        product.lab.prompt(session, rules[-2], "steer")
        note(product, first, rules[-1])
        until(lambda: product.state(session).chain.notes[-1].status == "delivered")  # noqa: B023
        release.set()
        session = product.successor(session)
    product.rests(session)

    brief = last_request(product, session).user_text
    assert brief.count(OPENING) == 1
    assert [brief.count(rule) for rule in rules] == [1] * 11
    assert sorted(rules, key=brief.index) == rules
    assert brief.count("already handled (history)") == 10
    assert all(f"created {product.lab.work / name}\n" in brief for name in files)
    transcript = product.home.transcripts / f"{first}.md"
    assert str(transcript) in brief and "| 2999" in transcript.read_text()
    assert product.state(session).title.startswith("[6] Build the exporter")
    product.cli("replay", first, "--chain", "--check")


def test_the_brief_call_extends_the_last_request_and_the_ledger_has_the_state_of_the_work(product):
    todos = ToolCall("todo_write", {"todos": [{"content": "Mend the build", "status": "in_progress"}]})
    key = "sk-" + "a1B2c3D4" * 4
    session = begin(product, Reply(tools=[todos]), bash(f"echo broken {key}; exit 3", input_tokens=FULL))
    successor = carried_on(product, session)

    *_, last, call = product.model.requests(session=session)
    assert call.summary and call.body["tools"] == last.body["tools"] and call.body["system"] == last.body["system"]
    assert call.body["messages"][: len(last.body["messages"])] == last.body["messages"]
    assert "handoff brief" not in json.dumps(product.lab.events(session))
    brief = last_request(product, successor).user_text
    assert "| [in-progress] Mend the build" in brief and "| broken [masked]" in brief and key not in brief
    assert "Carry on from where it stopped" in brief
    until(lambda: short_id(successor) in notices(product, session))
    until(lambda: short_id(session) in notices(product, successor))


def test_a_finished_turn_spends_nothing_until_the_next_message_which_the_successor_answers(product):
    session = finished(product, Reply("done", input_tokens=FULL))
    assert product.state(session).phase == "pressured" and len(product.model.requests()) == 1
    product.lab.prompt(session, "NEXT!")
    assert heard(product, carried_on(product, session)) == ["TASK!", "NEXT!"]
    assert len(product.model.requests(session=session, summary=False)) == 1


def test_automatic_handoff_can_be_turned_off_for_one_chain(product):
    product.configure(QUICK + "[handoff]\nmax_tokens = 100000\n")
    session, release = busy(product, bash("true", input_tokens=150_000), Reply("done", input_tokens=160_000))
    product.cli("handoff", session, "--no-auto")
    release.set()
    assert product.rests(session).phase == "pressured"
    assert len(product.model.requests(session=session)) == 2


def test_a_handoff_by_hand_waits_for_the_step_and_its_direction_outlives_later_handoffs(product):
    session, release = busy(product)
    assert "next step boundary" in product.cli("handoff", session, "--note", "DIRECTION!").stdout
    product.lab.prompt(session, "STEER!", "steer")
    product.lab.prompt(session, "QUEUED!")
    release.set()
    second = product.successor(session)
    until(lambda: len(product.lab.turn_ends(second)) == 2)
    product.rests(second)
    assert heard(product, second) == ["TASK!", "DIRECTION!", "STEER!", "QUEUED!"]

    printed = product.cli("handoff", second).stdout
    third = carried_on(product, second)
    assert third in printed
    assert heard(product, third) == ["TASK!", "DIRECTION!", "STEER!", "QUEUED!"]
    assert "wait for the user" in last_request(product, third).user_text

    [log] = product.home.dsh.glob(f"sessions/*/{session}")
    [imported] = product.rows("import", log)
    assert (imported["handoffs"], imported["stops"]) == (1, 0)


def test_a_dry_run_changes_nothing_and_an_edited_brief_is_sent_as_saved(product, tmp_path):
    session = finished(product)
    before = product.lab.events(session)
    assert "TASK!" in product.cli("handoff", session, "--dry-run").stdout
    assert product.lab.events(session) == before and product.state(session).phase == "idle"

    editor = tmp_path / "editor.py"
    edit = "p.read_text().replace('TASK!', 'CHORE!') + 'EDITED!'"
    editor.write_text(f"import sys, pathlib\np = pathlib.Path(sys.argv[2])\np.write_text({edit}, sys.argv[1])")
    environ = {"EDITOR": f"{sys.executable} {editor} utf-16", "TMPDIR": str(tmp_path)}
    refusal = product.cli("handoff", session, "--edit", environ=environ, check=False).stderr
    (kept,) = tmp_path.glob("brief-*.md")
    assert "not saved as UTF-8" in refusal and str(kept) in refusal and kept.read_text("utf-16").endswith("EDITED!")
    product.cli("handoff", session, "--edit", environ={"EDITOR": f"{sys.executable} {editor} utf-8-sig"})
    second = carried_on(product, session)
    assert heard(product, second) == ["CHORE!", "EDITED!"]
    product.cli("handoff", second)
    later = last_request(product, carried_on(product, second)).user_text
    assert "given with an earlier handoff\n```\nCHORE!\nEDITED!\n```" in later and "TASK!" not in later


@pytest.mark.parametrize(
    ("reply", "calls"), [(Reply("down", status=503), 3), (Reply("maximum context length is 9 tokens", status=400), 1)]
)
def test_when_the_brief_call_fails_the_ledger_goes_alone_and_the_person_is_told(product, reply, calls):
    product.model.script(reply, summary=True, repeat=True)
    session = begin(product, bash("true", input_tokens=FULL))
    assert heard(product, carried_on(product, session)) == ["TASK!"]
    assert len(product.model.requests(summary=True)) == calls
    until(lambda: "ledger alone" in notices(product, session))


def test_an_empty_brief_and_a_shortened_paste_are_both_reported(product):
    product.configure(QUICK + "[handoff]\nledger_share = 0.01\n")
    product.model.script(Reply(), summary=True, repeat=True)
    session = begin(product, bash("true", input_tokens=FULL), task="HEAD! " + "log line\n" * 9000 + " TAIL!")
    assert heard(product, carried_on(product, session)) == ["HEAD!", "TAIL!"]
    until(lambda: "ledger alone" in (said := notices(product, session)) and "shortened to fit: 1" in said)
    (written,) = product.events(session, BriefWritten)
    assert Path(written.carried.transcript).read_text().count("log line") == 9000


def test_the_successor_has_the_same_settings(product):
    lab = product.lab
    (lab.work / "sub dir").mkdir()
    session = product.start("TASK!")
    product.rests(session)
    product.model.script(Reply(tools=[ToolCall("working_directory", {"cd": "sub dir"})]), session=session)
    lab.prompt(session, "Go down")
    until(lambda: len(lab.turn_ends(session)) == 2)
    for line in ("/permission read-only", "/plan"):
        lab.call("commands/execute", agentId=session, line=line, submittedAttachments=[])
    product.cli("handoff", session)
    successor = carried_on(product, session)

    old, new = (lab.call("session/projections", request={"sessionId": s})["values"] for s in (session, successor))
    for key in ("agentPreset", "permissions", "workingDirectory"):
        assert new[key] == old[key]
    assert new["modelSelection"]["lastUsed"] == old["modelSelection"]["lastUsed"]
    assert (new["permissions"]["currentValue"], new["plan"]["active"]) == ("read-only", True)
    workspace = lab.call("workspace/create", request={"path": str(lab.work)})["workspace"]
    assert {session, successor} <= set(workspace["sessionIds"])


def test_a_goal_goes_on_in_the_successor_alone(product):
    session = product.lab.open_session()
    product.model.script(bash("true", input_tokens=FULL), session=session)
    product.lab.call("goals/create", agentId=session, request={"objective": "GOAL!", "maxGoalRounds": 2})
    successor = product.successor(session)
    until(lambda: len(product.lab.turn_ends(successor)) == 2)
    product.rests(successor)
    assert product.lab.call("goals/get", agentId=successor)["objective"] == "GOAL!"
    assert len(product.model.requests(session=session, summary=False)) == 1


def test_late_arrivals_go_to_the_live_end_until_the_old_session_is_reopened(product, tmp_path):
    command = f"until [ -e {tmp_path}/go ]; do sleep 0.05; done; echo OUT''PUT!"
    job = ToolCall("bash", {"command": command, "description": "wait", "run_in_background": True})
    first = begin(product, Reply(tools=[job], input_tokens=FULL))
    second = carried_on(product, first)
    product.cli("handoff", second)
    third = carried_on(product, second)
    assert "Still running" in last_request(product, third).user_text

    (tmp_path / "go").touch()
    until(lambda: len(product.lab.turn_ends(third)) == 2, "the job's notice")
    product.rests(third)
    product.lab.prompt(first, "LATE!")
    until(lambda: "LATE!" in heard(product, third))
    product.rests(third)
    assert [word for word in heard(product, third) if word != "PUT!"] == ["TASK!", "LATE!"]
    assert len(product.model.requests(session=first, summary=False)) == 1

    product.cli("resume", first)
    product.rests(first)
    product.lab.prompt(first, "AGAIN!")
    until(lambda: "AGAIN!" in heard(product, first))
    product.rests(first)


def test_a_successor_that_starts_too_full_stops_and_says_why(product):
    product.model.script(bash("true", input_tokens=FULL), repeat=True)
    successor = product.successor(product.lab.open_session("TASK!"))
    product.reaches(successor, "stopped")
    assert "another handoff would not help" in product.cli("status", successor).stdout.replace("\n", " ")


def test_a_chain_that_makes_no_progress_stops(product):
    product.model.script(*[bash("true"), bash("true", input_tokens=FULL)] * 5)
    session = product.lab.open_session("TASK!")
    for _ in range(3):
        session = product.successor(session)
    assert product.reaches(session, "stopped").stop.reason == "no-progress"


def test_a_stop_during_briefing_calls_it_off(product):
    session, release = being_briefed(product)
    product.lab.call("session/cancel", request={"sessionId": session})
    assert product.reaches(session, "stopped").stop.reason == "handoff-called-off"
    release.set()
    assert product.rests(session).successor is None


def test_a_handoff_that_cannot_finish_says_why_leaves_the_session_usable_and_can_be_retried(product):
    session = finished(product)
    obstacle = product.home.transcripts / f"{session}.md"
    obstacle.mkdir()
    failed = product.cli("handoff", session, check=False)
    assert failed.returncode == 1 and "Cannot write the transcript" in failed.stderr
    product.lab.prompt(session, "MORE!")
    until(lambda: "MORE!" in heard(product, session))
    product.rests(session)
    obstacle.rmdir()
    product.cli("handoff", session)
    assert heard(product, carried_on(product, session)) == ["TASK!", "MORE!"]


MOMENTS = {
    "step held": ("turn/end", True),
    "brief call": None,
    "successor made": ("session/title", False),
    "brief queued": ("agent/inbox/spliced", False),
    "brief read": ("user/message", False),
}


# The victims alternate, because a supervisor waits longer before each further restart of DSH.
@pytest.mark.parametrize("victim", ["supervisor", "dsh"])
@pytest.mark.parametrize("moment", MOMENTS)
def test_a_kill_at_any_step_leaves_one_successor_with_one_brief(product, victim, moment):
    before = listed(product)
    process = product.process if victim == "supervisor" else product.lab.launcher.find()
    session, release = busy(product, bash("true", input_tokens=FULL))
    if MOMENTS[moment]:
        event, in_old = MOMENTS[moment]
        wire = {"event": event, "old": session, "inOld": in_old, "pid": process.pid}
        replace_file(product.lab.root / "tripwire.json", json.dumps(wire).encode())
    else:
        product.model.script(lambda _: process.kill() or Reply("Too late."), summary=True)
    release.set()
    if victim == "supervisor":
        assert process.wait(60) == -9
        product.run()
    else:
        until(lambda: product.lab.launcher.find() not in (None, process), "DSH to be started again")

    successor = carried_on(product, session)
    assert listed(product) - before == {session, successor}
    assert len(product.events(session, HandedOff)) == 1
    assert last_request(product, successor).user_text.count(OPENING) == 1
    assert json.dumps(product.lab.events(successor, "user/message")).count(OPENING) == 1
    assert product.lab.turn_ends(successor)[-1]["kind"] == "completed"
    assert len(product.model.requests(session=session, summary=False)) == 1
