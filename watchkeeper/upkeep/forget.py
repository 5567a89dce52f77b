"""The only deletion: forgetting whole finished chains."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from urllib.parse import quote
from weakref import WeakKeyDictionary

import anyio
from msgspec import Struct

from actors.clock import now_ms
from eventstore.forgetting import Steps
from eventstore.log import Log, StorageError
from eventstore.reader import Reader, SessionRow
from machines.events.inputs import NoteWritten
from watchkeeper.changes.baseline import left_in
from watchkeeper.errors import UserError
from watchkeeper.explain.status import status_of
from watchkeeper.home import Home

# A younger file may be on its way into a note or a chain.
_STRAY_AFTER_MS = 3_600_000
_BETWEEN_STEPS_S = 0.002
_one_at_a_time: WeakKeyDictionary[Log, anyio.Lock] = WeakKeyDictionary()


class Forgotten(Struct, frozen=True):
    forgotten: list[str]
    kept: dict[str, str]  # chains that are old enough, by their live end, with what each needs of the person


async def forget(
    log: Log,
    home: Home,
    sessions: Collection[str] = (),
    older_than_ms: int | None = None,
    *,
    in_step: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> Forgotten:
    """Delete the chains of these session ids, and the finished ones that have been quiet for that long: all or none.

    A supervisor works on meanwhile. `in_step` keeps its actors and the log in agreement around a block.
    """
    forgetting = log.forgetting
    async with _one_at_a_time.setdefault(log, anyio.Lock()):
        cutoff = None if older_than_ms is None else now_ms() - older_than_ms
        with in_step():
            choice = _choose(log.reader, sessions, cutoff)
        if gone := set(choice.forgotten):
            try:
                await _take(forgetting.wipe())
                await _take(forgetting.prepare(gone))
                with in_step():
                    if set(_choose(log.reader, sessions, cutoff).forgotten) != gone:
                        raise UserError("One of the chains was taken up again meanwhile.")
                    forgetting.commit(log.reader.last_id(), gone | _attachments(log.reader, gone))
            except (StorageError, UserError) as error:
                with suppress(StorageError):
                    await _take(forgetting.wipe())
                raise type(error)(f"{error} Nothing was deleted.") from error
        try:
            _delete_files(log.reader, home, forgetting.leftovers(), older_than_ms)
            forgetting.leftovers_gone()
            await _take(forgetting.wipe())
        except StorageError as error:
            raise StorageError(
                f"{error} What was forgotten is out of the log, but some of its text is still on the disk. "
                "The next `watchkeeper forget` wipes it, even one that finds nothing, such as --older-than 9999d."
            ) from error
        return choice


async def _take(steps: Steps) -> None:
    for _ in steps:
        await anyio.sleep(_BETWEEN_STEPS_S)


def _choose(reader: Reader, sessions: Collection[str], cutoff: int | None) -> Forgotten:
    chains: defaultdict[str, list[SessionRow]] = defaultdict(list)
    for row in reversed(reader.sessions()):
        chains[row.root].append(row)
    choice = Forgotten([], {})
    for _, links in sorted(chains.items()):
        busy = next((row for row in links if not row.settled), None)
        if any(row.session in sessions for row in links):
            if busy:
                raise UserError(
                    f"{busy.session} is not finished (it is {busy.phase}), so its chain cannot be forgotten. "
                    "Let it finish or stop it, with the supervisor running."
                )
        elif busy or cutoff is None or any(row.updated_at >= cutoff for row in links):
            continue
        elif needs := _needs(reader, links):
            choice.kept.update(needs)
            continue
        choice.forgotten.extend(row.session for row in links)
    return choice


def _needs(reader: Reader, links: list[SessionRow]) -> dict[str, str]:
    states = (reader.state(row.session) for row in links if row.phase != "handed-off")
    statuses = (status_of(state, now_ms()) for state in states if state)
    return {each.session: need.in_terminal or need.text for each in statuses if (need := each.needs_person)}


def _attachments(reader: Reader, sessions: set[str] | None = None) -> set[str]:
    notes = (each.event for each in reader.records(kinds=[NoteWritten]) if sessions is None or each.session in sessions)
    return {file.digest for note in notes if isinstance(note, NoteWritten) for file in note.attachments}


def _delete_files(reader: Reader, home: Home, leftovers: set[str], older_than_ms: int | None) -> None:
    try:
        for path in list(_unwanted_files(reader, home, leftovers, older_than_ms)):
            path.unlink(missing_ok=True)
        for baseline in left_in(home):  # that a run did not live to measure
            if baseline.root in leftovers:
                baseline.discard(home)
    except OSError as error:
        raise StorageError(f"Cannot delete {error.filename}: {error.strerror}.") from error


def _unwanted_files(reader: Reader, home: Home, leftovers: set[str], older_than_ms: int | None) -> Iterator[Path]:
    """Of the files that nothing in the log has, the old ones and those of the sessions and digests in `leftovers`."""

    def is_old(path: Path) -> bool:
        with suppress(FileNotFoundError):  # a draft that was finished meanwhile
            age_ms = now_ms() - path.stat().st_mtime * 1000
            return older_than_ms is not None and age_ms > max(older_than_ms, _STRAY_AFTER_MS)
        return False

    in_use = _attachments(reader)
    for path in home.attachments.glob("*"):
        if path.name not in in_use and (path.name in leftovers or is_old(path)):
            yield path

    sessions = {row.session for row in reader.sessions()}
    for name in (quote(gone, safe="") for gone in leftovers - sessions):
        yield from (folder / name for folder in (home.spending, home.unwatched, home.journals))
        yield from home.journals.glob(f"{name}.*")
    stems = {quote(session, safe=""): session for session in sessions | leftovers}
    for path in home.transcripts.glob("*"):
        is_draft, owner = path.name.startswith("."), _owner(path.name.removeprefix("."), stems)
        # Older plugins left these lists of changed files, even for sessions that the log never knew.
        is_stray = is_draft or (owner is None and path.suffix == ".changes")
        if (owner and owner not in sessions) or (is_stray and is_old(path)):
            yield path


def _owner(name: str, stems: dict[str, str]) -> str | None:
    """The longest id that the name starts with, since one id may be the start of another."""
    return next((stems[name[:end]] for end in range(len(name), 0, -1) if name[:end] in stems), None)
