"""How a request is named and shown, on any host."""

import hashlib
import json

from machines.asking import Request
from watchkeeper.privacy.masking import masking_obscures

# Letters alone need one keyboard on a phone, and without vowels they spell no word.
_LETTERS = "bcdfghjkmnpqrstvwxz"
_ID_LENGTH = 6


def id_for(key: str) -> str:
    """The same across restarts, and one of 47 million."""
    number = int.from_bytes(hashlib.sha256(key.encode()).digest())
    return "".join(_LETTERS[number // len(_LETTERS) ** place % len(_LETTERS)] for place in range(_ID_LENGTH))


def argument_line(name: str, value: object) -> str:
    written = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return f"{name}: {written}".replace("\n", "\n  ")  # so that no line passes for a name


def approval(key: str, tool: str, command: str, argument_lines: list[str], reason: str = "") -> Request:
    arguments = "\n".join(argument_lines)
    return Request(
        id=id_for(key),
        key=key,
        kind="approval",
        tool=tool,
        command=command,
        arguments=arguments,
        reason=reason,
        obscured=masking_obscures(command) or masking_obscures(arguments),
    )
