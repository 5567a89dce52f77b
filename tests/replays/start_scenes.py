"""Tasks that are held until another chain has finished."""

from tests.e2e.scenes import held
from tests.replays.recovery_scenes import BAD_KEY, DONE
from tests.replays.stage import scene


def _held_behind_a_stop(stage):
    stage.begin(BAD_KEY, DONE, DONE)
    stage.reaches("stopped")
    earlier = stage.session
    stage.first = stage.session = stage.product.start("Document the parser", after=earlier)
    stage.reaches("stopped")
    return earlier


@scene()
def held_task_starts_once_the_earlier_chain_is_mended(stage):
    earlier = _held_behind_a_stop(stage)
    stage.product.cli("resume", earlier)
    stage.rests()


@scene()
def person_starts_a_held_task_that_they_had_stopped(stage):
    slow, go = held(DONE)
    stage.begin(slow, DONE)
    stage.asked(1)
    stage.first = stage.session = stage.product.start("Document the parser", after=stage.session)
    stage.post("handoff")
    stage.post("stop")
    stage.post("resume")
    stage.rests()
    go.set()


@scene()
def persons_message_starts_a_held_task(stage):
    _held_behind_a_stop(stage)
    stage.say("Do not wait for that")
    stage.rests()
