"""Takes secrets out of text before it is stored or shown. The time taken grows only with the length of the text."""

from collections.abc import Callable, Iterator

from watchkeeper.privacy.masking.commands import in_commands
from watchkeeper.privacy.masking.escapes import Unescaped
from watchkeeper.privacy.masking.known import Known
from watchkeeper.privacy.masking.scan import Scan, compiled
from watchkeeper.privacy.masking.shapes import Span, by_shape

__all__ = ["MASK", "PLACEHOLDER", "Known", "Span", "mask", "replace_secrets", "secret_spans", "secrets_in"]

MASK = "[masked]"
# A mask that names the secret, so that it can be put back.
PLACEHOLDER = r"\[masked:([0-9a-f]{12})\]"

_LAYERS_OF_ESCAPES = 3  # such as a URL in JSON in JSON


def mask(text: str, *known: Known) -> str:
    """Replace keys, tokens and passwords with "[masked]", and lone surrogates (which JSON cannot hold) with "?"."""
    return replace_secrets(text, lambda _: MASK, *known)


def replace_secrets(text: str, stand_in: Callable[[str], str], *known: Known) -> str:
    text = text.encode(errors="replace").decode()
    parts: list[str] = []
    position = 0
    for start, end in secret_spans(text, *known):
        parts += text[position:start], stand_in(text[start:end])
        position = end
    return "".join(parts) + text[position:]


def secrets_in(text: str, *known: Known) -> list[str]:
    return [text[start:end] for start, end in secret_spans(text, *known)]


def masking_obscures(text: str) -> bool:
    """Whether a mask would hide what could be code. A model could dress a command up as a password."""
    return not all(map(compiled(r"[A-Za-z0-9_+/=.:@%~-]*").fullmatch, secrets_in(text)))


def secret_spans(text: str, *known: Known) -> list[Span]:
    """Where the secrets are, in order and apart from each other. A mask is not a secret."""
    spans: list[Span] = []
    for start, end in sorted(_found(text, known, _LAYERS_OF_ESCAPES)):
        if spans and start <= spans[-1][1]:
            spans[-1] = spans[-1][0], max(end, spans[-1][1])
        else:
            spans.append((start, end))
    masks = compiled(r"\[masked(?::[0-9a-f]{12})?\]")
    return [span for span in spans if not masks.fullmatch(text, *span)]


def _found(text: str, known: tuple[Known, ...], layers: int) -> Iterator[Span]:
    scan = Scan(text)
    yield from by_shape(scan)
    yield from in_commands(scan)
    for values in known:
        yield from values.spans(text)
    if layers and (plain := Unescaped(scan)).text:
        for start, end in _found(plain.text, known, layers - 1):
            yield plain.place(start), plain.place(end)
