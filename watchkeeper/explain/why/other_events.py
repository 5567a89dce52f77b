"""The events that are no failure, handoff or stop: a note's way, a model's return, a stall, and any other event."""

from eventstore.reader import Record
from eventstore.replay.steps import RecordedStep
from machines.events import decisions as d
from machines.events import inputs as i
from watchkeeper.explain.activity import sentence, short_message
from watchkeeper.explain.reasons import reason_text
from watchkeeper.explain.why.explanation import Found, Sentence, Telling, sentence_from
from watchkeeper.explain.why.failure import tell_stall


def explain_note(tell: Telling, note: str, asked_about: Record) -> Sentence:
    say = tell.say
    statuses = {
        "pending": say("It waited to be sent."),
        "delivered": say("It was put in {host}'s inbox."),
        "read": say("The model read it."),
        "unread": say("It was left unread."),
        "cancelled": say("It was cancelled."),
        "refused": say("It was refused."),
    }
    status = "pending"
    tell.section(say("The note"))
    kinds = (i.NoteWritten, i.NoteCancelAsked, d.NoteMoved)
    for record in tell.source.records(tell.source.chain(tell.session), kinds=kinds):
        match record.event:
            case i.NoteWritten(note=named, text=text) if named == note:
                tell.line(say("You wrote it:"), record, quote=text)
            case i.NoteCancelAsked(note=named) if named == note:
                tell.line(say("You asked to cancel it."), record)
            case d.NoteMoved(note=named, status=moved_to, reason=reason) if named == note:
                status = moved_to
                tell.line(statuses[status], record)
                if reason:
                    tell.line(say("The reason: {reason}."), record, reason=reason_text(reason, say).removesuffix("."))
    return sentence_from(say("Note {note} is {status}."), asked_about, note=short_message(note), status=say(status))


def explain_return(tell: Telling, back: Found[d.ModelReturnRequested]) -> Sentence:
    say = tell.say
    tell.section(say("The model"))
    if switch := tell.last(d.ModelSwitchRequested, before=back.id):
        tell.line(
            say("The switch to {model} was to last {rest}, until the reset that the provider stated.")
            if switch.event.at_reset
            else say(
                "The switch to {model} was to last {rest}: recovery.return_after_s, or the provider's wait if longer."
            ),
            switch,
            model=switch.event.to,
            rest=tell.duration((switch.event.return_at - switch.at) / 1000),
        )
    else:
        tell.line(say("An earlier session of the chain made the switch."), tell.last(i.Inherited))
    tell.name_policy(back.id)
    template = say("It went back from {source} to {to}, because the time on the fallback was over.")
    return sentence_from(template, back, source=back.event.source, to=back.event.to)


def explain_stall(tell: Telling, stall: Found[d.StallFound]) -> Sentence:
    tell.section(tell.say("The failure"))
    tell_stall(tell, stall)
    tell.name_policy(stall.id)
    return sentence_from(tell.say("A turn stalled, and watchkeeper asked {host} to cancel it."), stall)


def explain_step(tell: Telling, step: RecordedStep, asked_about: Record) -> Sentence:
    say = tell.say
    cause, *decisions = step.records
    tell.section(say("The input"))
    tell.line("{text}", cause, text=sentence(cause.event, say))
    moved = tell.last(d.Moved, before=cause.id)
    tell.line(say("The session's state was {phase}."), moved, phase=say(moved.event.to if moved else "idle"))
    tell.section(say("What was decided"))
    for decision in decisions:
        tell.line("{text}", decision, text=sentence(decision.event, say))
    if not decisions:
        tell.line(say("Nothing: the input was only noted."))
    return sentence_from("{text}", asked_about, text=sentence(asked_about.event, say))
