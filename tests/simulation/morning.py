"""What is known after a night. The simulated DSH's own logs say what happened, and ours what we made of it."""

from collections import Counter
from typing import NamedTuple

from machines.events import inputs as i
from machines.state import State
from tests.simulation.delivery import is_stop

NEVER = -1


class Entry(NamedTuple):
    """An input that was committed."""

    tick: float  # its transaction's, and a fraction for its place in that
    session: str
    cause: i.Input
    decisions: list
    state: State

    def decided(self, kind):
        return [decision for decision in self.decisions if isinstance(decision, kind)]


def asks_for_work(cause):
    return isinstance(cause, i.ResumeAsked | i.TaskGiven | i.HandoffAsked) or getattr(cause, "start", False)


class Morning:
    def __init__(self, night):
        self.night, self.rig = night, night.rig
        self.sessions = self.rig.dsh.sessions
        self.records = list(self.rig.reader.records())
        self.states = {name: state for name in self.sessions if (state := self.rig.reader.state(name))}
        self.read = [(name, each) for name, session in self.sessions.items() for each in session.all("user/message")]
        self.read_ids = Counter(message["id"] for _, message in self.read)
        self.entries = [
            Entry(tick + place / len(commits), commit.state.session, *commit)
            for _, tick, commits in self.rig.committed
            for place, commit in enumerate(commits)
        ]

    def logged(self, kind, session=None):
        return [r for r in self.records if isinstance(r.event, kind) and session in (None, r.session)]

    def root(self, session):
        while session in self.rig.plugin.successors:
            session = self.rig.plugin.successors[session]
        return session

    def notes(self):
        return {row.id: row for name in self.states for row in self.rig.reader.notes(name)}

    def events(self, session, before=float("inf")):
        """With those that a crash took after it had happened."""
        lost = (event for name, event in self.rig.dsh.lost if name == session)
        happened = sorted((*self.sessions[session].events, *lost), key=lambda event: event["tick"])
        return [event for event in happened if event["tick"] < before]

    def kept(self, session, before=float("inf")):
        """Those that anyone could still know of."""
        return [event for event in self.sessions[session].events if event["tick"] < before]

    def could_know(self, session, event):
        """A crash may take a turn's end both from DSH's log and from the wire. Its own has the same seq and time."""
        causes = (each.cause for each in self.entries if each.session == session)
        heard = (each.at for each in causes if isinstance(each, i.TurnFailed) and each.failure.code != "INTERRUPTED")
        return event in self.sessions[session].events or event["time"] in heard

    def last_wish(self, session, before=float("inf")):
        """When the person last asked this chain for work: in DSH, or with a command that we stored."""
        root = self.root(session)
        acts = ((act.tick, act.session) for act in self.night.acts if act.kind in ("say", "goal"))
        commands = ((each.tick, each.session) for each in self.entries if asks_for_work(each.cause))
        return max((t for t, name in (*acts, *commands) if t < before and self.root(name) == root), default=NEVER)

    def last_stop(self, session, before=float("inf")):
        return max((event["tick"] for event in self.kept(session, before) if is_stop(event)), default=NEVER)

    def last_answer(self, session, before=float("inf")):
        answers = (event["tick"] for event in self.events(session, before) if event["type"] == "assistant/message")
        return max(answers, default=NEVER)
