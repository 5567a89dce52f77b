"""What the watcher is told of the past of a session that it has never heard of."""

from itertools import takewhile

from msgspec.structs import replace

from machines.events.inputs import Observation, PersonSpoke, PersonStopped, SessionSeen, TurnStarted


def introduction(
    seen: SessionSeen, past: list[Observation], since: int | None, *, left_undone: object = False
) -> list[Observation]:
    """`seen`, and the turns that began after `since`. A stop that came after the last still stands, however old.

    Work that was `left_undone` while nobody listened is news, whatever the clock said.
    """
    told = [each for each in past if not isinstance(each, SessionSeen)]
    starts = [at for at, each in enumerate(told) if isinstance(each, TurnStarted)]
    # A crash can come between the first message and its turn.
    starts = starts or [at for at, each in enumerate(told) if isinstance(each, PersonSpoke)][:1]
    start = starts[-1] if starts and left_undone and since else None
    for at in takewhile(lambda at: since is not None and told[at].at > since, reversed(starts)):
        start = at
    news = [each for each in told[-1:] if isinstance(each, PersonStopped)] if start is None else told[start:]
    return [replace(seen, at=news[0].at, late=True, answer=""), *news] if news else [seen]
