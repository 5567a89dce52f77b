"""Writes a brief from a host's files, with no supervisor."""

import os
from collections.abc import Sequence
from pathlib import Path

import click
from msgspec.structs import replace

from eventstore.ids import IMPORTED
from machines.chain import Chain
from machines.state import NO_POLICY, Meter, State
from watchkeeper.briefs.assembly.brief import predecessor_in
from watchkeeper.briefs.assembly.budget import budget_for
from watchkeeper.briefs.draft import Draft, preview_order, workspace_of
from watchkeeper.config import load_config
from watchkeeper.errors import UserError
from watchkeeper.home import Home
from watchkeeper.hosts import FIRST_HOST, HOSTS, setup_of, written
from watchkeeper.hosts.setup import Past
from watchkeeper.privacy.known_secrets import known_in


def of_session(state: State, home: Home) -> str:
    host = state.host or FIRST_HOST
    sessions = [session.removesuffix(IMPORTED) for session in state.sessions]
    if not (pasts := setup_of(host).pasts_of(home, sessions)):
        raise UserError(f"{written(host)} is not connected, and only it can read the history of {state.session}.")
    if state.imported:
        return _of_pasts(pasts, home)
    return _text(state, pasts, home, home.transcripts)


def of_log(path: Path, home: Home) -> str:
    for host in HOSTS:
        if pasts := setup_of(host).pasts_in(path):
            return _of_pasts(pasts, home)
    raise UserError(f"{path} is no session log.")


def _of_pasts(pasts: Sequence[Past], home: Home) -> str:
    *earlier, last = (past.history.session for past in pasts)
    lost = filter(None, [predecessor_in(pasts[0].history.brief)])
    state = State(
        session=last,
        chain=Chain(earlier=(*lost, *earlier)),
        in_force=replace(NO_POLICY, policy=load_config(home.config, os.environ).policy),
        meter=Meter(model=pasts[-1].model, capacity=pasts[-1].capacity),
    )
    return _text(state, pasts, home, None)


def _text(state: State, pasts: Sequence[Past], home: Home, transcripts: Path | None) -> str:
    if cut := pasts[-1].cut:
        click.echo(f"The log is read as far as it goes: {cut}.", err=True)
    histories = [past.history for past in pasts]
    capacity = state.meter.capacity if state.meter.capacity.window else pasts[-1].capacity
    return Draft(
        state,
        preview_order(state),
        histories,
        workspace_of(histories, home),
        budget=budget_for(state.policy.handoff, state.meter.model, capacity, state.meter.fixed_tokens),
        known=known_in(home, state.root),
        transcripts=transcripts,
    ).text()
