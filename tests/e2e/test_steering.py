"""Steering notes on real DSH: each arrives once and in order, or its sender is told why not."""

import json
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from tests.e2e.scenes import begin, being_briefed, busy, heard, held, last_request, note, notes_reach, statuses
from tests.lab import until
from watchkeeper.demo.model import Reply, ToolCall, bash

pytestmark = pytest.mark.dsh


def two_notes(product, session):
    assert [note(product, session, text)["status"] for text in ("ONE!", "TWO!")] == ["pending"] * 2


def assert_both_arrive_once(product, session):
    notes_reach(product, session, "read", "read")
    end = product.read(lambda log: log.live_end(session))
    product.rests(end)
    assert [word for word in heard(product, end) if word != "TASK!"] == ["ONE!", "TWO!"]


def picture(path, size=(8, 8), kind=None):
    Image.new("RGB", size).save(path, kind)
    return path


def test_a_note_amends_the_running_turn_at_a_step_boundary(product):
    session, release = busy(product)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(product.cli, "steer", session, "-", "--wait", input="\ufeffNOTE! 用中文\r\n")
        notes_reach(product, session, "delivered")
        assert not waiting.done()
        release.set()
        printed = waiting.result().stdout.strip()
    product.rests(session)

    (row,) = product.rows("notes", session)
    assert (row["id"], row["text"], row["status"]) == (printed, "NOTE! 用中文\n", "read")
    assert heard(product, session) == ["TASK!", "NOTE!"] and len(product.lab.turn_ends(session)) == 1
    body = last_request(product, session).body
    messages = json.dumps(body["messages"])
    assert messages.index("tool_result") < messages.index("NOTE!")
    assert "corrects" in json.dumps([body["system"], body["messages"]])


def test_images_and_files_arrive_and_can_be_sent_again(product, tmp_path):
    images = [
        picture(tmp_path / f"截图 {n}.{kind}", (8 + n, 8)) for n, kind in enumerate(("png", "jpg", "webp", "gif"))
    ]
    large = tmp_path / "大 [file].bin"
    large.write_bytes(b"7" * 6 * 2**20)
    session, release = busy(product)
    sent = product.cli("steer", session, "LOOK!", *(f"--file={path}" for path in (*images, large)))
    assert "大 [file].bin" in sent.stderr and "6.3/6.3 MB" in sent.stderr
    notes_reach(product, session, "delivered")
    release.set()
    product.rests(session)
    product.cli("notes", session, "--resend", sent.stdout.strip(), "--start", "--wait")
    product.rests(session)

    messages = json.dumps(last_request(product, session).body["messages"], ensure_ascii=False)
    assert messages.count('"type": "image"') == 8 and "大 [file].bin" in messages
    *pictures, other = product.rows("notes", session)[0]["attachments"]
    shown = product.api("GET", f"/api/attachments/{pictures[0]['digest']}")
    assert (shown.headers["content-type"], shown.content) == ("image/png", images[0].read_bytes())
    assert product.api("GET", f"/api/attachments/{other['digest']}").headers["content-type"].endswith("octet-stream")


def test_a_note_to_an_idle_session_starts_nothing_unless_asked(product):
    session = begin(product)
    product.rests(session)
    kept = product.cli("steer", session, "KEPT!")
    assert "unread, because the session is idle" in kept.stderr and "--start" in kept.stderr
    product.cli("steer", session, "GO!", "--start", "--wait")
    product.rests(session)
    assert statuses(product, session) == ["unread", "read"]
    assert heard(product, session) == ["TASK!", "GO!"] and len(product.model.requests()) == 2


def test_a_note_to_a_stopped_session_comes_with_the_resume(product):
    session = begin(product, Reply("Insufficient Balance", status=402))
    product.reaches(session, "stopped")
    assert note(product, session, "ONE!")["reason"] == "the session is stopped"
    note(product, session, "TWO!")
    assert statuses(product, session) == ["unread"] * 2 and len(product.model.requests()) == 1
    product.cli("resume", session)
    assert_both_arrive_once(product, session)


def test_a_note_that_the_turn_left_unread_turns_up_in_no_later_task(product):
    session, release = busy(product)
    note(product, session, "MISSED!")
    notes_reach(product, session, "delivered")
    product.lab.call("session/cancel", request={"sessionId": session})
    notes_reach(product, session, "unread")
    release.set()
    product.rests(session)
    product.lab.prompt(session, "OTHER!")
    until(lambda: "OTHER!" in heard(product, session))
    assert heard(product, session) == ["TASK!", "OTHER!"]


def test_a_note_can_be_cancelled_until_it_is_read(product):
    session, release = busy(product)
    wrong, right = (note(product, session, text)["id"] for text in ("WRONG!", "RIGHT!"))
    notes_reach(product, session, "delivered", "delivered")
    assert "still on its way" in product.cli("notes", session, "--resend", right, check=False).stderr
    assert product.cli("notes", session, "--cancel", wrong[:10]).stdout == "Cancelled.\n"
    release.set()
    notes_reach(product, session, "cancelled", "read")
    product.rests(session)
    assert heard(product, session) == ["TASK!", "RIGHT!"]
    late = product.cli("notes", session, "--cancel", right, check=False)
    assert late.returncode == 1 and "too late" in late.stderr


def test_a_repeated_request_makes_one_note(product):
    session, release = busy(product)
    chosen = f"wk-{uuid.uuid4()}"
    with ThreadPoolExecutor() as pool:
        assert {row["id"] for row in pool.map(lambda _: note(product, session, "ONCE!", id=chosen), range(6))} == {
            chosen
        }
    path = f"/api/sessions/{session}/notes"
    assert product.api("POST", path, json={"text": "Another", "id": chosen}).status_code == 409
    assert product.api("POST", path, json={"text": "Another", "id": "not-ours"}).status_code == 400
    notes_reach(product, session, "delivered")
    release.set()
    product.rests(session)
    assert heard(product, session) == ["TASK!", "ONCE!"]


def test_notes_during_a_backoff_do_not_cut_it_short(product):
    session = begin(product, Reply("slow down", status=429, headers={"retry-after": "3"}))
    product.reaches(session, "backing-off")
    note(product, session, "ONE!")
    note(product, session, "TWO!")
    assert_both_arrive_once(product, session)
    first, second, *_ = product.model.requests(session=session)
    assert second.time - first.time >= 3


def test_notes_during_a_compaction(product):
    summary, release = held(Reply("A summary."))
    product.model.script(summary, summary=True)
    overflow = Reply("This model's maximum context length is 9 tokens.", status=400)
    session = begin(product, bash("seq 3000"), overflow)
    until(lambda: product.model.requests(summary=True), "the compaction")
    two_notes(product, session)
    release.set()
    assert_both_arrive_once(product, session)
    assert product.lab.events(session, "compaction/summary")


def test_notes_during_and_after_a_handoff_reach_the_live_end(product):
    session, release = being_briefed(product)
    two_notes(product, session)
    release.set()
    assert_both_arrive_once(product, session)
    assert heard(product, session) == ["TASK!"]

    successor = product.successor(session)
    assert note(product, session, "THREE!", start=True)["session"] == successor
    until(lambda: heard(product, successor) == ["TASK!", "ONE!", "TWO!", "THREE!"])
    assert product.rows("notes", session)[:2] == product.rows("notes", successor)[:2]


@pytest.mark.parametrize("sig", [signal.SIGKILL, signal.SIGTERM], ids=lambda sig: sig.name)
def test_notes_survive_the_end_of_dsh_and_are_taken_while_it_is_down(product, sig):
    session, _ = busy(product)
    note(product, session, "ONE!")
    notes_reach(product, session, "delivered")
    product.lab.kill(sig)
    assert note(product, session, "TWO!")["status"] == "pending"
    assert_both_arrive_once(product, session)


@pytest.mark.parametrize("sig", [signal.SIGKILL, signal.SIGTERM], ids=lambda sig: sig.name)
def test_notes_survive_the_end_of_the_supervisor(product, sig):
    session, release = busy(product)
    two_notes(product, session)
    product.kill(sig)
    assert [row["text"] for row in product.rows("notes", session)] == ["ONE!", "TWO!"]
    refused = product.cli("steer", session, "Not lost", check=False)
    assert refused.returncode == 1 and "not running" in refused.stderr and "Not lost" in refused.stderr
    product.run()
    until(lambda: "pending" not in statuses(product, session))
    release.set()
    assert_both_arrive_once(product, session)


def test_each_refusal_says_why_and_gives_the_text_back(product, tmp_path):
    session, release = busy(product)
    huge = tmp_path / "huge.bin"
    with huge.open("wb") as file:
        file.truncate(257 * 2**20)
    heavy = picture(tmp_path / "heavy.png")
    heavy.write_bytes(heavy.read_bytes() + bytes(20 * 2**20))
    cases = {
        "No such file": [tmp_path / "missing.txt"],
        "not a regular file": [tmp_path],
        "limit of 256 MiB": [huge],
        "limit for an image is 20 MiB": [heavy],
        "21 images, and the limit is 20": [picture(tmp_path / "a.png")] * 21,
        "named as a JPEG image, but it is a PNG": [picture(tmp_path / "b.jpg", kind="png")],
        "9000 by 1 pixels": [picture(tmp_path / "c.png", (9000, 1))],
    }
    for words, files in cases.items():
        result = product.cli("steer", session, "My words", *(f"--file={path}" for path in files), check=False)
        assert result.returncode == 1 and words in result.stderr and "My words" in result.stderr
    assert "empty" in product.cli("steer", session, " ", check=False).stderr
    assert statuses(product, session) == ["refused"] * 5
    release.set()
    product.rests(session)
    assert "My words" not in last_request(product, session).user_text


def test_a_subagent_takes_no_notes(product):
    call = ToolCall("subagent", {"description": "Look around", "prompt": "CHILD!"})
    session = begin(product, Reply(tools=[call]))
    child = until(lambda: product.lab.events(session, "subagent/catalog"))[0]["data"]["childId"]
    result = product.cli("steer", child, "My words", check=False)
    assert result.returncode == 1 and "subagent's session" in result.stderr and "My words" in result.stderr
    product.rests(session)


def test_a_model_without_vision_takes_no_images(product, tmp_path):
    lab, session = product.lab, begin(product)
    product.rests(session)
    default = lab.call("session/modelCatalog")["default"]
    blind = {"provider": "deepseek-official", "model": "deepseek-v4-pro"}
    lab.call("session/selectModel", request={"sessionId": session, **blind})
    until(lambda: lab.call("session/modelCatalog")["default"]["model"] == blind["model"])
    lab.call("settings/replace", ns="agent-default-model", section=default)
    result = product.cli("steer", session, "My words", "--start", "--file", picture(tmp_path / "a.png"), check=False)
    assert "deepseek-v4-pro does not take images" in result.stderr and "My words" in result.stderr
    assert len(product.model.requests(session=session)) == 1
