"""What the table would do with a failure, for `rules test` and the rule editor."""

from typing import TypeVar

from msgspec import Struct

from machines.events import decisions as d
from machines.events import inputs as i
from machines.failures.classes import Failure, FailureClass, RequestSize, classify
from machines.policy.rules import with_matches
from machines.policy.settings import Action, Policy
from machines.session.decide import DECIDER_VERSION, decide
from machines.session.states import Running
from machines.state import Meter, State
from machines.turn import Open
from machines.vocabulary import Capacity, Model, Reason

_Decision = TypeVar("_Decision", bound=d.Decision)


class Catalog(Struct, frozen=True):
    """The host's models as they are now."""

    default: Model | None  # what a new session starts on
    models: i.Windows

    def windows_for(self, policy: Policy) -> i.Windows:
        return {model: self.models.get(model) for model in policy.other_models}


class Trial(Struct, frozen=True):
    failure_class: FailureClass
    rule: str | None
    action: Action
    wait_s: float | None  # as the provider stated it
    signal: Reason
    passed_over: tuple[d.PassedOver, ...]
    model: Model | None  # that failed
    to: Model | None  # where the retry goes, if to another


def try_failure(
    policy: Policy,
    failure: Failure,
    catalog: Catalog | None,
    model: Model | None = None,
    size: RequestSize | None = None,
) -> Trial:
    """Puts it to `decide` as a new session's first failure. With no catalog, every model is taken to exist."""
    size, model = size or RequestSize(), model or (catalog.default if catalog else None)
    capacity = Capacity(window=size.window_tokens, output_cap=size.output_cap)
    state = State(
        session="trial",
        in_force=i.PolicyAdopted(at=0, version="", decider=DECIDER_VERSION, policy=policy),
        current=Running(),
        turn=Open(number=1, by="person", watched=True),
        meter=Meter(model=model, capacity=capacity, used_tokens=size.used_tokens),
    )
    windows = catalog.windows_for(policy) if catalog else {}
    decisions = decide(state, i.TurnFailed(at=0, turn=1, failure=with_matches(failure, policy), windows=windows))

    def decided(kind: type[_Decision]) -> _Decision | None:
        return next((each for each in decisions if isinstance(each, kind)), None)

    judged, retry = decided(d.FailureJudged), decided(d.RetryPlanned)
    diagnosis = judged or classify(failure, size)  # with recovery off, nothing is judged
    return Trial(
        failure_class=diagnosis.failure_class,
        rule=judged.rule if judged else None,
        action=judged.action if judged and not decided(d.Stopped) else "stop",
        wait_s=failure.wait_s,
        signal=diagnosis.signal,
        passed_over=judged.passed_over if judged else (),
        model=model,
        to=retry.switch_to if retry else None,
    )
