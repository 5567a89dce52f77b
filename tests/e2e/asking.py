"""Sessions whose model asks something of the person."""

import json

from tests.lab import until
from watchkeeper.demo.model import Reply, ToolCall

DONE = Reply("All done.")
DATABASE = {
    "id": "db",
    "header": "Storage",
    "question": "Which database?",
    "options": [{"label": "SQLite", "description": "One file"}, {"label": "Postgres"}],
}
EXTRAS = {"id": "extras", "question": "Which extras?", "options": [{"label": x} for x in "xyz"], "multi_select": True}
NAME = {"id": "name", "question": "What shall I call it?"}


def ask(*questions, **more):
    return Reply(tools=[ToolCall("ask_user_question", {"questions": questions, **more})])


def escalate(*commands):
    wider = {"description": "Run it", "sandbox_permissions": "danger-full-access", "justification": "It has to write"}
    return Reply(tools=[ToolCall("bash", {"command": command, **wider}) for command in commands])


def timed_preset(directory):
    """A patch for DSH that adds the preset "timed"."""
    asking = {"id": "ask", "name": "@deepseek-ai/dsh-tool-ask-user", "config": {"mode": "timed", "timeout": 1}}
    preset = {"id": "timed", "name": "@deepseek-ai/dsh-agent-preset", "config": {"id": "timed", "plugins": [asking]}}
    patch = directory / "timed.patch.yml"
    patch.write_text(json.dumps([{"insert": [preset]}]))
    return patch


def begin(product, *replies, slash="/permission read-only", **options):
    lab = product.lab
    session = lab.call("session/create", request={"cwd": str(lab.work), **options})["sessionId"]
    lab.call("commands/execute", agentId=session, line=slash, submittedAttachments=[])
    product.model.script(*replies, session=session)
    lab.prompt(session, "Do the work.")
    return session


def requests_in(product, session):
    return product.api("GET", f"/api/sessions/{session}").json().get("requests", [])


def asked(product, session, *, but=None, expired=False):
    """Wait for an open request."""

    def found():
        return [each for each in requests_in(product, session) if each["id"] != but and each["expired"] == expired]

    return until(found, "a request")[0]


def results(product, session):
    """What the model's calls returned."""
    messages = (each["data"]["message"] for each in product.lab.events(session, "tool/result"))
    return [message["content"][0]["text"] for message in messages]
