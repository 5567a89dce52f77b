"""`brief`: what a successor would be told. The supervisor or we may write it, and each way imports its own part."""

import os
from contextlib import suppress
from pathlib import Path

import click

from watchkeeper.cli.output import json_option, open_reader, print_result, supervisor_runs
from watchkeeper.cli.sources import complete_target, names_a_file
from watchkeeper.home import Home
from watchkeeper.hosts import FIRST_HOST


@click.command()
@click.argument("target", metavar="SESSION|LOG", shell_complete=complete_target)
@json_option
def brief(target: str, as_json: bool) -> None:
    """Print what a successor would be told, without the model's summary.

    It calls no model and changes nothing. LOG is one of DSH's session logs, its directory or its export, and needs no
    supervisor.

    \b
    Examples:
      watchkeeper brief 3f2a
      watchkeeper brief session.v4.jsonl.zstd
    """
    is_log = names_a_file(target) or target.endswith((".zstd", ".zip")) or (os.sep in target and Path(target).exists())
    text = _of_log(Path(target)) if is_log else _of_session(target)
    print_result({"brief": text}, as_json, text, keep_lines=True)


def _of_log(path: Path) -> str:
    from watchkeeper.cli.offline_brief import of_log

    return of_log(path, Home.locate())


def _of_session(name: str) -> str:
    reader = open_reader()
    state = reader.state(reader.resolve(name))
    assert state
    if supervisor_runs() and not state.imported:
        from watchkeeper.cli import api

        if api.is_connected(state.host or FIRST_HOST):
            with suppress(api.HostAway):
                return str(api.call("GET", f"{api.session_path(state.session)}/brief")["brief"])
    from watchkeeper.cli.offline_brief import of_session

    return of_session(state, Home.locate())
