"""Decides every recording's inputs again with today's code and saves the result: `python -m tests.replays.renew`.

No DSH runs, so this also renews recordings that no scene makes. The inputs stay those of the old run.
"""

import re
from collections import defaultdict
from itertools import count

from msgspec.structs import replace

from eventstore.reader import Record
from eventstore.recording import Recording, read_recording
from eventstore.replay.check import check
from eventstore.replay.steps import steps_in
from eventstore.replay.what_if import deeds
from machines.events.codec import decode_event, encode_event
from machines.events.inputs import Inherited, PolicyAdopted
from machines.session.decide import DECIDER_VERSION, take_step
from machines.state import State
from tests.replays import REPLAYS
from watchkeeper.explain.activity import sentence
from watchkeeper.privacy.export import Export

_DRAWN_ID = re.compile(r"wk-[0-9a-f]{16}|session-[0-9a-f-]{36}")


def renewed(recording):
    """The new recording, and the first input at which something else is done, if there is one."""
    states, inheritances, new_ids, records, numbers, parted = {}, {}, {}, [], count(next(recording.records()).id), None
    for old in steps_in(recording.records()):
        session = new_ids.get(old.records[0].session, old.records[0].session)
        cause = decode_event(_DRAWN_ID.sub(lambda found: new_ids.get(found[0], found[0]), _json(old.cause)))
        if isinstance(cause, PolicyAdopted):
            cause = replace(cause, decider=DECIDER_VERSION)
        elif isinstance(cause, Inherited):
            cause = inheritances.get(session, cause)
        step = take_step(states.get(session) or State(session=session), cause)
        states[session] = step.state
        if step.inheritance:
            inheritances[step.state.successor] = step.inheritance
        # Ids are drawn from the count of decisions, and later inputs name them.
        _pair_ids(
            old.decisions + _inheritance(recording, old), [*step.decisions, *filter(None, [step.inheritance])], new_ids
        )
        if parted is None and deeds(old.decisions) != deeds(step.decisions):
            parted = old
        first = next(numbers)
        records.append(Record(first, session, cause.at, None, cause))
        records += [Record(next(numbers), session, cause.at, first, decision) for decision in step.decisions]
    return Recording(records, redacted=recording.redacted), parted


def _json(event):
    return encode_event(event).decode()


def _inheritance(recording, step):
    following = next(recording.records(after=step.records[-1].id), None)
    return [following.event] if following and isinstance(following.event, Inherited) else []


def _pair_ids(old_events, new_events, new_ids):
    by_kind = defaultdict(list)
    for event in new_events:
        by_kind[type(event)].append(event)
    for old in old_events:
        if by_kind[type(old)]:
            new = by_kind[type(old)].pop(0)
            for was, now in zip(_DRAWN_ID.findall(_json(old)), _DRAWN_ID.findall(_json(new)), strict=False):
                new_ids.setdefault(was, now)


def main():
    for path in sorted(REPLAYS.rglob("*.jsonl")):
        recording = read_recording(path)
        if all(check(recording, session).result == "same" for session in recording.sessions):
            continue
        new, parted = renewed(recording)
        path.write_bytes(b"".join(Export(new, new.sessions[0]).parts()))
        print(f"Renewed {path.name}")
        if parted:
            print(f"  Something else is done at input {parted.id}: {sentence(parted.cause)}")
            print("  The later inputs answer the old behaviour; `make recordings` plays the scene again.")


if __name__ == "__main__":
    main()
