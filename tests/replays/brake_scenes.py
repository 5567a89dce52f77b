"""Work that goes round in circles, and a tool that stays silent."""

from machines.events import decisions as d
from tests.e2e.scenes import job
from tests.replays.stage import scene
from watchkeeper.demo.model import Reply, bash


@scene(brake={"repeats": 2})
def loop_is_redirected_and_then_stopped(stage):
    stage.begin(*[bash("echo 1 failed; exit 1", "Run the tests")] * 6)
    stage.reaches("stopped")
    stage.rests(turn=2)


@scene(brake={"idle_rounds": 1})
def idle_goal_rests_until_its_job_reports(stage):
    start, flag = job(stage.product)
    stage.begin(start, Reply("The build has started."))
    stage.rests()
    stage.model.script(Reply("Still waiting.", delay_s=0.3), repeat=True)
    stage.lab.call("goals/create", agentId=stage.session, request={"objective": "Ship it", "maxGoalRounds": 99})
    stage.logs(d.Notified)
    flag.touch()
    stage.reaches("stopped")
    stage.rests()


@scene(alerts={"silent_tool_s": 0.5})
def silent_tool_alerts_and_finishes(stage):
    stage.begin(bash("until [ -e built ]; do sleep 0.05; done"), Reply("It is built."))
    stage.logs(d.Notified)
    (stage.lab.work / "built").touch()
    stage.rests()
