"""The main paths again on opencode and on Codex, and what only Codex does."""

import time

from machines.events.decisions import Notified
from machines.events.inputs import InboxSet
from tests.codex.world import call, needs_approval
from tests.e2e.asking import asked
from tests.e2e.scenes import held
from tests.lab import until
from tests.replays.handoff_scenes import BRIEF, at
from tests.replays.recovery_scenes import DONE
from tests.replays.stage import scene
from watchkeeper.demo.model import Reply, bash

TASK = "Port the parser to the new AST"
WITHOUT_HOOKS = "codex without hooks"


def on_both(**tables):
    def register(play):
        for host in ("opencode", "codex"):
            scene(host, f"{host}_", **tables)(play)

    return register


@on_both()
def hands_off_a_full_context(stage):
    stage.model.script(BRIEF, summary=True)
    stage.begin(at(400_000), bash("echo lexer ported", input_tokens=860_000), DONE)
    stage.follow()
    stage.rests()


@on_both(recovery={"fallback_models": ["backup/backup-1", "deepseek-official/backup-1"]})
def is_taken_out_of_a_long_wait_by_a_fallback(stage):
    stage.model.script(DONE, model="backup-1")
    stage.model.script(Reply("Rate limit reached", status=429, headers={"retry-after": "3000"}), repeat=True)
    stage.begin()
    until(lambda: stage.model.requests(model="backup-1"), "the fallback")
    stage.rests(2)


@on_both()
def is_killed_and_the_note_is_read_once(stage):
    never, _ = held(DONE)
    stage.begin(never, DONE)
    stage.asked(1)
    note = stage.note("Keep the old error messages.")
    until(lambda: stage.product.state(stage.session).inbox.status != "owed", "the host to have the note")
    stage.lab.kill()
    stage.note_is(note, "read")
    stage.rests(2)


@on_both()
def fails_a_check_and_then_passes_it(stage):
    stage.script(DONE, bash("echo done > ported"), DONE)
    stage.first = stage.session = stage.product.start(TASK, until="test -e ported")
    stage.rests(2)


def _approve(stage):
    stage.product.api("POST", f"/api/requests/{asked(stage.product, stage.session)['id']}/approve")
    stage.rests()


@scene("opencode")
def opencode_asks_for_an_approval_and_gets_it(stage):
    stage.begin(bash("touch approved"), DONE)
    _approve(stage)


@scene("codex")
def codex_asks_for_an_approval_and_gets_it(stage):
    stage.script(needs_approval("touch approved"), DONE)
    stage.first = stage.session = stage.product.start(TASK, permission="read-only")
    _approve(stage)


@scene("codex")
def codex_waits_out_a_plans_limit(stage):
    reset = {"resets_at": int(time.time()) + 20, "plan_type": "plus"}
    stage.begin(Reply(status=429, error_type="usage_limit_reached", error_fields=reset), DONE)
    until(lambda: stage.model.requests()[1:], "the limit to end", 120)
    assert stage.model.requests()[1].time > reset["resets_at"]
    stage.rests(2)


@scene("codex", brake={"repeats": 2})
def codex_rests_from_a_loop_until_its_terminal_ends(stage):
    build = call("exec_command", cmd="until [ -e built ]; do sleep 0.05; done", yield_time_ms=250)
    stage.begin(build, *[bash("test -e built")] * 6, DONE)
    stage.logs(Notified)
    (stage.lab.work / "built").touch()
    stage.rests(3)


@scene(WITHOUT_HOOKS)
def codex_without_hooks_starts_a_turn_for_a_note_that_missed_the_last_step(stage):
    last, release = held(DONE)
    stage.begin(last, Reply("The old error messages are back."))
    stage.asked(1)
    note = stage.note("Keep the old error messages.")
    release.set()
    stage.note_is(note, "read")
    stage.rests(2)


@scene(WITHOUT_HOOKS)
def codex_without_hooks_hands_off_when_the_turn_ends(stage):
    last, release = held(Reply("The lexer is ported.", input_tokens=870_000))
    stage.model.script(BRIEF, summary=True)
    stage.begin(bash("echo lexer ported", input_tokens=860_000), last, DONE)
    stage.reaches("pressured")
    release.set()
    stage.follow()
    stage.logs(InboxSet)
    stage.say("Now the statements")
    stage.rests()
