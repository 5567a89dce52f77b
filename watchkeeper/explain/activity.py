"""A plain sentence for each event, and which events a person wants to see."""

from collections.abc import Callable
from typing import Any, get_args

from machines.events import decisions as d
from machines.events import inputs as i
from machines.events import system as s
from machines.events.codec import KINDS
from machines.failures.classes import Failure
from machines.vocabulary import OUR_PREFIX, Event, LoopReason
from watchkeeper.explain import checks, cost, files, outcomes, requests
from watchkeeper.explain.actions import ACTIONS
from watchkeeper.explain.phrases import duration, excerpt, fullness, short_id
from watchkeeper.explain.reasons import reason_text
from watchkeeper.explain.stops import loop_text, stop_text
from watchkeeper.locales import ENGLISH, N_, Say

LIMIT_SOURCES = {
    "threshold": N_("the threshold"),
    "compaction": N_("where {host} would compact"),
    "output_cap": N_("room for the reply"),
    "max_tokens": N_("max_tokens"),
}
_STANDINGS = {
    "working": N_("The session that the task is held for is at work again."),
    "done": N_("The session that the task is held for has finished."),
    "not-done": N_("The session that the task is held for has come to rest without finishing."),
}
WAITS = {"approval": N_("approval"), "question": N_("answer")}

_SENTENCE_ENDS = tuple(".?!…。\uff1f\uff01")
_OUTCOMES = {"completed": N_("completed"), "cancelled": N_("was cancelled"), "blocked": N_("ended at a held step")}
_HOLDS = {
    "handoff": N_("to hand off"),
    "briefing": N_("while the brief is written"),
    "retired": N_("since the session was handed off"),
    "stopped": N_("since the session is stopped"),
    "stop": N_("to stop the session"),
    "loop": N_("since the work goes round in circles"),
}
_HANDOFF_CAUSES = {
    "limit": N_("the context reached its handoff point"),
    "person": N_("you asked"),
    "rule": N_("a recovery rule says so"),
    "compaction": N_("compaction did not free enough room"),
}
_CALLED_OFF = {
    "person": N_("you asked"),
    "step-ran": N_("the step ran before it could be held"),
    "turn-ended": N_("the turn ended first"),
    "stopped": N_("the session stopped"),
}
_RETRY_DROPPED = {
    "person": N_("you stepped in"),
    "turn-started": N_("a turn started without it"),
    "handoff": N_("the session is being handed off"),
    "stopped": N_("the session stopped"),
}
_IMAGES = {"largest-suspect": N_("the largest new image"), "suspects": N_("the new images"), "all": N_("all images")}
_NEWS = {
    "stop": N_("the stop"),
    "waiting": N_("the wait for you"),
    "loop": N_("a loop that rests until a job or subagent reports"),
    "silent-tool": N_("a tool that has run for long with no result"),
    "host-down": N_("{host}'s outage"),
    "handed-off": N_("the handoff"),
    "inherited": N_("the handoff that led here"),
    "end": N_("the end of the work"),
    "outcome": N_("the work that is not done"),
}
_AUTHORS = {
    "model": N_("The model wrote the brief"),
    "person": N_("You wrote the brief"),
    "ledger": N_("The ledger is the brief"),
}


def short_message(message: str) -> str:
    """Enough of a note's id to type."""
    return message[: len(OUR_PREFIX) + 8]


def sentence(event: Event, say: Say = ENGLISH) -> str:
    return _SENTENCES[type(event)](event, say.of(getattr(event, "host", "") or say.host))


def is_activity(event: Event) -> bool:
    return type(event) in _ACTIVITY


def failure_label(failure: Failure) -> str:
    return " ".join(str(part) for part in (failure.status, failure.code) if part)


def failure_text(failure: Failure, say: Say = ENGLISH) -> str:
    return ": ".join(filter(None, (failure_label(failure), excerpt(failure.message, 200)))) or say(
        "no reason was given"
    )


def _ending(t: Say, start: str, text: str) -> str:
    """A sentence that ends in someone else's words."""
    if not (text := excerpt(text, 300)):
        return t("{0}.", start)
    return t("{0}: {1}", start, text) if text.endswith(_SENTENCE_ENDS) else t("{0}: {1}.", start, text)


def _quoting(t: Say, start: str, text: str) -> str:
    if not (text := excerpt(text)):
        return t("{0}.", start)
    return t('{0}: "{1}"', start, text) if text.endswith(_SENTENCE_ENDS) else t('{0}: "{1}".', start, text)


def _subject_of(effect: str, t: Say) -> str:
    """The id of a notice or an alert ends in what it is about."""
    about = next((t(words) for news, words in _NEWS.items() if effect.removesuffix("-alert").endswith(news)), None)
    if about is None:
        return t("A request of ours")
    return t("The alert of {0}", about) if effect.endswith("-alert") else t("The notice of {0}", about)


def _effect_done(done: i.EffectDone, t: Say) -> str:
    subject = _subject_of(done.effect, t)
    if done.recipients == 0:
        return t("{0} was not sent, because alerts.urls is empty.", subject)
    if done.recipients is None and done.effect.endswith("-alert"):
        return t("{0} was sent, if alerts.urls had an address.", subject)
    return t("{0} went through.", subject)


def _pressure(reached: d.PressureReached, t: Say) -> str:
    reading, limit = reached.reading, reached.reading.limit
    held, source = fullness(reading.used_tokens, reading.window_tokens, t), t(LIMIT_SOURCES[limit.source])
    return t("The context holds {0}; the handoff point is {1:,} ({2}).", held, limit.tokens, source)


def _step_asked(step: i.StepAsked, t: Say) -> str:
    held = fullness(step.used_tokens or None, step.window_tokens, t)
    return t("Step {0} of turn {1} starts with {2}.", step.step, step.turn, held)


def _step_finished(step: i.StepFinished, t: Say) -> str:
    tools = t(" and called {0}", excerpt(", ".join(step.tools))) if step.tools else ""
    cut = t("; the output limit cut it short") if step.cut else ""
    wrote = t.plural("{number:,} token", "{number:,} tokens", step.output_tokens)
    return t("In step {0} of turn {1} the model wrote {2}{3}{4}.", step.step, step.turn, wrote, tools, cut)


def _judged(judged: d.FailureJudged, t: Say) -> str:
    start = t("The failure's class is {0} ({1})", t(judged.failure_class), reason_text(judged.signal, t))
    if judged.rule is None:
        return t("{0}; no rule applies.", start)
    template = t(", attempt {0} of {1}") if judged.max_attempts else t(", attempt {0}")
    counted = template.format(judged.attempt, judged.max_attempts) if judged.attempt and judged.action != "stop" else ""
    return t("{0}; rule {1} says to {2}{3}.", start, judged.rule, t(ACTIONS[judged.action].name), counted)


def _retry_planned(retry: d.RetryPlanned, t: Say) -> str:
    asked = t("; the provider asked for {0}", duration(retry.delay.stated_s, t)) if retry.delay.stated_s else ""
    wait = duration(retry.delay.total_s, t)
    if retry.switch_to:
        return t("Will retry in {0} on {2}{1}.", wait, asked, retry.switch_to)
    return t("Will retry in {0}{1}.", wait, asked)


def _inbox_set(inbox: i.InboxSet, t: Say) -> str:
    return t(
        "Of our messages in {host}, {0} waiting, {1} taken by a step, {2} read and {3} refused.",
        *map(len, (inbox.waiting, inbox.claimed, inbox.read, inbox.refused)),
    )


def _inbox_declared(inbox: d.InboxDeclared, t: Say) -> str:
    ours = t.plural("{number:,} message", "{number:,} messages", len(inbox.messages))
    earlier = t(", with what waits in earlier sessions") if inbox.arrivals or inbox.takes_over else ""
    return t("The inbox is to hold {0} of ours{1}{2}.", ours, earlier, t(", and a turn is to start") * inbox.wake)


def _clock_jumped(jump: i.ClockJumped, t: Say) -> str:
    span = duration(abs(jump.by_ms) / 1000, t)
    if jump.by_ms < 0:
        return t("The clock was set back by {0}.", span)
    return t("The machine slept for {0}, or its clock was set forward.", span)


def _note_written(note: i.NoteWritten, t: Say) -> str:
    files = (
        t(" with {0}", t.plural("{number:,} attachment", "{number:,} attachments", len(note.attachments)))
        if note.attachments
        else ""
    )
    return _quoting(t, t("You wrote note {0}{1}", short_message(note.note), files), note.text)


def _host_compacted(compacted: i.HostCompacted, t: Say) -> str:
    used = compacted.used_tokens
    return t("{host} compacted the history to {0:,} tokens.", used) if used else t("{host} compacted the history.")


def _inherited(inherited: i.Inherited, t: Say) -> str:
    predecessor = short_id("".join(inherited.chain.earlier[-1:])) or t("another")
    if inherited.message is None:
        return t("{host} knows the session as the successor of {0}, which the log had lost.", predecessor)
    return t("The session carries on from {0}, with a brief.", predecessor)


def _resuming(resume: d.ResumeRequested, t: Say) -> str:
    if resume.by_person:
        return t("Resuming, as you asked.")
    if resume.after in (*get_args(LoopReason), "check"):
        return t("Resuming, with that message.")
    if resume.after == "wait":
        return t("Arming the goal again, since its wait is over.")
    if resume.after == "stop":
        return t("Resuming, since the step need not have been held.")
    return t("Resuming after the {0} failure.", t(resume.after))


def _turn_lost(lost: d.TurnLost, t: Say) -> str:
    return t("The turn stalled.") if lost.code == "STALLED" else t("The turn was cut off, and {host} no longer has it.")


def _gate_missed(missed: s.GateMissed, t: Say) -> str:
    span = duration((missed.at - missed.since) / 1000, t)
    return t("{0} ran unsupervised in {1}.", t.plural("{number:,} step", "{number:,} steps", missed.steps), span)


def _rejoined(rejoined: i.Rejoined, t: Say) -> str:
    if rejoined.turn_open:
        return t("Caught up with {host}, where turn {0} is open.", rejoined.turn)
    return t("Caught up with {host}, where no turn is open.")


def _host_retrying(wait: i.HostRetrying, t: Say) -> str:
    if wait.due is None or wait.failure is None:
        return t("{host} tries again.")
    waits = t("{host} waits {0} to try again", duration(max(wait.due - wait.at, 0) / 1000, t))
    return _ending(t, waits, failure_text(wait.failure, t))


def _probed(probed: i.Probed, t: Say) -> str:
    return t("The turn has been quiet for {0}{1}.", duration(probed.quiet_s, t), t(", with reason") * probed.excused)


_ACTIVITY: dict[type[Event], Callable[[Any, Say], str]] = {
    i.PersonSpoke: lambda _, t: t("You sent a message."),
    i.PersonStopped: lambda _, t: t("You stopped the session."),
    i.TurnStarted: lambda e, t: t("Turn {0} started.", e.turn),
    i.TurnEnded: lambda e, t: t("Turn {0} {1}.", e.turn, t(_OUTCOMES[e.outcome])),
    i.TurnFailed: lambda e, t: _ending(t, t("Turn {0} failed", e.turn), failure_text(e.failure, t)),
    i.HostRetrying: _host_retrying,
    i.WaitStarted: lambda e, t: t("The session waits for your {0}.", t(WAITS[e.on])),
    i.WaitEnded: lambda _, t: t("The wait for you is over."),
    i.RequestOpened: requests.opened_sentence,
    i.RequestClosed: requests.closed_sentence,
    i.AnswerGiven: requests.given_sentence,
    i.HostCompacted: _host_compacted,
    i.QuestionExpired: lambda _, t: t("The question expired unanswered, and the model went on."),
    i.GoalChanged: outcomes.goal_sentence,
    i.BackgroundChanged: lambda _, t: t("Work in the background has ended."),
    d.BackgroundLost: outcomes.lost_sentence,
    d.WaitGivenUp: outcomes.given_up_sentence,
    i.TaskGiven: lambda e, t: _quoting(t, t("You gave a task"), e.text),
    i.CheckSet: checks.set_sentence,
    i.Checked: checks.checked_sentence,
    d.CheckCalledOff: checks.called_off_sentence,
    d.RoundStarted: checks.round_sentence,
    d.RoundsEnded: checks.ended_sentence,
    i.EarlierChanged: lambda e, t: t(_STANDINGS[e.standing]),
    d.TaskHeld: lambda e, t: t("The task is held until {session} has finished.", session=short_id(e.after)),
    i.HandoffAsked: lambda e, t: _quoting(t, t("You asked for a handoff"), e.direction),
    i.HandoffCancelAsked: lambda _, t: t("You asked to call off the handoff."),
    i.AutoHandoffSet: lambda e, t: t("You turned automatic handoff {0}.", t("on") if e.enabled else t("off")),
    i.PauseAsked: lambda _, t: t("You paused retries and handoffs."),
    i.ResumeAsked: lambda _, t: t("You asked to resume."),
    i.NoteWritten: _note_written,
    i.NoteCancelAsked: lambda e, t: t("You asked to cancel note {0}.", short_message(e.note)),
    i.EffectFailed: lambda e, t: _ending(t, t("{0} failed", _subject_of(e.effect, t)), e.reason),
    i.Compacted: lambda e, t: (
        t("Compaction took the history from {0:,} to {1:,} tokens.", e.before_tokens, e.after_tokens)
        if e.before_tokens
        else t("Compaction left {0:,} tokens of history.", e.after_tokens)
    ),
    i.BriefWritten: lambda e, t: t(
        "{0}, {1} in all.",
        t(_AUTHORS[e.author]),
        t.plural("{number:,} character", "{number:,} characters", len(e.text)),
    ),
    i.BriefFailed: lambda e, t: _ending(t, t("The brief could not be written"), failure_text(e.failure, t)),
    i.ClockJumped: _clock_jumped,
    i.HostWasDown: lambda e, t: t("{host} was down for {0}.", duration(e.down_s, t)),
    i.ActorBroke: lambda e, t: _ending(t, t("A bug in watchkeeper came back after a restart"), e.error),
    i.Inherited: _inherited,
    d.Moved: lambda e, t: t("The state went {0} -> {1}.", t(e.source), t(e.to)),
    d.Declined: lambda e, t: _ending(t, t("That was declined"), reason_text(e.reason, t)),
    d.PressureReached: _pressure,
    d.VerdictMissed: lambda e, t: t("Step {0} of turn {1} ran before it could be held.", e.step, e.turn),
    d.CompactionAllowed: lambda e, t: t("{host} is left to compact first, {0} of {1} times.", e.number, e.most),
    d.HandoffRequested: lambda e, t: t("A handoff is due, because {0}.", t(_HANDOFF_CAUSES[e.by])),
    d.BriefPostponed: lambda e, t: t("The brief will be tried again, by rule {0}.", e.rule),
    d.HandedOff: lambda e, t: t("Handed off to {0}.", short_id(e.successor)),
    d.HandoffCalledOff: lambda e, t: t("The handoff was called off, because {0}.", t(_CALLED_OFF[e.reason])),
    d.Reopened: lambda _, t: t("The session was opened to work again."),
    d.RelayRequested: lambda _, t: t("Any message that waits in this handed-off session goes on to its successor."),
    d.FailureJudged: _judged,
    d.RetryPlanned: _retry_planned,
    d.RetryCancelled: lambda e, t: t("The retry was dropped, because {0}.", t(_RETRY_DROPPED[e.reason])),
    d.ModelSwitchRequested: lambda e, t: t("Switching from {0} to {1}.", e.source or t("the current model"), e.to),
    d.ModelReturnRequested: lambda e, t: t("Going back from {0} to {1}.", e.source, e.to),
    d.ModelSwitchUndone: lambda e, t: t("{host} would not switch to {0}, so the failure is judged again.", e.to),
    d.ModelReturnPostponed: lambda e, t: t("Not going back to {0} yet: the history is past its handoff point.", e.to),
    d.ImagesDropRequested: lambda e, t: t("Asked {host} to leave out {0}.", t(_IMAGES[e.drop.which])),
    d.CompactionRequested: lambda _, t: t("Asked {host} to compact the history."),
    d.ResumeRequested: _resuming,
    d.StartAbandoned: lambda e, t: (
        t("You removed our message, so no turn starts.") if e.vetoed else t("A turn that was expected never started.")
    ),
    d.StallFound: lambda e, t: t(
        "Turn {0} has been quiet for {1}, so it is being cancelled.", e.turn, duration(e.quiet_s, t)
    ),
    d.TurnLost: _turn_lost,
    d.Redirected: lambda e, t: t("Telling the model to change course, because {0}.", loop_text(e, t)),
    d.Stopped: lambda e, t: t("Stopped, because {0}.", stop_text(e, t)),
    d.SubagentHeld: lambda e, t: t("A subagent was stopped: {0}.", stop_text(e.why, t)),
    d.NoteMoved: lambda e, t: _ending(
        t, t("Note {0} is {1}", short_message(e.note), t(e.status)), reason_text(e.reason, t)
    ),
    s.SupervisorStarted: lambda e, t: t("The supervisor started, version {0}.", e.version),
    s.SupervisorStopped: lambda e, t: (
        t("You quit the supervisor.") if e.by_person else t("The supervisor was shut down.")
    ),
    s.HostJoined: lambda _, t: t("{host} is connected."),
    s.HostLost: lambda _, t: t("The connection to {host} was lost."),
    s.HostRestarted: lambda e, t: _ending(t, t("{host} was started again"), reason_text(e.reason, t)),
    s.HostStayedDown: lambda e, t: _ending(t, t("{host} stays down"), reason_text(e.reason, t)),
    s.StorageFailed: lambda e, t: _ending(t, t("The log could not be written"), e.reason),
    s.GateMissed: _gate_missed,
    s.PolicyLoaded: lambda e, t: t("Policy {0} is in force.", e.version),
    s.PolicyRejected: lambda e, t: _ending(t, t("The config was rejected, and policy {0} stays", e.kept), e.reason),
    s.AllPaused: lambda e, t: t("You paused all sessions.") if e.paused else t("You ended the pause of all sessions."),
    s.ActorRestarted: lambda e, t: _ending(
        t, t("The actor of {0} crashed and was restarted from the log", short_id(e.session)), e.error
    ),
    s.AlertFailed: lambda e, t: _ending(t, t("An alert could not be sent, at attempt {0}", e.attempt), e.reason),
}

_ROUTINE: dict[type[Event], Callable[[Any, Say], str]] = {
    i.SessionSeen: lambda e, t: _quoting(
        t, t("The session was imported") if e.imported else t("The session was seen"), e.title
    ),
    i.Rejoined: _rejoined,
    i.StepAsked: _step_asked,
    i.StepFinished: _step_finished,
    i.SubagentAsked: lambda _, t: t("A subagent is about to take a step."),
    i.FilesMeasured: files.measured_sentence,
    i.Spent: cost.spent_sentence,
    i.Charged: cost.charged_sentence,
    i.MessageRead: lambda e, t: t("The model read message {0}.", short_message(e.message)),
    i.MessageRemoved: lambda e, t: t("You removed message {0} from the inbox.", short_message(e.message)),
    i.ShutDown: lambda _, t: t("You quit the supervisor while it watched this session."),
    i.EffectDone: _effect_done,
    i.InboxSet: _inbox_set,
    i.SuccessorMade: lambda e, t: t("{host} made the successor, {0}.", short_id(e.successor)),
    i.ModelSelected: lambda e, t: t("The session's model is {0}.", e.model),
    i.ModelChosen: lambda e, t: t("{0} is chosen for the next step.", e.model),
    i.Probed: _probed,
    i.Woke: lambda _, t: t("A timer fired."),
    i.PolicyAdopted: lambda e, t: t("The session follows policy {0}{1}.", e.version, t(", all paused") * e.all_paused),
    i.Arrived: lambda e, t: t("Any message that waits in {0} is to be brought here.", short_id(e.arrival.source)),
    d.HoldRequested: lambda e, t: t("Holding step {0} of turn {1} {2}.", e.step, e.turn, t(_HOLDS[e.purpose])),
    d.BriefRequested: lambda e, t: (
        t("Asked the model for a brief.") if e.ask_model else t("Making a brief without the model.")
    ),
    d.SuccessorRequested: lambda _, t: t("Asked {host} to make the successor."),
    d.StartRequested: lambda e, t: t("Starting a turn with {0}.", t("your task") if e.task else t("what waits")),
    d.InboxDeclared: _inbox_declared,
    d.CheckRequested: lambda _, t: t("Checking the work."),
    i.TodosWritten: outcomes.todos_sentence,
    d.ProbeRequested: lambda _, t: t("Asked {host} whether the turn still moves."),
    d.Notified: lambda e, t: t(
        "Telling you of {0}{1}.", t(_NEWS[e.about]), t(", also by alert if a URL is set") * e.alert
    ),
    d.AnswerPassed: lambda _, t: t("Passing your answer on to {host}."),
    d.AlertPostponed: lambda e, t: t("The alert will be tried again, as attempt {0}.", e.alert.attempt),
}

_SENTENCES = _ACTIVITY | _ROUTINE

# For `Reader.records(kinds=...)`.
ACTIVITY_KINDS = frozenset(name for name, kind in KINDS.items() if kind in _ACTIVITY)
