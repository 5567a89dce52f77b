"""What was asked of the person, and who answered what."""

from machines.events import inputs as i
from watchkeeper.explain.activity import sentence
from watchkeeper.explain.requests import content_lines, heading, shown
from watchkeeper.explain.why.explanation import Found, Sentence, Telling, sentence_from

RequestEvent = i.RequestOpened | i.AnswerGiven | i.RequestClosed
_KINDS: tuple[type[RequestEvent], ...] = (i.RequestOpened, i.AnswerGiven, i.RequestClosed)


def _id_in(event: RequestEvent) -> str:
    return event.request.id if isinstance(event, i.RequestOpened) else event.request


def explain_request(tell: Telling, asked_about: Found[RequestEvent]) -> Sentence:
    _tell_request(tell, _id_in(asked_about.event))
    return sentence_from("{text}", asked_about, text=sentence(asked_about.event, tell.say))


def tell_latest_request(tell: Telling) -> None:
    if latest := tell.last(*_KINDS):
        _tell_request(tell, _id_in(latest.event))


def _tell_request(tell: Telling, request: str) -> None:
    say, last_opened = tell.say, None
    tell.section(say("Request {id}", id=request))
    for record in tell.source.records(tell.session, kinds=_KINDS):
        match record.event:
            case i.RequestOpened(request=opened) if opened.id == request and opened != last_opened:
                last_opened, whole = opened, "\n".join(content_lines(shown(opened), say))
                tell.line(say("{heading}:"), record, quote=whole, heading=heading(shown(opened), say))
            case i.AnswerGiven(request=named) | i.RequestClosed(request=named) if named == request:
                tell.line("{text}", record, text=sentence(record.event, say))
                for decision in tell.source.records(tell.session, after=record.id, limit=1):
                    if decision.cause == record.id:
                        tell.line("{text}", decision, text=sentence(decision.event, say))
