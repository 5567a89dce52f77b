"""Writes a brief: reads the chain's histories, asks the model for its part, and saves the transcript."""

import errno
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Protocol, TypeVar

import anyio.to_thread
from msgspec.structs import replace

from actors.clock import now_ms
from actors.host import HostError, HostUnavailable
from eventstore.errors import StorageError
from eventstore.files import replace_file
from machines.effects import WriteBrief
from machines.events.inputs import BriefFailed, BriefWritten
from machines.failures.classes import Failure
from machines.state import State
from machines.vocabulary import Capacity
from watchkeeper.briefs.assembly.budget import Budget, budget_for
from watchkeeper.briefs.assembly.summary import REPLY_TOKENS, flaw_in, instruction, summary_in
from watchkeeper.briefs.draft import Draft, preview_order, workspace_of
from watchkeeper.briefs.edits import written_into
from watchkeeper.briefs.history import History, PersonSaid, Takeover
from watchkeeper.briefs.masker import Masker
from watchkeeper.briefs.source import UNFINISHED, ModelCallFailed, Source
from watchkeeper.home import Home
from watchkeeper.privacy.secrets import SecretStore

T = TypeVar("T")

_SAVE_AGAIN_S = 1
_PREVIEWS_KEPT = 16
_PASSING_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EMFILE, errno.ENFILE)


class Aside(Protocol):
    async def __call__(self, work: Callable[[], T], /) -> T: ...


class Writer:
    _saving = threading.Lock()  # the hosts' writers share one directory

    def __init__(
        self, host: Source, store: SecretStore, now: Callable[[], int] = now_ms, aside: Aside = anyio.to_thread.run_sync
    ) -> None:
        """`aside` runs what blocks, so that other sessions need not wait for it."""
        self._aside = aside
        self._host = host
        self._store = store
        self._now = now
        self._previews: deque[tuple[str, int, str]] = deque(maxlen=_PREVIEWS_KEPT)  # session, entries, text
        self._masker: Masker | None = None  # of the latest draft

    async def write(self, state: State, effect: WriteBrief) -> BriefWritten | BriefFailed:
        is_edited = effect.edited_as_of is not None
        shown = await self._shown(state, effect) if is_edited else ""
        draft, summary = await self._prepare(state, effect, shown)
        if isinstance(summary, Failure):
            return BriefFailed(at=self._now(), effect=effect.id, failure=summary)
        edit = written_into(shown, effect.edited_brief)
        # A disk fills and empties by itself, and the summary has been paid for, so only the saving is tried again.
        give_up_at = anyio.current_time() + state.policy.recovery.stall_after_s
        while True:
            try:
                text = await self._aside(lambda: self._save(state, effect, draft, None if is_edited else summary))
                break
            except StorageError as error:
                if anyio.current_time() > give_up_at:
                    raise HostError(str(error)) from error
                await anyio.sleep(_SAVE_AGAIN_S)
        return BriefWritten(
            at=self._now(),
            effect=effect.id,
            text=text,
            carried=draft.carried,
            author="person" if is_edited else "model" if summary else "ledger",
            direction="\n\n".join(filter(None, [effect.direction, edit])) if edit else "",
        )

    async def preview(self, state: State, direction: str = "", *, ask_model: bool = True) -> tuple[str, int]:
        """The brief as it would be now, and how many history entries it covers. Nothing is written."""
        draft, summary = await self._prepare(state, replace(preview_order(state, direction), ask_model=ask_model))
        text = draft.text(None if not ask_model else "" if isinstance(summary, Failure) else summary)
        self._previews.append((state.session, draft.entries, text))
        return text, draft.entries

    async def _shown(self, state: State, order: WriteBrief) -> str:
        """The brief that the person edited. A restart forgets that one, so it is made again."""
        shown = [text for *made_of, text in self._previews if made_of == [state.session, order.edited_as_of]]
        return "\n".join(shown) or (await self.preview(state, order.direction, ask_model=False))[0]

    async def _prepare(self, state: State, order: WriteBrief, shown: str = "") -> tuple[Draft, str | Failure]:
        """Masking a long history takes a while, so the draft is made while the model writes."""
        histories, budget = await self._histories(order.sessions), await self._budget(state)
        transcripts, drafts = self._store.directory, []

        def draft() -> None:
            workspace, known = workspace_of(histories, Home(transcripts.parent)), self._store.of(state.root).known
            drafts.append(
                Draft(
                    state,
                    order,
                    histories,
                    workspace,
                    budget=budget,
                    known=known,
                    transcripts=transcripts,
                    shown=shown,
                    earlier=self._masker,
                )
            )
            self._masker = drafts[0].masker

        summary: str | Failure | HostError | HostUnavailable
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._aside, draft)
            try:
                summary = await self._summary(state, order, histories[-1], budget)
            except ModelCallFailed as error:
                summary = error.failure
            except (HostError, HostUnavailable) as error:  # raised below, so that it does not come wrapped in a group
                summary = error
        if isinstance(summary, Exception):
            raise summary
        return drafts[0], summary

    async def _histories(self, sessions: Sequence[str]) -> list[History]:
        histories = [await self._host.history(sessions[-1])]
        for successor, session in pairwise(reversed(sessions)):
            with suppress(HostError):  # it was deleted; the brief says so
                histories.insert(0, await self._host.history(session, Takeover(successor, histories[0].briefed_at)))
        return histories

    async def _budget(self, state: State) -> Budget:
        model, capacity = state.meter.model, state.meter.capacity
        if not capacity.window:  # a session that has taken no step while we watched has not told us
            with suppress(HostError):
                facts = None if model else await self._host.facts(state.session)
                model = facts.model if facts else model
            capacity = (self._host.capacity_of(model) if model else None) or Capacity()
        return budget_for(state.policy.handoff, model, capacity, state.meter.fixed_tokens)

    async def _summary(self, state: State, order: WriteBrief, history: History, budget: Budget) -> str:
        # Until the model has answered once there is no request to extend, and nothing to sum up.
        if not order.ask_model or all(isinstance(entry, PersonSaid) for entry in history.entries):
            unread = None if history.brief else state.inbox.brief  # no history has its summary
            return summary_in(unread.text) if unread else ""
        asked = instruction(budget.summary_chars, order.direction, history.unread + order.unread)
        silence_s = state.policy.recovery.stall_after_s
        reply = (await self._host.ask_model(history.session, asked, REPLY_TOKENS, order.model, silence_s)).strip()
        if flaw := flaw_in(reply, budget.summary_chars):
            raise ModelCallFailed(Failure(code=UNFINISHED, message=flaw))
        return reply

    def _save(self, state: State, order: WriteBrief, draft: Draft, summary: str | None) -> str:
        """Returns the brief."""
        secrets, path = self._store.of(state.root), Path(draft.carried.transcript)
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            secrets.keep(draft.secrets)
            with self._saving:
                draft.keep_deletions()
                draft.place()
                path = Path(draft.carried.transcript)
                replace_file(path, draft.transcript(secrets.reveal).encode(errors="replace"))
            path, text = path.with_suffix(f".brief-{len(order.sessions)}.md"), draft.text(summary)
            replace_file(path, text.encode(errors="replace"))
            return text
        except OSError as error:
            problem = StorageError if error.errno in _PASSING_ERRORS else HostError
            raise problem(f"Cannot write the transcript {path}: {error.strerror}") from error
