"""What the watcher is told of the past of a session that it has never heard of."""

from msgspec.structs import replace

from machines.events.inputs import Observation, PersonSpoke, PersonStopped, SessionSeen, TurnStarted


def introduction(seen: SessionSeen, past: list[Observation], since: int | None) -> list[Observation]:
    """`seen`, and the last turn if it began after `since`. A stop that came after it still stands, however old."""
    told = [each for each in past if not isinstance(each, SessionSeen)]
    start = next((at for at in reversed(range(len(told))) if isinstance(told[at], TurnStarted)), None)
    if start is None:  # a crash can come between the first message and its turn
        start = next((at for at, each in enumerate(told) if isinstance(each, PersonSpoke)), None)
    if start is not None and since is not None and told[start].at > since:
        news = told[start:]
    else:
        news = [each for each in told[-1:] if isinstance(each, PersonStopped)]
    return [replace(seen, at=news[0].at, late=True, answer=""), *news] if news else [seen]
