"""A handoff of a full session on real DSH, in ms and in the turns of a bare DSH."""

import time
from statistics import median

from benchmarks import texts
from benchmarks.measuring import figure, table, typical
from benchmarks.players import Dsh
from tests.e2e.scenes import summary
from watchkeeper.demo.model import Reply, bash

_MODEL_S = 1  # for a summary; any real model takes longer
_FULL_TOKENS, _OUTPUT_CHARS, _PIECE_CHARS = 700_000, 2_300_000, 20_000
_EDITS = {
    "By the model, whose own second is left out": None,
    "Edited by hand, a line added": lambda lines: ["Keep the old names.", *lines],
    "Edited by hand, every hundredth line deleted": lambda lines: [x for n, x in enumerate(lines, 1) if n % 100],
}


def _full_session(player, tokens):
    """Commands' output up to just short of where DSH would compact, and the rest in the model's last reply."""
    lab = player.lab
    session, text, replies = lab.open_session(), texts.source_code()[: tokens * texts.CHARS_PER_TOKEN], []
    for start in range(0, _OUTPUT_CHARS, 5 * _PIECE_CHARS):
        calls = []
        for at in range(start, start + 5 * _PIECE_CHARS, _PIECE_CHARS):
            (lab.work / f"{at}.py").write_text(text[at : at + _PIECE_CHARS])
            calls += bash(f"cat {at}.py").tools
        replies.append(Reply(tools=calls))
    player.play(session, 1, [*replies, Reply(text[_OUTPUT_CHARS:])])
    return session


def _handoff_seconds(product, session, edit):
    """From the request until the successor has been made and is given its brief, less the model's own time."""
    product.model.reset()
    product.model.script(Reply(summary().text, delay_s=_MODEL_S), summary=True)
    path, body = f"/api/sessions/{session}", {}
    if edit:  # as `handoff --edit` does
        shown = product.api("POST", f"{path}/handoff/preview").json()
        body = {"brief": "\n".join(edit(shown["brief"].split("\n"))), "as_of": shown["as_of"]}
    began = time.perf_counter()
    product.api("POST", f"{path}/handoff", json=body).raise_for_status()
    successor = product.api("GET", f"{path}/handoff/wait").json()["successor"]
    took = time.perf_counter() - began - (0 if edit else _MODEL_S)
    product.rests(successor)
    product.api("POST", f"{path}/resume").raise_for_status()  # reopens it for the next round
    product.rests(session)
    return took


def handoffs():
    with Dsh(supervised=False) as bare:
        turn_s = median(bare.turn_seconds(bare.lab.open_session(), 20) for _ in range(7))
    with Dsh(supervised=True) as player:
        product, full, rows = player.product, _full_session(player, _FULL_TOKENS), []
        for writer, edit in _EDITS.items():
            seconds = [_handoff_seconds(product, full, edit) for _ in range(5)]
            rows.append((writer, typical(seconds, 1e3), figure(median(seconds) / turn_s)))
        assert (product.home.transcripts / f"{full}.md").stat().st_size > _FULL_TOKENS * texts.CHARS_PER_TOKEN
    table("A handoff of 700k tokens.", ("The summary", "ms", "In bare turns"), rows)
