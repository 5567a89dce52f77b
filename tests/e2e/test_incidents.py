"""Importing the logs that real DSH wrote, beside a running supervisor."""

import httpx2
import pytest

from machines.events import decisions as d
from machines.events.inputs import TurnStarted
from tests.lab import until
from watchkeeper.demo.model import Reply, ToolCall, bash

pytestmark = pytest.mark.dsh


def test_a_home_and_an_export_are_imported_once_and_never_acted_on(product, tmp_path):
    lab = product.lab
    product.configure("[handoff]\nauto = false\n[recovery]\nenabled = false\n")
    delegate = ToolCall("subagent", {"description": "Look", "prompt": "errand"})
    limited = Reply("slow down", status=429, headers={"retry-after": "12"})

    def once_it_has_reported(request):  # or its report would start another turn
        until(lambda: "Background subagent" in str(lab.events(request.session, "agent/inbox/spliced")))
        return bash("true", input_tokens=600_000)

    product.model.script(Reply(tools=[delegate]), once_it_has_reported, limited, marker="last month")
    session = lab.open_session("last month")
    product.reaches(session, "stopped")
    fork = lab.call("session/fork", request={"sessionId": session})["sessionId"]
    lab.prompt(fork, "go on")
    until(lambda: len(lab.turn_ends(fork)) == 2)
    product.rests(session), product.rests(fork)
    archive = tmp_path / "export.zip"
    for each in (fork, session):  # an export also makes DSH write the log out
        url = httpx2.URL(lab.login_url()).join(f"/api/session.export?sessionId={each}")
        with httpx2.Client(trust_env=False) as browser:
            browser.get(lab.login_url())
            archive.write_bytes(browser.get(url).raise_for_status().content)

    product.configure("[handoff]\nthreshold = 0.5\n")
    calls, watched = len(product.model.requests()), product.state(session)
    reports = {row["session"]: row for row in product.rows("import", lab.launcher.dsh_home)}

    imported = f"{session}@imported"
    assert [reports[imported][count] for count in ("failures", "retries", "handoffs")] == [1, 1, 1]
    assert reports[None]["result"] == "subagent"
    assert [turn.turn for turn in product.events(f"{fork}@imported", TurnStarted)] == [2]
    assert product.events(imported, d.RetryPlanned)[0].delay.total_s == 12
    reading = product.events(imported, d.HandoffRequested)[0].reading
    assert (reading.limit.tokens, reading.limit.compaction_point) == (500_000, 678_464)

    assert [row["result"] for row in product.rows("import", archive)] == ["unchanged"]
    assert "never acted on" in product.cli("resume", imported, check=False).stderr
    assert (len(product.model.requests()), product.state(session)) == (calls, watched)
    product.cli("replay", "--all", "--check")
