"""From a chain's histories to the text of a brief. It reads the workspace, blocks, and writes nothing."""

from collections.abc import Callable, Sequence
from hashlib import sha256
from pathlib import Path

from msgspec.structs import replace

from machines.effects import WriteBrief
from machines.state import State
from watchkeeper.briefs.assembly.brief import assemble
from watchkeeper.briefs.assembly.budget import Budget
from watchkeeper.briefs.assembly.chronicle import Chronicle, chronicle_of
from watchkeeper.briefs.assembly.summary import section
from watchkeeper.briefs.assembly.transcript import transcript
from watchkeeper.briefs.changes import Workspace
from watchkeeper.briefs.edits import deleted_from, without
from watchkeeper.briefs.history import History, PersonSaid, ToolRan
from watchkeeper.briefs.masker import Masker
from watchkeeper.briefs.saved import Saved
from watchkeeper.briefs.workspace import is_here, read_workspace
from watchkeeper.home import Home
from watchkeeper.privacy.masking import Known, replace_secrets
from watchkeeper.privacy.texts import rewritten

_UNWRITTEN = "(a file that a handoff writes)"


class Draft:
    """All text is masked here, once. A secret in the person's words becomes a placeholder, named in `secrets`.

    Its name comes from its place, so a brief that was only previewed has the same ones as the handoff after it.
    """

    def __init__(
        self,
        state: State,
        order: WriteBrief,
        histories: Sequence[History],
        workspace: Workspace | None,
        *,
        budget: Budget,
        known: Sequence[Known],
        transcripts: Path | None,
        shown: str = "",
        earlier: Masker | None = None,
    ) -> None:
        """With no directory of `transcripts`, the brief says that it would name a file.

        `shown` is the brief that the person made the order's edited one from, and `earlier` another draft's `masker`.
        """
        self.secrets: dict[str, str] = {}
        histories = [self._withheld(history, known) for history in histories]
        self.masker = Masker((*known, Known(self.secrets.values())), earlier)
        self._saved = transcripts and Saved(
            transcripts,
            order.sessions[0],
            session=order.sessions[-1],
            brief=histories[-1].brief,
            reopened=state.successor is not None,
        )
        directions = dict(zip(state.chain.earlier, state.chain.directions, strict=False))
        self._chronicle = rewritten(chronicle_of(histories, directions), self.masker)
        told = self._without_earlier_deletions(order.sessions)
        self._told, self._deleted = deleted_from(told, order.edited_as_of or 0, shown, order.edited_brief)
        self._workspace = rewritten(workspace, self.masker)
        self._order, self._budget = order, budget
        self.entries = len(self._chronicle.entries)
        self._places: tuple[str, str] | None = None
        self.place()

    def place(self) -> None:
        """Choose the transcript that the brief names. Another branch of the chain may have taken it since."""
        places = _UNWRITTEN, _UNWRITTEN
        if self._saved:
            held = self._chronicle.starts
            path, older = self._saved.transcript_for(held, set(self._order.sessions).difference(held))
            places = str(path), " and ".join(map(str, older))
        if places != self._places:
            self._places = places
            self._before, self._after, self.carried = assemble(
                self._told, self._workspace, self._order, budget=self._budget, transcript=places[0], gone=places[1]
            )

    def text(self, summary: str | None = None) -> str:
        """An empty summary is one that the model failed to write. With None the brief does not mention one."""
        middle = "" if summary is None else section(self.masker(summary), self._budget.summary_chars)
        return self._before + middle + self._after

    def transcript(self, reveal: Callable[[str], str]) -> str:
        return transcript(self._chronicle, self._workspace, reveal)

    def keep_deletions(self) -> None:
        if self._saved:
            self._saved.keep_deleted(self._deleted)

    def _without_earlier_deletions(self, sessions: Sequence[str]) -> Chronicle:
        chronicle, deleted = self._chronicle, self._saved.deleted() if self._saved else {}
        for place, session in enumerate(sessions[:-1], 1):
            end = min(start for later, start in chronicle.starts.items() if later in sessions[place:])
            chronicle = without(chronicle, end, deleted.get(session, ()))
        return chronicle

    def _withheld(self, history: History, known: Sequence[Known]) -> History:
        """What the person wrote or named must reach the successor as it is."""

        def withheld(text: str, place: str) -> str:
            at = -1

            def placeholder(secret: str) -> str:
                nonlocal at
                at = text.find(secret, at + 1)
                name = sha256(f"{place} {at} {len(secret)}".encode()).hexdigest()[:12]
                self.secrets[name] = secret
                return f"[masked:{name}]"

            return replace_secrets(text, placeholder, *known)

        def said(entry: PersonSaid) -> PersonSaid:
            files = tuple(withheld(name, f"{entry.id}/{n}") for n, name in enumerate(entry.attachments))
            return replace(entry, text=withheld(entry.text, entry.id), attachments=files)

        entries = tuple(said(entry) if isinstance(entry, PersonSaid) else entry for entry in history.entries)
        return replace(history, entries=entries, directory=withheld(history.directory, history.session))


def workspace_of(histories: Sequence[History], home: Home) -> Workspace | None:
    """As it is now, against the chain's start. None if the directory is not on this machine."""
    entries = [entry for history in histories for entry in history.entries]
    last = histories[-1]
    project, directory = Path(last.project or last.directory), Path(last.directory)
    top = project if directory.is_relative_to(project) else directory
    if not entries or not is_here(top):
        return None
    tools = (entry for entry in entries if isinstance(entry, ToolRan))
    seen = {Path(path) for tool in tools for path in (*tool.read, *tool.created, *tool.changed)}
    return read_workspace(top, entries[0].at, home, seen)


def preview_order(state: State, direction: str = "") -> WriteBrief:
    """The history alone says whether the work is unfinished."""
    return WriteBrief(id="preview", sessions=state.sessions, ask_model=True, unfinished=True, direction=direction)
