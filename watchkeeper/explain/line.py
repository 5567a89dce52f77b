"""A session in a few words, for a line in the host's own page."""

from typing import Literal

from msgspec import Struct

from machines.outcome import shortfall
from machines.state import State
from machines.turn import Asking
from watchkeeper.explain.activity import WAITS
from watchkeeper.explain.checks import test_files_text
from watchkeeper.explain.outcomes import outcome_of, shortfall_notice
from watchkeeper.explain.requests import gist, open_in, wait_for
from watchkeeper.explain.status import next_action
from watchkeeper.explain.stops import stop_advice, stop_label, stop_text
from watchkeeper.locales import Say


class Line(Struct, frozen=True, omit_defaults=True):
    """The page fills {when} in the text, counting down to `due`."""

    kind: str
    text: str
    tone: Literal["calm", "busy", "warning", "error"] = "calm"
    due: int | None = None
    detail: str | None = None


def line_of(state: State, say: Say) -> Line:
    if stop := state.standing_stop:
        text, detail = say("stopped: {cause}", cause=stop_label(stop, say)), stop_text(stop, say)
        return Line("stopped", text, "error", detail=say("Stopped, because {0}. {1}.", detail, stop_advice(stop, say)))
    if state.phase == "handed-off":
        return Line("handed-off", say("handed off"))
    if request := next((each for each in open_in(state) if not each.expired), None):
        on = wait_for(request)
        return Line(on, say("waiting for your {wanted}: {gist}", wanted=say(WAITS[on]), gist=gist(request)), "warning")
    if isinstance(state.turn, Asking):
        return Line(state.turn.on, say("waiting for your {wanted}", wanted=say(WAITS[state.turn.on])), "warning")
    coming = next_action(state, lambda _: "{when}", say)
    if state.paused and (coming is None or coming.kind in ("retry", "recover")):
        return Line("paused", say("paused"), "warning")
    if shortfall(state):
        return Line("unfinished", say(outcome_of(state)), "warning", detail=shortfall_notice(state, say))
    if (run := state.chain.check.last) and outcome_of(state) == "verified":
        return Line("verified", say("verified"), detail=test_files_text(run, say) or None)
    if coming is None:
        return Line("watching", say("watching"))
    if coming.kind == "return-model" and (fallback := state.chain.fallback):
        return Line("fallback", say("on {model}", model=_short(fallback.tried[-1])), "warning")
    if coming.kind == "handoff" and state.at_rest:
        return Line("handoff-due", coming.text)
    text = coming.text.replace(coming.model, _short(coming.model)) if coming.model else coming.text
    return Line(coming.kind, text, "warning" if coming.due else "busy", coming.due)


def _short(model: str) -> str:
    return model.split("/", 1)[-1]
