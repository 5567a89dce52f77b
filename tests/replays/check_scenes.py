"""The person's check, and the rounds that follow when it fails."""

from machines.events import decisions as d
from machines.events import inputs as i
from tests.e2e.scenes import held
from tests.replays.recovery_scenes import DONE
from tests.replays.stage import scene
from watchkeeper.demo.script import Reply, bash


def _begin(stage, command, *replies, **options):
    stage.model.script(*replies)
    stage.first = stage.session = stage.product.start("Port the parser to the new AST", until=command, **options)


@scene()
def check_fails_until_it_is_given_up_and_passes_after_a_resume(stage):
    _begin(stage, "test -e ported", DONE, DONE, DONE, bash("touch ported"), DONE)
    stage.logs(d.RoundsEnded)
    stage.rests(3)
    stage.post("resume")
    stage.rests(4)


@scene()
def check_is_called_off_by_a_note_a_pause_and_another_command_that_fails_past_the_budget(stage):
    _begin(stage, "sleep 600", DONE, Reply("Done.", input_tokens=200_000), budget={"tokens": 100_000})
    stage.reaches("checking")
    stage.note("Keep the old error messages")
    stage.reaches("checking", 2)
    stage.product.api("POST", "/api/pause")
    stage.logs(d.CheckCalledOff, 2)
    stage.post("resume")
    stage.product.api("POST", "/api/resume")
    stage.reaches("checking", 3)
    stage.post("until", command="false")
    stage.reaches("stopped")
    stage.rests(2)


@scene(recovery={"overdue_s": 0.5})
def check_is_left_to_the_person_after_an_unwatched_turn_and_after_a_long_absence(stage):
    slow, go = held(DONE)
    _begin(stage, "true", slow, DONE)
    stage.asked(1)
    stage.product.kill()
    go.set()
    stage.dsh_ends_turn(1)
    stage.passes(stage.lab.events(stage.session, "turn/end")[-1]["time"] + 500)
    stage.product.run()
    stage.reaches("stopped")
    stage.post("resume")
    stage.logs(i.Checked)
    stage.rests()
    stage.product.kill()
    stage.say("And the lexer")
    stage.dsh_ends_turn(2)
    stage.product.run()
    stage.reaches("stopped", 2)
    stage.rests(2)
