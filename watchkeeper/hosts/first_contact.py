"""What the watcher is told of the past of a session that it has never heard of."""

from msgspec.structs import replace

from machines.events import inputs as i


def introduction(
    seen: i.SessionSeen, past: list[i.Observation], since: int | None, *, left_undone: object = False
) -> list[i.Observation]:
    """`seen`, and the turns that went on after `since`. A stop that came after the last still stands, however old.

    Work that was `left_undone` while nobody listened is news, whatever the clock said.
    """
    told = [each for each in past if not isinstance(each, i.SessionSeen)]
    starts = [at for at, each in enumerate(told) if isinstance(each, i.TurnStarted)]
    # A crash can come between the first message and its turn.
    starts = starts or [at for at, each in enumerate(told) if isinstance(each, i.PersonSpoke)][:1]
    start = starts[-1] if starts and left_undone and since else None
    for at, end in reversed([*zip(starts, [*starts[1:], None], strict=False)]):
        if since is None or max(each.at for each in (told[at], *filter(_is_from_model, told[at:end]))) <= since:
            break
        start = at
    news = [each for each in told[-1:] if isinstance(each, i.PersonStopped)] if start is None else told[start:]
    return [replace(seen, at=news[0].at, late=True, answer=""), *news] if news else [seen]


def _is_from_model(seen: i.Observation) -> bool:
    """The end of a turn that a crash cut may be dated when it was found."""
    return isinstance(seen, i.StepFinished) or (isinstance(seen, i.TurnFailed) and seen.failure.code != "INTERRUPTED")
