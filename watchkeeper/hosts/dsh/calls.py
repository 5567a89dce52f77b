"""One call of a DSH tool, in the terms that a brief uses for any host."""

import re
from pathlib import PurePath

from msgspec.structs import replace

from watchkeeper.briefs.history import ToolRan
from watchkeeper.hosts.shapes import Json

SHELLS = ("bash", "pwsh")
_BAD_EXIT = re.compile(
    r"\[(?:(?:exit code:|Command finished with exit code) -?[1-9]\d*|killed by [^\]]*|timed out[^\]]*)\]\s*$"
)
_READ = re.compile(r"<path>.*</path>\n<type>file</type>\n<content>\n")


def exited_badly(output: str) -> bool:
    return _BAD_EXIT.search(output[-200:]) is not None


def in_plain_terms(tool: ToolRan, given: Json, meta: Json, directory: str) -> ToolRan:
    """`tool` has its arguments as the model wrote them, and keeps them where they make no sense."""

    def text(*names: str) -> str:
        return next((value for name in names if isinstance(value := given.get(name), str)), "")

    if tool.name in SHELLS and (command := text("command")):
        failed = tool.failed or exited_badly(tool.output)
        return replace(tool, arguments=command, shell=True, failed=failed)
    if tool.name == "run_code" and (code := text("code")):
        return replace(tool, arguments=code)
    named = text("file_path", "path")
    action = text("command") if tool.name == "str_replace_editor" else tool.name
    if not named or action not in ("read", "read_image", "view", "write", "create", "edit", "str_replace", "insert"):
        return tool
    path = str(PurePath(directory, meta.get("path") or named))
    paths = () if tool.failed else (path,)
    if action in ("read", "read_image", "view"):
        part = "".join(f" {key}={given[key]}" for key in ("offset", "limit", "view_range") if given.get(key))
        wrapped = _READ.match(tool.output)
        output = tool.output[wrapped.end() :].removesuffix("\n</content>") if wrapped else tool.output
        return replace(tool, arguments=path + part, output=output, read=paths)
    is_new = action == "create" or meta.get("operation") == "create"
    return replace(
        tool,
        arguments=path,
        replaced=text("old_string", "old_str"),
        written=text("content", "new_string", "file_text", "new_str"),
        created=paths if is_new else (),
        changed=() if is_new else paths,
    )
