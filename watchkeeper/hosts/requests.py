"""The id by which a person names a request, on any host."""

import hashlib

# Letters alone need one keyboard on a phone, and without vowels they spell no word.
_LETTERS = "bcdfghjkmnpqrstvwxz"
_ID_LENGTH = 6


def id_for(key: str) -> str:
    """The same across restarts, and one of 47 million."""
    number = int.from_bytes(hashlib.sha256(key.encode()).digest())
    return "".join(_LETTERS[number // len(_LETTERS) ** place % len(_LETTERS)] for place in range(_ID_LENGTH))
