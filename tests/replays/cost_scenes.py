"""Budgets that count subagents and money."""

import uuid

from machines.events.inputs import FilesMeasured
from tests.replays.stage import scene
from watchkeeper.demo.model import Reply, ToolCall, bash


@scene(budget={"usd": 2}, prices={"deepseek-official/deepseek-flash": {"input": 10, "output": 10}})
def subagent_spends_the_money_budget_and_is_stopped(stage):
    search = "Find every caller of the old parser"
    stage.model.script(lambda _: bash(f"echo {uuid.uuid4()}", input_tokens=80_000), marker=search, repeat=True)
    stage.begin(Reply(tools=[ToolCall("subagent", {"description": "Search", "prompt": search})]), Reply("Searching."))
    stage.reaches("stopped")
    stage.rests()


@scene(alerts={"on_end": True})
def end_of_the_work_alerts_when_asked_for(stage):
    stage.begin(bash("true", "Run the tests"), Reply("They pass."))
    stage.logs(FilesMeasured)
    stage.rests()
