import os
import platform
import sqlite3
import time
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import click

# Each is a function of the same name in this module. Imported late, so that a part carries no other's libraries.
PARTS = {
    "appends": "appends",
    "latency": "appends",
    "replays": "replays",
    "idle": "idle",
    "turns": "turns",
    "handoffs": "handoffs",
    "briefs": "briefs",
    "brake": "brake",
    "checks": "checks",
    "controls": "controls",
    "scale": "scale",
    "growth": "growth",
}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--log", "logs", multiple=True, type=Path, help="For `briefs` and `brake`: a DSH log or a directory.")
def main(parts, logs):
    """Measure these parts, or all of them."""
    libraries = ", ".join(f"{name} {version(name)}" for name in ("eventsourcing", "dbos", "msgspec", "anyio"))
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}, {libraries}")
    print(f"Load {os.getloadavg()[0]:.1f}. Figures are medians; ratios also show the lowest and the highest round.")
    for part in parts or PARTS:
        began = time.monotonic()
        getattr(import_module(f"benchmarks.{PARTS[part]}"), part)(*([logs] if part in ("briefs", "brake") else []))
        print(f"\n({part}: {time.monotonic() - began:.0f} s, load {os.getloadavg()[0]:.1f})", flush=True)


main()
