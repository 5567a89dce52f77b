"""The promises, checked after a night against what the simulated DSH itself recorded. Each yields its breaches."""

import re
from collections import Counter, defaultdict
from itertools import takewhile

from eventstore.replay.check import check
from machines.events import decisions as d
from machines.events import inputs as i
from machines.turn import Holding, Starting
from tests.simulation.delivery import is_stop
from tests.simulation.morning import NEVER, Morning, asks_for_work
from tests.simulation.operations import is_used
from tests.simulation.session import is_from_person, text_of
from watchkeeper.explain.outcomes import outcome_of


def nothing_acknowledged_is_lost(morning):
    events, notes = [_as_asked(record.event) for record in morning.records], morning.notes()
    for command in morning.night.acknowledged:
        if command not in events:
            yield f"{command} is not in the log"
        if isinstance(command, i.NoteWritten) and command.note not in notes:
            yield f"{command.note} is not listed"
    for record in morning.logged(d.StartRequested):
        if record.event.task and not _is_accounted_for(morning, record.event.task):
            yield f"the task of {record.session} was never read"


def _as_asked(event):
    """Without what the actor adds to it."""
    return i.ResumeAsked(at=event.at) if isinstance(event, i.ResumeAsked) else event


def _is_accounted_for(morning, message):
    """Read, deleted by the person, or kept for the next turn of a session that waits for them."""
    deleted = any(act.kind == "delete" and act.detail == message for act in morning.night.acts)
    keepers = (name for name, state in morning.states.items() for each in state.inbox.ours if each.id == message)
    return message in morning.read_ids or deleted or any(_may_wait(morning, name) for name in keepers)


def _may_wait(morning, name):
    return morning.states[name].phase == "stopped" or _person_had_the_last_word(morning, name)


def no_message_is_left_waiting(morning):
    """Only a session that is stopped, by the person or with a report, keeps one for its next turn.

    One that the model had read is back in the inbox if a crash took that from the history, and is owed no turn.
    """
    answered = {event["data"]["id"] for _, event in morning.rig.dsh.lost if event["type"] == "user/message"}
    keepers = {each.source: name for name, state in morning.states.items() for each in state.chain.arrivals}
    for name, state in morning.states.items():
        for message in morning.sessions[name].waiting:
            if state.phase == "handed-off":
                if not _may_stay_behind(morning, message, keepers.get(name)):
                    yield f"{message['id']} is stuck in the handed-off {name}"
            elif message["id"] not in answered and _is_owed_a_turn(morning, name, message):
                yield f"{message['id']} waits in {name}, which is {state.phase}"


def _is_owed_a_turn(morning, name, message):
    """A relayed one is not, if either session was stopped after it was written."""
    if not is_from_person(message) or _may_wait(morning, name) or _came_back_after_the_work(morning, name, message):
        return False
    source = message["source"].get("movedFrom")
    written = (act.tick for act in morning.night.acts if (act.kind, act.detail) == ("say", text_of(message)))
    return not (source and max(map(morning.last_stop, (source, name))) > next(written))


def _came_back_after_the_work(morning, name, message):
    """DSH's crash dropped it, and the person went on without it. It is back since another crash took the answer."""
    arrivals = [event["tick"] for event in morning.kept(name) if message in event["data"].get("inserted", ())]
    lost = (event for where, event in morning.rig.dsh.lost if (where, event["type"]) == (name, "assistant/message"))
    return any(arrivals[0] < event["tick"] < arrivals[-1] for event in lost)


def _may_stay_behind(morning, message, keeper):
    """Until the next turn of the live end, which knows of it. The person's own only if that is reported as stopped."""
    if message["source"]["kind"] == "goal" or not keeper:
        return message["source"]["kind"] == "goal"
    return morning.states[keeper].phase == "stopped" or (not is_from_person(message) and _may_wait(morning, keeper))


def a_notes_status_is_true(morning):
    waiting = {message["id"] for session in morning.sessions.values() for message in session.waiting}
    for note in morning.notes().values():
        if (note.status == "read") != (note.id in morning.read_ids):
            yield f"{note.id} is {note.status}, and the model read it {morning.read_ids[note.id]} times"
        elif note.status in ("pending", "delivered"):
            yield f"{note.id} is still {note.status}"
        elif note.id in waiting:
            yield f"{note.id} is {note.status}, but waits in an inbox"


def a_deleted_note_is_not_read(morning):
    """Unless a crash of DSH took the deletion from its log, or the confirmation that is written with it."""
    for act in morning.night.acts:
        if act.kind == "delete" and act.detail in morning.notes() and act.detail in morning.read_ids:
            later = (event for event in morning.events(act.session) if event["tick"] > act.tick)
            confirmation = next(event for event in later if "wk-deleted" in str(event["data"].get("inserted")))
            if confirmation in morning.sessions[act.session].events:
                yield f"{act.detail} was read after the person deleted it in {act.session}"


def one_successor_per_handoff(morning):
    briefs = Counter(name for name, message in morning.read if message.get("purpose") == "brief")
    heirs = Counter(record.event.successor for record in morning.logged(d.HandedOff))

    def unused(name):
        archived = any((act.kind, act.session) == ("archive", name) for act in morning.night.acts)
        return not (heirs[name] or archived or is_used(morning.sessions[name]))

    for name, source in morning.rig.plugin.successors.items():
        # One that was made for a handoff that was called off is kept for the next, unless they use or archive it.
        spare = [other for other, each in morning.rig.plugin.successors.items() if each == source and unused(other)]
        if spare[1:] and name == spare[0]:
            yield f"{spare} were made from {source} and never used"
        if briefs[name] > heirs[name] or heirs[name] > 1:
            yield f"{name} succeeded {heirs[name]} times and read {briefs[name]} briefs"
    yield from (f"the successor {name} does not exist" for name in heirs if name not in morning.sessions)
    asked_by = {record.session: record.event.by for record in morning.logged(d.HandoffRequested)}
    for record in morning.logged(i.Inherited):
        # A rule may hand off one that failed before its first step. The next brief then has the unread summary.
        passed_on = morning.states[record.session].successor and asked_by.get(record.session) != "person"
        if record.event.message and not _is_accounted_for(morning, record.event.message) and not passed_on:
            yield f"the successor {record.session} never got its brief"


def a_brief_has_all_the_persons_words(morning):
    for *_, commits in morning.rig.committed:
        for cause, _, _ in commits:
            if isinstance(cause, i.Inherited) and cause.message:
                old = next(c.state for c in commits if c.state.session == cause.chain.earlier[-1] and c.decisions)
                events = morning.sessions[old.session].events
                for event in takewhile(lambda event, old=old: event["data"].get("turn", 0) <= old.turn.number, events):
                    said = event["type"] == "user/message" and is_from_person(event["data"]) and text_of(event["data"])
                    if said and not re.search(rf"{said}\b", cause.brief):
                        yield f"the brief from {old.session} lacks {said!r}"


def each_message_takes_effect_once(morning):
    yield from (f"{message} was read {times} times" for message, times in morning.read_ids.items() if times > 1)
    for name, session in morning.sessions.items():
        resumes = 0
        for event in session.events:
            resumes = 0 if event["type"] == "turn/start" else resumes + (event["data"].get("purpose") == "resume")
            if resumes > 1:
                yield f"one turn of {name} read two resumes"
                break


def notes_arrive_in_order(morning):
    written = {record.event.note: record.id for record in morning.logged(i.NoteWritten)}
    for name in morning.sessions:
        order = [message["id"] for where, message in morning.read if where == name and message["id"] in written]
        if order != sorted(order, key=written.get):
            yield f"{name} read its notes as {order}"


def _stop_stands(morning, session, tick, stopped_in=None):
    """A step that ran while we were away has ended it, as it would have without us."""
    answers = (morning.last_answer(each, tick) for each in (session, stopped_in or session))
    return morning.last_stop(stopped_in or session, tick) > max(morning.last_wish(session, tick), *answers)


def nothing_follows_a_stop(morning):
    for woken in morning.rig.plugin.wakenings:
        if any(_stop_stands(morning, woken.session, woken.tick, each) for each in (woken.session, woken.takes_over)):
            yield f"{_purposes(woken)} woke {woken.session} after the person stopped it"
    for each in _steps_let_through(morning):
        events = morning.events(each.session, each.tick)
        began = [e["tick"] for e in events if e["type"] == "turn/start" and e["data"]["turn"] == each.cause.turn][-1]
        ended = max(morning.last_wish(each.session, each.tick), morning.last_answer(each.session, each.tick))
        if morning.last_stop(each.session, began) > ended:
            yield f"turn {each.cause.turn} of {each.session} was let through after the person stopped it"


def _is_of_the_open_turn(entry):
    return entry.state.turn_open and entry.cause.turn == entry.state.turn.number


def _steps_let_through(morning):
    for each in morning.entries:
        is_current = isinstance(each.cause, i.StepAsked) and _is_of_the_open_turn(each)
        if is_current and not isinstance(each.state.turn, Holding):
            yield each


def _purposes(woken):
    return sorted({message.get("purpose", message["source"]["kind"]) for message in woken.messages})


def _last_turn(events):
    starts = [place for place, event in enumerate(events) if event["type"] == "turn/start"]
    return events[starts[-1] :] if starts else []


def _ending(turn):
    return next((event for event in turn if event["type"] == "turn/end"), None)


def _completed(turn):
    """DSH keeps the reason "max-tokens" even when a later step of the turn finished."""
    kind = (end := _ending(turn)) and end["data"]["reason"]["kind"]
    if kind != "max-tokens":
        return kind == "completed"
    last = [event["data"] for event in turn if event["type"] == "assistant/message"][-1]
    return last["stream"][0]["chunk"]["reason"]["kind"] == "stop"


def nothing_follows_a_finish(morning):
    """A task, a brief, or what was sent to an earlier session is new work. A resume or a note is not."""
    for woken in morning.rig.plugin.wakenings:
        turn = _last_turn(morning.kept(woken.session, woken.tick))
        is_unasked = turn and morning.last_wish(woken.session, woken.tick) < turn[0]["tick"]
        is_unasked = is_unasked and not _check_gave_cause(morning, woken, turn[0]["tick"])
        is_unasked = is_unasked and not _was_written_for_a_relay(morning, woken, turn[0]["tick"])
        is_unasked = is_unasked and not _lost_what_it_waited_for(morning, woken, turn[0]["tick"])
        if is_unasked and _completed(turn) and set(_purposes(woken)) <= {"resume", "note"}:
            yield f"{_purposes(woken)} woke {woken.session} after its turn had completed"


def _was_written_for_a_relay(morning, woken, since):
    """A note for the turn that a relayed message was to begin. That may turn out to have been read already."""
    entries = (each for each in morning.entries if each.session == woken.session and since < each.tick < woken.tick)
    notes = (each for each in entries if isinstance(each.cause, i.NoteWritten) and each.state.chain.arrivals)
    written = {each.cause.note for each in notes if isinstance(each.state.turn, Starting)}
    return all(message["id"] in written for message in woken.messages)


def _check_gave_cause(morning, woken, since):
    """It failed, or the person wrote a note while it ran, when the chain was not yet at its end."""
    entries = [each for each in morning.entries if each.session == woken.session and since < each.tick < woken.tick]
    failed = any(isinstance(each.cause, i.Checked) and each.cause.run.exit_code != 0 for each in entries)
    return failed or any(isinstance(each.cause, i.NoteWritten) and each.decided(d.CheckCalledOff) for each in entries)


def rounds_are_bounded(morning):
    """Between two of the person's deeds. `nothing_follows_a_stop` holds for rounds as for any other wake."""
    rounds = Counter()
    for each in morning.entries:
        name, cause = each.session, each.cause
        if isinstance(cause, i.Inherited):  # a reopened session and its successor count apart from then on
            rounds[name] = rounds[cause.chain.earlier[-1]]
        elif isinstance(cause, i.PersonSpoke | i.ResumeAsked | i.NoteWritten | i.CheckSet) or _is_theirs(cause):
            rounds[name] = 0
        if each.decided(d.RoundStarted):
            rounds[name] += 1
            if rounds[name] > each.state.policy.checks.rounds or each.state.paused:
                yield f"{name} was sent back for round {rounds[name]}"


def verified_work_has_passed(morning):
    for name, state in morning.states.items():
        passes = (each.tick for each in morning.entries if each.session == name and _is_a_pass(each.cause))
        if outcome_of(state) == "verified" and max(passes, default=NEVER) < morning.last_answer(name):
            yield f"{name} is verified, and has worked since its check passed"


def _is_a_pass(cause):
    return isinstance(cause, i.Checked) and cause.run.exit_code == 0


def _lost_what_it_waited_for(morning, woken, since):
    entries = (each for each in morning.entries if each.session == woken.session and since < each.tick < woken.tick)
    lost = {name for each in entries for news in each.decided(d.BackgroundLost) for name in news.jobs + news.subagents}
    return bool(lost) and lost <= morning.rig.dsh.killed


def stated_waits(morning):
    """Each turn that we started by ourselves on a model whose last word was to wait: how long, and how long we did."""
    for woken in morning.rig.plugin.wakenings:
        last = None
        for event in morning.events(woken.session, woken.tick):
            if event.get("model") == woken.model:
                last = event if morning.could_know(woken.session, event) else None
        wait_ms = last and last["data"].get("reason", {}).get("error", {}).get("providerRetryAfterMs")
        began = wait_ms and _last_turn(morning.events(woken.session, last["tick"]))[0]["tick"]
        if wait_ms and not _was_asked_for(morning, woken, began):
            yield woken, wait_ms / 1000, woken.passed - last["passed"]


def _was_asked_for(morning, woken, since):
    """By a command after that, or by a message or a job whose turn we held before its first step."""
    entries = [each for each in morning.entries if each.session == woken.session and since < each.tick < woken.tick]
    causes = [each.cause for each in entries if isinstance(each.cause, i.TurnStarted | i.PersonSpoke)]
    is_theirs = causes and (isinstance(causes[-1], i.PersonSpoke) or causes[-1].by_person)
    turn = _last_turn(morning.events(woken.session, woken.tick))
    was_held = any(each.decided(d.HoldRequested) for each in entries if each.tick > turn[0]["tick"])
    was_ours = any(w.session == woken.session and since < w.tick < woken.tick for w in morning.rig.plugin.wakenings)
    if (is_theirs or (was_held and not was_ours)) and _did_nothing(turn):
        return True
    return any(start.by_person for each in entries for start in each.decided(d.ResumeRequested | d.StartRequested))


def a_providers_wait_is_kept(morning):
    for woken, stated_s, waited_s in stated_waits(morning):
        if waited_s < stated_s - 0.002:  # the wall clock counts whole milliseconds
            yield f"{woken.session} was woken {waited_s:.3f} s into a wait of {stated_s} s"


def _left_unanswered(turn):
    asked = set()
    for kind, data in ((event["type"], event["data"]) for event in turn):
        if kind == "approval/asked" or (kind, data.get("name")) == ("tool/call", "ask_user_question"):
            asked.add(data.get("id") or data["callId"])
        elif (kind == "approval/decided" and not data.get("shutdown")) or (
            kind == "tool/result" and "error" not in data
        ):
            asked.discard(data.get("id") or data["message"]["toolCallId"])
    return bool(asked)


def only_the_person_ends_a_wait_on_them(morning):
    for name, session in morning.sessions.items():
        for event in session.events:
            by_us = event["data"].get("reason") == {"kind": "aborted", "reason": {"kind": "hook"}}
            if by_us and _left_unanswered(_last_turn(morning.kept(name, event["tick"]))):
                yield f"we cancelled turn {event['data']['turn']} of {name}, which waited on the person"
    for woken in morning.rig.plugin.wakenings:
        turn = _last_turn(morning.kept(woken.session, woken.tick))
        is_unasked = turn and morning.last_wish(woken.session, woken.tick) < turn[0]["tick"]
        # A crash can lose the record of an approval's end after we have heard of it.
        lost = [event for name, event in morning.rig.dsh.lost if name == woken.session]
        decided = [event for event in lost if event["type"] == "approval/decided"]
        if is_unasked and "resume" in _purposes(woken) and _left_unanswered(turn + decided):
            yield f"a resume passed for the answer that {woken.session} waited for"


def a_token_budget_holds(morning):
    spent, stopped, passed = defaultdict(int), set(), set(map(id, _steps_let_through(morning)))
    for each in morning.entries:
        name, cause, limit = each.session, each.cause, each.state.policy.budget.tokens
        if isinstance(cause, i.Inherited):
            spent[name] += spent[cause.chain.earlier[-1]]
        elif isinstance(cause, i.StepFinished) and _is_of_the_open_turn(each):  # a host may tell its history again
            spent[name] += cause.prompt_tokens + cause.output_tokens
        elif isinstance(cause, i.Spent | i.Charged):
            spent[name] += cause.usage.prompt + cause.usage.output
        elif name in stopped and (asks_for_work(cause) or isinstance(cause, i.PersonSpoke) or _is_theirs(cause)):
            spent[name] = 0
        if each.state.stop and each.state.stop.reason.endswith("budget"):
            stopped.add(name)
        else:
            stopped.discard(name)
        if limit and spent[name] >= limit and id(each) in passed and not each.state.stop:
            yield f"a step of {name} was let through at {spent[name]:,} tokens of {limit:,}"
            return


def _is_theirs(cause):
    return isinstance(cause, i.Arrived) and cause.arrival.by_person


def every_session_is_finished_or_reported(morning):
    yield from (f"{state.session} is still {state.phase} and at work" for state in morning.night.restless())
    for name, session in morning.sessions.items():
        state = morning.states.get(name)
        phase, finished = state and state.phase, _has_finished(morning, name)
        if session.turn_open:
            yield f"{name} hangs in turn {session.turn}"
        elif phase == "stopped":
            yield from _unreported(morning, name)
        elif phase != "handed-off" and session.turn and not finished and not _person_had_the_last_word(morning, name):
            yield f"{name} is {phase}, but its last turn ended as {session.ending}"
        if state and outcome_of(state) == "finished" and not finished:
            yield f"{name} is shown as finished, but its last turn ended as {session.ending}"


def _has_finished(morning, name):
    """A crash can take an ending that we saw from DSH's log. A turn that was held before its first step did nothing."""
    events = morning.kept(name)
    while (turn := _last_turn(events)) and _did_nothing(turn):
        events = events[: -len(turn)]
    return _completed(turn) or (bool(turn) and _completed(_turn_from(morning.events(name), turn[0])))


def _turn_from(events, start):
    return [start, *takewhile(lambda event: event["type"] != "turn/start", events[events.index(start) + 1 :])]


def _did_nothing(turn):
    blocked = (end := _ending(turn)) and end["data"]["reason"]["kind"] == "blocked"
    return blocked and all(event["type"] != "step/start" for event in turn)


def _person_had_the_last_word(morning, name):
    """They stopped it, took back the message that was to start it, or reopened it, and it has not worked since."""
    stops = (event["tick"] for event in morning.events(name) if is_stop(event))
    vetoes = (act.tick for act in morning.night.acts if (act.kind, act.session) == ("delete", name))
    reopenings = (each.tick for each in morning.entries if each.session == name and each.decided(d.Reopened))
    return max((*stops, *vetoes, *reopenings), default=NEVER) > morning.last_answer(name)


def _unreported(morning, name):
    told = [record.event for record in morning.logged(d.Notified, name) if record.event.about == "stop"][-1]
    shown = [notice["text"] for notice in morning.sessions[name].all("command/done") if told.effect in notice["id"]]
    if len(shown) != 1:
        yield f"{name} is stopped, with {len(shown)} notices"
    elif told.alert and not any(text == shown[0] for _, text in morning.rig.alerts):
        yield f"{name} is stopped, and no alert says so"


def replay_decides_the_same(morning):
    for name in morning.states:
        verdict = check(morning.rig.reader, name)
        if verdict.result != "same":
            yield f"{name} replays otherwise: {verdict.difference}"


def no_bug_was_met(morning):
    yield from morning.night.errors


PROMISES = (
    no_bug_was_met,
    nothing_acknowledged_is_lost,
    a_notes_status_is_true,
    a_deleted_note_is_not_read,
    one_successor_per_handoff,
    a_brief_has_all_the_persons_words,
    each_message_takes_effect_once,
    notes_arrive_in_order,
    nothing_follows_a_stop,
    nothing_follows_a_finish,
    a_providers_wait_is_kept,
    only_the_person_ends_a_wait_on_them,
    a_token_budget_holds,
    rounds_are_bounded,
    verified_work_has_passed,
    no_message_is_left_waiting,
    every_session_is_finished_or_reported,
    replay_decides_the_same,
)


def breaches(night):
    morning = Morning(night)
    return [f"{promise.__name__}: {breach}" for promise in PROMISES for breach in promise(morning)]
