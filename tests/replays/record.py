"""Plays scenes and saves each chain in replays/: `python -m tests.replays.record [PART_OF_A_NAME...]`."""

import sys
import tempfile
import traceback
from functools import partial
from pathlib import Path

import tomlkit

from tests.e2e.product import Product
from tests.labs import LABS
from tests.opencode.lab import ASKS_BEFORE_TOUCH
from tests.replays import (  # noqa: F401  they fill SCENES
    REPLAYS,
    absence_scenes,
    answer_scenes,
    brake_scenes,
    check_scenes,
    cost_scenes,
    handoff_scenes,
    host_scenes,
    note_scenes,
    recovery_scenes,
    simulated_scenes,
    start_scenes,
)
from tests.replays.simulated_stage import SIMULATED, perform
from tests.replays.stage import SCENES, Stage

_LABS = LABS | {
    "opencode": partial(LABS["opencode"], config=ASKS_BEFORE_TOUCH),
    "codex": partial(LABS["codex"], stream_retries=2),  # or it would never wait by itself
    host_scenes.WITHOUT_HOOKS: partial(LABS["codex"], start=False),
}


def path_of(name):
    return (REPLAYS / SIMULATED if SCENES[name][0] == SIMULATED else REPLAYS) / f"{name}.jsonl"


def save(name, recording, root):
    path_of(name).write_text(recording.replace(root.as_posix(), "/lab"), encoding="utf-8", newline="\n")


def record_simulated(name):
    _, play, config = SCENES[name]
    with tempfile.TemporaryDirectory() as directory:
        save(name, perform(play, config, Path(directory)), Path(directory))


def record(product, name):
    _, play, config = SCENES[name]
    product.configure(tomlkit.dumps(config))
    product.model.reset()
    stage = Stage(product)
    try:
        play(stage)
    except Exception as error:
        error.add_note(product.cli("replay", stage.first or "", "--chain", check=False).stdout + product.output)
        raise
    save(name, product.cli("export", stage.first).stdout, product.lab.root)


def main(parts):
    left = [name for name in SCENES if not parts or any(part in name for part in parts)]
    left.sort(key=lambda name: SCENES[name][0])
    if not left:
        sys.exit(f"No scene has that in its name. The scenes: {', '.join(SCENES)}")
    failed = []
    while left:
        lab = SCENES[left[0]][0]
        if lab == SIMULATED:
            print(left[0], flush=True)
            record_simulated(left.pop(0))
            continue
        with Product(lab=_LABS[lab]()) as product:
            while left and SCENES[left[0]][0] == lab:
                name = left.pop(0)
                print(name, flush=True)
                try:
                    record(product, name)
                except Exception:
                    traceback.print_exc()
                    failed.append(name)
                    break  # it may have left a session running, so the next scene gets a fresh host
    if failed:
        sys.exit(f"Not recorded: {', '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:])
