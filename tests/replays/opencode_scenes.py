"""The main paths again, on opencode."""

from functools import partial

from tests.e2e.asking import asked
from tests.e2e.scenes import held
from tests.replays.handoff_scenes import BRIEF, at
from tests.replays.recovery_scenes import DONE
from tests.replays.stage import scene
from watchkeeper.demo.model import Reply, bash

on_opencode = partial(scene, "opencode")


@on_opencode()
def opencode_hands_off_a_full_context(stage):
    stage.model.script(BRIEF, summary=True)
    stage.begin(at(400_000), bash("echo lexer ported", input_tokens=860_000), DONE)
    stage.follow()
    stage.rests()


@on_opencode(recovery={"fallback_models": ["backup/backup-1"]})
def opencode_is_taken_out_of_a_long_wait_by_a_fallback(stage):
    stage.begin(Reply("Rate limit reached", status=429, headers={"retry-after": "3000"}), DONE)
    stage.rests(2)


@on_opencode()
def opencode_is_killed_and_the_note_is_read_once(stage):
    never, _ = held(DONE)
    stage.begin(never, DONE)
    stage.asked(1)
    stage.note_is(note := stage.note("Keep the old error messages."), "delivered")
    stage.lab.kill()
    stage.note_is(note, "read")
    stage.rests(2)


@on_opencode()
def opencode_fails_a_check_and_then_passes_it(stage):
    stage.model.script(DONE, bash("echo done > ported"), DONE)
    stage.first = stage.session = stage.product.start("Port the parser to the new AST", until="test -e ported")
    stage.rests(2)


@on_opencode()
def opencode_asks_for_an_approval_and_gets_it(stage):
    stage.begin(bash("touch approved"), DONE)
    stage.product.api("POST", f"/api/requests/{asked(stage.product, stage.session)['id']}/approve")
    stage.rests()
