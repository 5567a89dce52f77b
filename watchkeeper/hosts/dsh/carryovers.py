"""The instructions and open state among a session's events that DSH does not give a fresh session.

It does give it the system prompt, the project's own instruction file, the catalog of skills and the time. The plugin
passes on the model, the permission mode, plan mode, the working directory, the goal and what still runs.
"""

import re
from collections.abc import Iterator

from watchkeeper.briefs.history import Carryover, ToolRan
from watchkeeper.hosts.shapes import Json

_REFUSED = re.compile(r"(?:Error: )?the user rejected (?:tool|escalating)")


def in_event(kind: str, data: Json) -> Iterator[Carryover]:
    source = data["source"] if kind == "user/message" else {}
    match source.get("kind", kind):
        case "skill-invocation":
            yield Carryover("skill", source["name"])
        case "agent-instructions" if not source.get("baseline"):
            for change in source.get("changes", ()):
                yield Carryover("instructions", change["path"], holds=change["action"] != "remove")
        case "session-reference":
            for each in source["references"]:
                yield Carryover("reference", each["sessionId"], each["label"])
        case "deliverables/presented":
            for file in data["files"]:
                detail = f"({file['description']})" if "description" in file else ""
                yield Carryover("deliverable", file["path"], detail)
        case "team/task":
            task = data["task"]
            is_open = task["status"] in ("pending", "in_progress")
            yield Carryover("task", task["id"], f"[{task['status']}] {task['subject']}", is_open)


def in_call(tool: ToolRan, given: Json) -> Iterator[Carryover]:
    if tool.failed:
        if _REFUSED.match(tool.output):
            yield Carryover("refusal", f"{tool.name} {tool.arguments}")
    elif tool.name == "skill":
        yield Carryover("skill", given["name"])
