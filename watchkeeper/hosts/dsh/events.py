"""The envelope of DSH's session events, as the plugin sends them and as its logs hold them."""

from typing import Any

from msgspec import Struct, field

PERSON_SOURCES = ("user", "user-question-reply")
QUESTION_TOOLS = ("ask_user_question", "exit_plan_mode")


class SessionEvent(Struct, frozen=True, rename="camel"):
    type: str
    seq: int
    time: int
    data: Any = field(default_factory=dict)
    surface_op: Any = "append"

    @property
    def mark(self) -> list[str]:
        """The words of the plugin's mark, as plugin/notices.js lists them. None for any other event."""
        is_notice = self.type == "command/run" and self.data["name"] == "watchkeeper"
        return self.data.get("args", "").split()[1:] if is_notice else []

    @property
    def rewrites(self) -> bool:
        """Whether this only restates earlier events, as a compaction's summary or a pruned result does."""
        return bool(self.surface_op != "append")
