"""Why a handoff fired, and what came of it."""

from eventstore.recording import REDACTED
from machines.events import decisions as d
from machines.events import inputs as i
from machines.vocabulary import Carried, Event
from watchkeeper.explain.messages import cuts_to_fit
from watchkeeper.explain.why.context import tell_fullness, tell_growth, tell_limit
from watchkeeper.explain.why.explanation import Found, Sentence, Telling, sentence_from
from watchkeeper.explain.why.failure import tell_judgement

_COURSE: tuple[type[Event], ...] = (
    *(d.HoldRequested, d.VerdictMissed, d.BriefRequested, i.BriefFailed, d.BriefPostponed, i.BriefWritten),
    *(d.HandedOff, d.HandoffCalledOff, d.HandoffRequested),
)


def explain_handoff(tell: Telling, request: Found[d.HandoffRequested]) -> Sentence:
    _tell_cause(tell, request)
    if reading := request.event.reading:
        tell_growth(tell, reading.used_tokens, request.id)
    course = [] if tell.imported else _course(tell, request)
    tell.section(tell.say("What was done"))
    for each in course:
        _tell_progress(tell, each, request)
    for each in course:
        if isinstance(each.event, i.BriefWritten):
            _tell_brief(tell, each, each.event)
        elif isinstance(each.event, d.HandedOff):
            _tell_successor(tell, each, each.event.successor)
    return _headline(tell, request, course[-1].event if course else None)


def explain_adoption(tell: Telling, done: Found[Event], successor: str) -> Sentence:
    tell.section(tell.say("The successor"))
    tell.line(tell.say("The work goes on in {successor}."), done, successor=tell.name(successor))
    template = tell.say("{host} says that it was handed off. This log was restored or forgot it, and cannot say why.")
    return sentence_from(template, done)


def reason_for(tell: Telling, request: d.HandoffRequested) -> str:
    say, reading = tell.say, request.reading
    if request.by == "limit" and reading:
        template = say("its context reached {used:,} tokens, and the handoff point was {limit:,}")
        return template.format(used=reading.used_tokens, limit=reading.limit.tokens)
    return {
        "limit": say("its context reached the handoff point"),
        "person": say("you asked for it"),
        "rule": say("a turn failed, and the rule for that failure is to hand off"),
        "compaction": say("its history no longer fitted, and compaction did not free enough"),
    }[request.by]


def _headline(tell: Telling, request: Found[d.HandoffRequested], end: Event | None) -> Sentence:
    say = tell.say
    if tell.imported:
        template = say("It would have been handed off, because {reason}.")
    elif isinstance(end, d.HandedOff):
        template = say("It was handed off, because {reason}.")
    elif isinstance(end, d.HandoffCalledOff):
        template = say("A handoff began because {reason}, and was called off.")
    else:
        template = say("A handoff is under way, because {reason}.")
    return sentence_from(template, request, reason=reason_for(tell, request.event))


def _tell_cause(tell: Telling, request: Found[d.HandoffRequested]) -> None:
    say, by, reading = tell.say, request.event.by, request.event.reading
    cause = tell.source.record(request.cause or 0)
    if by in ("rule", "compaction") and (judged := tell.last(d.FailureJudged, before=request.id)):
        tell_judgement(tell, judged)
    tell.section(say("Why it fired"))
    if by == "limit":
        tell.line(say("Nobody asked: it was automatic."), request)
    elif by == "person":
        template = (
            say("You asked for it, with this direction:") if request.event.direction else say("You asked for it.")
        )
        tell.line(template, cause, quote=request.event.direction)
    elif cause and isinstance(cause.event, i.Compacted):
        template = say("Compaction went from {before:,} to {after:,} tokens, which is too little gain.")
        tell.line(template, cause, before=cause.event.before_tokens, after=cause.event.after_tokens)
    elif cause and isinstance(cause.event, i.EffectFailed):
        tell.line(say("{host} could not compact the history:"), cause, quote=cause.event.reason)
    if reading:
        tell_fullness(tell, reading.used_tokens, reading.window_tokens, request)
        if reading.source == "provider":
            tell.line(say("That was the latest figure that watchkeeper had when the handoff was asked for."), request)
        elif tell.imported:
            tell.line(say("That figure comes from the usage and the compactions in {host}'s log."), cause)
        else:
            tell.line(say("That figure is {host}'s own measure, taken just before a step."), cause)
        tell_limit(tell, reading.limit, request)
    if by in ("limit", "person"):
        tell.name_policy(request.id)


def _course(tell: Telling, request: Found[d.HandoffRequested]) -> list[Found[Event]]:
    course: list[Found[Event]] = []
    for each in tell.later(*_COURSE, after=request.id):
        if isinstance(each.event, d.HandoffRequested):  # a person's request took the place of this one
            break
        course.append(each)
        if isinstance(each.event, d.HandedOff | d.HandoffCalledOff):
            break
    return course


def _tell_progress(tell: Telling, each: Found[Event], request: Found[d.HandoffRequested]) -> None:
    say = tell.say
    match each.event:
        case d.HoldRequested(turn=turn, step=step):
            tell.line(say("Step {step} of turn {turn} was held before it began."), each, step=step, turn=turn)
        case d.VerdictMissed(step=step):
            tell.line(say("The answer reached {host} too late, and step {step} ran after all."), each, step=step)
        case d.BriefRequested(model=str(model)):
            tell.line(say("{model} was asked for the brief in its place."), each, model=model)
        case d.BriefRequested(ask_model=True):
            tell.line(say("The model was asked for a brief."), each)
        case d.BriefRequested():
            tell.line(say("The brief was put together without asking the model."), each)
        case i.BriefFailed(failure=failure):
            tell.line(say("The model's brief failed:"), each, quote=failure.message)
        case d.BriefPostponed(rule=rule, due=due):
            template = say("Rule {rule} had it tried again after {seconds:g} s.")
            tell.line(template, each, rule=rule, seconds=(due - each.at) / 1000)
        case d.HandedOff():
            template = say("The handoff was complete {seconds:.1f} s after it was decided.")
            tell.line(template, each, seconds=(each.at - request.at) / 1000)
        case d.HandoffCalledOff(reason=reason):
            called_off = {
                "person": say("You called it off."),
                "step-ran": say("It was called off, since the session went on working; the next step is judged anew."),
                "turn-ended": say("It was called off, since the turn ended first."),
                "stopped": say("It was called off, since the session stopped."),
            }
            tell.line(called_off[reason], each)


def _tell_brief(tell: Telling, each: Found[Event], brief: i.BriefWritten) -> None:
    say = tell.say
    tell.section(say("The brief"))
    authors = {
        "model": say("The model wrote the summary, and watchkeeper added the ledger ({size:,} characters in all):"),
        "person": say("You edited the brief ({size:,} characters):"),
        "ledger": say("The model wrote no summary, so the brief is the ledger alone ({size:,} characters):"),
    }
    if brief.text == REDACTED:
        tell.line(say("Its text was removed from this recording."), each)
    else:
        tell.line(authors[brief.author], each, quote=brief.text, size=len(brief.text))
    _tell_carried(tell, each, brief.carried)


def _tell_carried(tell: Telling, each: Found[Event], carried: Carried) -> None:
    say = tell.say
    tell.section(say("What was carried over"))
    tell.line(
        say("Your messages: {messages:,}. Changed files: {files:,}. To-dos: {todos:,}. Jobs still running: {jobs:,}."),
        each,
        messages=carried.messages,
        files=carried.files,
        todos=carried.todos,
        jobs=carried.background,
    )
    if carried.goal:
        tell.line(say("The goal went along."), each)
    for text in cuts_to_fit(carried, say):
        tell.line("{text}", each, text=text)
    if carried.transcript:
        tell.line(say("The whole transcript is in {path}."), each, path=carried.transcript)


def _tell_successor(tell: Telling, done: Found[Event], successor: str) -> None:
    say = tell.say
    inherited = next(tell.later(i.Inherited, after=done.id, limit=1, session=successor), None)
    tell.section(say("The successor"))
    tell.line(say("The work goes on in {successor}."), done, inherited, successor=tell.name(successor))
    if inherited and (notes := [each for each in inherited.event.chain.notes if each.status != "refused"]):
        tell.line(say("Steering notes that went with it: {notes:,}."), inherited, notes=len(notes))
    first = next(tell.later(i.StepFinished, after=done.id, limit=1, session=successor), None)
    if first is None:
        tell.line(say("It has not finished a step yet."))
    elif first.event.prompt_tokens:
        tell.line(say("Its first step had a prompt of {tokens:,} tokens."), first, tokens=first.event.prompt_tokens)
