"""A whole exploration: from every start, and then every input in every state that was reached."""

import gc
from itertools import islice

from tests.machines.exploration import strays
from tests.machines.exploration.search import Search
from tests.machines.exploration.starts import FIRST, STARTS


def explore(upsets, *, wide=False):
    """Unless `wide`, the starts after the first have one upset fewer, and one state in ten gets every input."""
    search = Search()
    gc.disable()  # it would walk every world again and again, and none is garbage
    try:
        for name, start in STARTS.items():
            in_full = wide or name == FIRST
            search.run(name, start(), upsets if in_full else upsets - 1, onwards=True, wide=wide)
        for world, path in islice(search.states.values(), 0, None, 1 if wide else 10):
            search.attempt(strays.feed_all, world, path)
    finally:
        gc.enable()
    return search
