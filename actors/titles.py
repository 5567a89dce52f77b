"""A session's name, made of its task."""

import re

# A host may keep only 80 bytes of a title, and a successor's has its number in front.
_BYTES = 74
_ELLIPSIS = "…"
_SENTENCE_END = r"(?<!\.\w)(?<!etc)\.(?= [A-Z])|(?<=[?!])(?= [A-Z])|。|(?<=[？！])"
_CLAUSE_END = r"[,;:](?= )|[，；：]| (?=[(–—-] ?|(?:and|but|so|then|because|while|which) )"


def title_of(task: str) -> str:
    """Its first sentence, or as many whole clauses as fit, or else whole words. Mask it first: a cut hides a secret."""
    line = next((line for line in task.splitlines() if re.search(r"\w", line)), "")
    line = " ".join("".join(each for each in line if each.isprintable() or each.isspace()).split())
    sentence = re.split(_SENTENCE_END, line, maxsplit=1)[0].removesuffix(".").removesuffix(":") or line
    if len(sentence.encode()) <= _BYTES:
        return sentence
    fits = len(sentence.encode()[: _BYTES - len(_ELLIPSIS.encode())].decode(errors="ignore"))
    clauses = [found.start() for found in re.finditer(_CLAUSE_END, sentence[: 2 * fits]) if found.start() <= fits]
    if clauses and clauses[-1] >= fits // 3:
        return sentence[: clauses[-1]].rstrip(",;:")
    # Chinese has no spaces, and can be cut between any two characters.
    words = [end for end in range(1, fits + 1) if not re.fullmatch("[!-~]{2}", sentence[end - 1 : end + 1])]
    return sentence[: words[-1] if words else fits].rstrip() + _ELLIPSIS
