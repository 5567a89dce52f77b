"""Where the searches begin."""

from msgspec.structs import replace

from machines.chain import Chain
from machines.effects import CancelTurn
from machines.events import inputs as i
from machines.policy.settings import DEFAULT_RULES, Brake, Checks
from machines.session.decide import DECIDER_VERSION
from machines.state import State
from machines.vocabulary import Abilities
from machines.work import Running
from tests.machines.exploration import moves
from tests.machines.exploration.world import BUDGET, FULL, World
from tests.machines.story import MAIN, policy

OTHER = "main/other"
_RULES = ("quota", "malformed-history", "bad-image", "context", "stalled", "interrupted", "rate-limit", "server")


def _policy(on_end=False, **handoff):
    """Every cap is low enough to be reached."""
    limits = {"max_resumes": 2, "max_handoffs": 2, "switch_after": 2, "jitter": 0, "cooldown_s": 0}
    handoff = {"brief_attempts": 2, "max_without_progress": 1, **handoff}
    chosen = policy(handoff, {"tokens": BUDGET}, {"attempts": 2, "on_end": on_end}, fallback_models=(OTHER,), **limits)
    chosen = replace(chosen, brake=Brake(idle_rounds=1), checks=Checks(rounds=1))
    return replace(chosen, default_rules=tuple(rule for rule in DEFAULT_RULES if rule.name in _RULES))


def _world(in_force=None, inherited=None, after=None, **host):
    w, in_force = World(State(session="s"), **host), in_force or _policy()
    w.tell(i.PolicyAdopted, version=in_force.version, decider=DECIDER_VERSION, policy=in_force)
    if inherited:
        w.tell(i.Inherited, chain=inherited, message="brief", brief="Brief", model=MAIN, abilities=w.abilities)
    else:
        w.tell(i.SessionSeen, title="Task")
        w.rejoin()
        w.tell(i.TaskGiven, text="Task", after=after) if after else moves.the_person_speaks(w)
    return w


def _successor(*upsets, **host):
    w = _world(inherited=Chain(earlier=("old",), handoffs=1), **host)
    for upset in upsets:
        moves.UPSETS[upset][1](w)
    return w


def _delegating():
    w = _world(running=Running(jobs=("build",), process="first"))
    for move in (moves.a_turn_opens, moves.a_step_is_asked_for, moves.the_model_answers):
        move(w)
    w.tell(i.TodosWritten, open=1)
    moves.the_turn_completes(w)
    return w


def _set_aside():
    w = _world(goal=True)
    moves.a_turn_opens(w)
    moves.the_model_goes_in_circles(w)
    moves.the_held_turn_ends(w)
    w.send()
    for move in (moves.the_effect_is_done, moves.a_turn_opens, moves.a_step_is_asked_for, moves.our_messages_are_read):
        move(w)
    moves.the_model_answers(w)
    moves.the_model_goes_in_circles_beside_a_job(w)
    moves.the_held_turn_ends(w)
    assert w.state.chain.loop.set_aside
    return w


def _stalled_but_moving():
    w = _world()
    for move in (moves.a_turn_opens, moves.a_step_is_asked_for, moves.the_request_hangs):
        move(w)
    while not isinstance(w.request, CancelTurn):
        moves.the_effect_is_done(w) if w.request else moves.the_timer_fires(w)
        w.send()
    w.stage = "request"
    return w


def _after(w, *moved):
    for move in moved:
        move(w)
        w.send()
    return w


def _with_check(*moved, **host):
    w = _world(**host)
    w.tell(i.CheckSet, command="make test")
    return _after(w, *moved)


_A_TURN = (moves.a_turn_opens, moves.a_step_is_asked_for, moves.the_model_answers, moves.the_turn_completes)
_ONLY_A_GATE = Abilities(side_call=False, withdrawal=False, goals=False, notices=False, view=False)
FIRST = "a session"
STARTS = {
    FIRST: _world,
    "a successor": _successor,
    "a successor that a message is relayed to": lambda: _successor("a message is relayed here"),
    "a full context that the host may compact first": lambda: _world(_policy(compact_first=1), used=FULL),
    "a held task": lambda: _world(after="other"),
    "a turn that has left a job running and a to-do open": _delegating,
    "a goal that went in circles beside a job": _set_aside,
    "a goal that was set after a stop, with the supervisor away": lambda: _after(
        _world(), *_A_TURN[:2], moves.the_person_stops_it, moves.the_supervisor_dies, moves.the_person_arms_a_goal
    ),
    "a stalled turn that moves as our cancel comes": _stalled_but_moving,
    "a session with a check": _with_check,
    "a check that has passed": lambda: _with_check(*_A_TURN, moves.the_check_passes),
    "a check that waits out a pause": lambda: _with_check(*_A_TURN, moves.pause_or_resume_all),
    "a check that fell due last night": lambda: _with_check(
        *_A_TURN[:-1], moves.the_supervisor_dies, moves.the_turn_completes, moves.the_supervisor_is_down_all_night
    ),
    "a host with no gate, and the end alert": lambda: _world(_policy(on_end=True), abilities=Abilities(gate=False)),
    "a host with only a gate": lambda: _successor(abilities=_ONLY_A_GATE),
    "a provider that never answers": lambda: _world(broken="provider"),
    "a host that refuses every effect": lambda: _world(broken="host"),
}
