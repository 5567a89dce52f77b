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
    return ToolCall(call.name, given)


_TRANSLATIONS = {"opencode": _for_opencode}
