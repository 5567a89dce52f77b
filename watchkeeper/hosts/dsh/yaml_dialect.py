"""DSH's files are YAML 1.2, and PyYAML reads 1.1. This takes what people write and only 1.2 allows."""

from typing import Any

import yaml  # type: ignore[import-untyped]


class Loader(yaml.BaseLoader):  # type: ignore[misc]
    """Every scalar stays text, so a tag such as `!!js` needs no meaning."""

    def peek(self, index: int = 0) -> str:
        """Makes letters of the marks in `[https://a.example/?b, :8080]`. Values are cut from the text itself."""
        char: str = super().peek(index)
        if not self.flow_level or char not in "?:":
            return char
        may_end_key = index or self.flow_level in self.possible_simple_keys or super().peek(1).isspace()
        return char if char == ":" and may_end_key else "a"

    def compose_node(self, parent: Any, index: Any) -> Any:
        if not self.check_event(yaml.AliasEvent):  # an anchor may be set again
            self.anchors.pop(self.peek_event().anchor, None)
        return super().compose_node(parent, index)
