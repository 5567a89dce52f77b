"""Masks each text of a history once. Agents repeat themselves, and a handoff has the texts of its preview."""

from collections.abc import Sequence

from watchkeeper.privacy.masking import Known, mask


class Masker:
    """It outlives its draft, so it holds digests and no text that was not changed."""

    def __init__(self, known: Sequence[Known], earlier: "Masker | None" = None) -> None:
        """What an earlier one made of a text holds only if the very same secrets were known to it."""
        self._known = known
        self._made: dict[tuple[int, int], str] = {}  # empty for a text with nothing to mask
        self._earlier: dict[tuple[int, int], str] = earlier._made if earlier and earlier._known == known else {}

    def __call__(self, text: str) -> str:
        digest = hash(text), len(text)  # hashlib lets go of the GIL so briefly that the event loop never gets it
        if (made := self._made.get(digest, self._earlier.get(digest))) is None:
            made = mask(text, *self._known)
        self._made[digest] = "" if made == text else made
        return made or text
