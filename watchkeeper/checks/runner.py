"""Has the host run the person's command, between two looks at the directory. Nothing of the project runs here."""

from collections.abc import Callable
from functools import partial
from hashlib import blake2s
from pathlib import Path

import anyio.to_thread
import click
from msgspec.structs import replace

from actors.clock import now_ms
from actors.host import Host
from machines.check import Run
from machines.effects import RunCheck, RunCommand
from machines.events.inputs import Checked
from machines.state import State
from watchkeeper.briefs.writer import Aside
from watchkeeper.checks.tree import read_tree
from watchkeeper.privacy.secrets import SecretStore
from watchkeeper.timeless import without_times

_KEPT_LINES = 100
_KEPT_CHARACTERS = 6000
_TEST_FILES_NAMED = 20
_DIGEST_BYTES = 2  # too few bits to stand for any text


class Runner:
    def __init__(
        self, store: SecretStore, now: Callable[[], int] = now_ms, aside: Aside = anyio.to_thread.run_sync
    ) -> None:
        """`aside` runs what blocks, so that other sessions need not wait for it."""
        self._store, self._now, self._aside = store, now, aside

    async def run(self, state: State, effect: RunCheck, host: Host) -> Checked:
        home, tests = self._store.directory.parent, state.chain.check.untracked_tests
        look = partial(read_tree, Path(state.directory), effect.since, home, tests)
        run, before = Run(), await self._aside(look)
        after = before
        if effect.command:
            command = self._store.of(state.root).reveal(effect.command)
            ran = await host.perform(
                state.session, RunCommand(id=effect.id, command=command, timeout_s=effect.timeout_s)
            )
            assert isinstance(ran, Checked)
            run = await self._aside(partial(self._summed_up, state.root, ran.run))
            after = before if run.passed and not state.chain.check.keep_going else await self._aside(look)
        run = replace(
            run,
            tree_before=before.digest,
            tree_after=after.digest,
            test_files=before.test_files[:_TEST_FILES_NAMED],
            more_test_files=len(before.test_files[_TEST_FILES_NAMED:]),
        )
        return Checked(at=self._now(), effect=effect.id, run=run)

    def _summed_up(self, root: str, run: Run) -> Run:
        """Masked before it is cut, since half a secret would not be known."""
        lines = self._store.of(root).mask(click.unstyle(run.output)).rstrip().splitlines()
        end = "\n".join(lines[-_KEPT_LINES:])
        gist = b"" if run.passed else without_times(end)[-_KEPT_CHARACTERS:].encode(errors="replace")
        failure = int.from_bytes(blake2s(gist, digest_size=_DIGEST_BYTES).digest(), "big")
        return replace(run, output=end[-_KEPT_CHARACTERS:], failure=failure)
