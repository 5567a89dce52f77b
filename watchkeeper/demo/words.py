"""Scripts call DSH's tools. This gives the same reply on another host."""

from msgspec.structs import replace

from watchkeeper.demo.script import Reply, ToolCall

_OPENCODE_ARGUMENTS = {"file_path": "filePath", "old_string": "oldString", "new_string": "newString"}


def in_words_of(host: str, reply: Reply) -> Reply:
    translate = _TRANSLATIONS.get(host)
    return replace(reply, tools=[translate(call) for call in reply.tools]) if translate else reply


def _for_opencode(call: ToolCall) -> ToolCall:
    given = {_OPENCODE_ARGUMENTS.get(name, name): value for name, value in call.arguments.items()}
    if call.name == "todo_write":
        return ToolCall("todowrite", {"todos": [{**todo, "priority": "medium"} for todo in given["todos"]]})
    if call.name == "subagent":
        return ToolCall("task", {**given, "subagent_type": "general"})
    return ToolCall("read" if call.name == "read_image" else call.name, given)


def _for_codex(call: ToolCall) -> ToolCall:
    given = call.arguments
    match call.name:
        case "bash":
            waits_ms = 250 if given.get("run_in_background") else 30_000
            return ToolCall("exec_command", {"cmd": given["command"], "yield_time_ms": waits_ms})
        case "read_image":
            return ToolCall("view_image", {"path": given["file_path"]})
        case "write":
            return _patch(f"*** Add File: {given['file_path']}", f"+{given['content']}")
        case "edit":
            old, new = given["old_string"], given["new_string"]
            return _patch(f"*** Update File: {given['file_path']}", "@@", f"-{old}", f"+{new}")
        case "todo_write":
            plan = [{"step": todo["content"], "status": todo["status"]} for todo in given["todos"]]
            return ToolCall("update_plan", {"plan": plan})
        case "subagent":
            return ToolCall("multi_agent_v1.spawn_agent", {"message": given["prompt"]})
    return call


def _patch(*lines: str) -> ToolCall:
    return ToolCall("apply_patch", {"freeform": "\n".join(["*** Begin Patch", *lines, "*** End Patch"])})


_TRANSLATIONS = {"opencode": _for_opencode, "codex": _for_codex}
