"""The effects that belong to no state. Each is owed until its outcome comes, and none to an imported session."""

from msgspec.structs import replace

from machines.effects import Alert, Notice, Reopen, SelectModel
from machines.events import decisions as d
from machines.events import inputs as i
from machines.folding import Folds
from machines.state import Pending, State
from machines.vocabulary import News

FOLDS = Folds()

_NEWS_OF: dict[str, News] = {"stopped": "stop", "waiting": "waiting", "handed-off": "handed-off"}


def alert(state: State, effect: str | None) -> Alert | None:
    return next((each for each in state.pending if isinstance(each, Alert) and each.id == effect), None)


def selection(state: State) -> SelectModel | None:
    """The next is asked for only after its outcome, which says what that one starts from."""
    return next((each for each in reversed(state.pending) if isinstance(each, SelectModel)), None)


def without_news(state: State, over: News | None) -> State:
    """Nobody needs telling about what is over."""
    if not state.pending:
        return state
    kept = tuple(each for each in state.pending if not isinstance(each, Notice | Alert) or each.about != over)
    return replace(state, pending=kept)


def _owing(state: State, *effects: Pending) -> State:
    return state if state.imported else replace(state, pending=state.pending + effects)


@FOLDS.on(i.Outcome)
def _concluded(state: State, outcome: i.Outcome) -> State:
    return replace(state, pending=tuple(effect for effect in state.pending if effect.id != outcome.effect))


@FOLDS.on(d.Moved)
def _outdated(state: State, moved: d.Moved) -> State:
    return without_news(state, _NEWS_OF.get(moved.source))


@FOLDS.on(d.Stopped)
def _dropped_after_bug(state: State, stop: d.Stopped) -> State:
    return replace(state, pending=()) if stop.reason == "bug" else state


@FOLDS.on(d.ModelSwitchRequested, d.ModelReturnRequested)
def _model_wanted(state: State, move: d.ModelSwitchRequested | d.ModelReturnRequested) -> State:
    return _owing(state, SelectModel(id=move.effect, model=move.to, expected=move.source))


@FOLDS.on(d.Reopened)
def _reopened(state: State, reopened: d.Reopened) -> State:
    return _owing(state, Reopen(id=reopened.effect))


@FOLDS.on(d.Notified)
def _notified(state: State, news: d.Notified) -> State:
    effect, successor = f"{news.effect}-{news.about}", state.successor if news.about == "handed-off" else None
    shown = state.abilities.notices and news.about != "end"  # whoever looks at the session sees that
    notice = [Notice(id=effect, about=news.about, successor=successor)] * shown
    return _owing(state, *notice, *[Alert(id=f"{effect}-alert", about=news.about)] * news.alert)


@FOLDS.on(d.AlertPostponed)
def _alert_postponed(state: State, later: d.AlertPostponed) -> State:
    return _owing(state, later.alert)


@FOLDS.on(d.ImagesDropRequested)
def _images_dropped(state: State, asked: d.ImagesDropRequested) -> State:
    return _owing(state, asked.drop)
