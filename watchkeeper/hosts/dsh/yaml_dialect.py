"""DSH's files are YAML 1.2, and PyYAML reads 1.1. This takes what people write and only 1.2 allows."""

from copy import copy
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
        event = self.peek_event()
        if not isinstance(event, yaml.AliasEvent):
            self.anchors.pop(event.anchor, None)  # an anchor may be set again
            return super().compose_node(parent, index)
        alias = copy(super().compose_node(parent, index))  # an edit must find it here, and not at its anchor
        alias.start_mark, alias.end_mark, alias.is_alias = event.start_mark, event.end_mark, True
        return alias
