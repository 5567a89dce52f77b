"""A host's own data, whose shape another version of it may change."""

from typing import Any

Json = dict[str, Any]

# What reading something of a known type but another shape can raise.
UNKNOWN_SHAPE = (KeyError, IndexError, TypeError, AttributeError, ValueError)
