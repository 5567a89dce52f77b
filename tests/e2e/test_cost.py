"""What a chain costs, with all that works for it, and the budgets that stop it."""

import json
import subprocess
import uuid
from datetime import date, datetime, time
from pathlib import Path

import pytest

from machines.events import decisions as d
from machines.events import inputs as i
from tests.alert_server import AlertServer
from tests.e2e.product import QUICK, Product
from tests.e2e.scenes import held
from tests.lab import until
from watchkeeper.demo.model import Reply, ToolCall, bash, todos

pytestmark = pytest.mark.dsh

FLASH, BACKUP = "deepseek-official/deepseek-flash", "backup/backup-1"
# An uncached token costs $0.0001, so a call of 10,000 costs $1.
PRICED = QUICK + f'[prices."{FLASH}"]\ninput = 100\ncache_read = 10\ncache_write = 200\noutput = 0\n'
DOLLAR = 10_000
COMMIT = "git -c user.name=test -c user.email=test@example.invalid commit -qm work"


@pytest.fixture(scope="module")
def shared_product(tmp_path_factory):
    """With subagents that may have subagents, and a review of some tool calls."""
    patch = tmp_path_factory.mktemp("patch") / "deep.patch.yml"
    reviewer = {"id": "reviewer", "name": str(Path(__file__).with_name("reviewer.mjs"))}
    patch.write_text(json.dumps([{"id": "subagent", "config": {"maxDepth": 2}}, {"insert": [reviewer]}]))
    with Product(patches=[patch]) as running:
        yield running


def says(text, tokens=DOLLAR, **more):
    return Reply(text, input_tokens=tokens, **more)


def delegates(marker, tokens=DOLLAR):
    return Reply(tools=[ToolCall("subagent", {"description": "help", "prompt": marker})], input_tokens=tokens)


def script(product, *replies, **options):
    product.model.script(*replies, marker=(marker := uuid.uuid4().hex), **options)
    return marker


def spends_for_ever(product):
    return script(product, lambda _: bash(f"echo {uuid.uuid4()}", input_tokens=DOLLAR), repeat=True)


def chain_of(product, session, *options):
    (chain,) = (row for row in product.rows("report", *options) if session in row.get("sessions", ()))
    return chain


def parts_of(chain, *keys):
    return {part["purpose"]: tuple(part[key] for key in keys) for part in chain["cost"]["parts"]}


def repository(product):
    """With a file that was changed before the chain began."""
    (path := product.lab.root / uuid.uuid4().hex).mkdir()
    subprocess.run(
        f"git init -q; seq 5 | tee a > b; git add .; {COMMIT}; echo mine | tee -a a >> b",
        shell=True,
        cwd=path,
        check=True,
    )
    return path


def start_in(product, directory, *replies):
    return product.start(script(product, *replies), directory=str(directory), permission="danger-full-access")


def files_of(product, session):
    return {file["path"]: (file["added"], file["removed"]) for file in chain_of(product, session)["changes"]["files"]}


def waits(product, session):
    return product.api("GET", f"/api/sessions/{session}/wait").json()


def test_the_report_has_the_answer_the_todos_and_the_cost_everywhere_and_redacts_them(product):
    product.configure(PRICED)
    secret = "ghp_" + "a1B2" * 9
    answer = says(f"Half-WORD done \u202e<b> with {secret}.\nShall I go on?", cache=(6000, 1000))
    task = script(product, todos(["Read"], ["Port-WORD\u202e", "Test-WORD"]), answer)
    session = product.start(f"Title-WORD {task}")
    said = waits(product, session)["answer"]

    chain = chain_of(product, session)
    assert said.startswith("Half-WORD done") and said.endswith("Shall I go on?") and secret not in said
    assert (chain["outcome"], chain["answer"]) == ("unfinished", said)
    assert chain["todos"] == ["Port-WORD\u202e", "Test-WORD"]
    assert chain["directory"] == str(product.lab.work)
    uncached = product.model.requests(marker=task)[0].tokens + 3000
    assert parts_of(chain, "input_tokens", "cache_read_tokens", "cache_write_tokens") == {
        "step": (uncached, 6000, 1000)
    }
    assert chain["cost"]["usd"] == pytest.approx(uncached / DOLLAR + 0.06 + 0.2)
    (served,) = (each for each in product.api("GET", "/api/report").json()["chains"] if each["session"] == session)
    assert [served[key] for key in ("answer", "todos", "cost")] == [chain[key] for key in ("answer", "todos", "cost")]
    for text in (product.cli("report").stdout, product.api("GET", "/report").text):
        for part in (
            "Shall I go on?",
            "done \\u202e",
            "Port-WORD\\u202e",
            "Test-WORD",
            str(product.lab.work),
            f"${chain['cost']['usd']:.2f}",
            "6,000 cache",
            "not in git",
        ):
            assert part in text
    assert "&lt;b&gt; with" in text

    assert "Shall I go on?" not in product.cli("export", session).stdout
    assert chain_of(product, session, "--redact")["cost"] == chain["cost"]
    commands = (("report", "--redact"), ("report", "--redact", "--json"), ("export", session, "--redact"))
    for text in (*(product.cli(*each).stdout for each in commands), product.api("GET", "/api/report?redact=true").text):
        assert "[redacted]" in text and "WORD" not in text and str(product.lab.work) not in text


def test_the_files_are_those_that_the_chain_changed_and_its_end_alerts_once(product):
    project = repository(product)
    work = bash(f"echo theirs >> a; seq 3 > new-WORD; git add new-WORD; {COMMIT}")
    with AlertServer() as alerts:
        product.configure(f'{QUICK}[alerts]\non_end = true\nurls = ["{alerts.url}"]\n')
        session = start_in(product, project, work, Reply("Overloaded", status=529), Reply("Done"), bash("sed -i 1d a"))
        waits(product, session)
        product.rests(session)
        (alert,) = alerts.received
        assert "The work has ended: finished." in alert["message"]
        (project / "a").write_text("mine\n" * 9)
        assert files_of(product, session) == {"new-WORD": (3, 0), "a": (1, 0)}
        product.lab.prompt(session, "One more thing.")
        product.turn_ends(session, 3)
        waits(product, session)
        until(lambda: len(alerts.received) == 2, "the second end")
    for text in (product.cli("report").stdout, product.api("GET", "/report").text):
        assert "2 files changed, +4 -1" in text and "a | +1 -1" in text
    for command in (("report", "--redact"), ("export", session, "--redact")):
        assert "WORD" not in product.cli(*command).stdout


def test_each_model_has_its_own_price_and_an_unknown_one_is_not_zero(product):
    limited = Reply("Overloaded", status=529)
    product.configure(QUICK + f'fallback_models = ["{BACKUP}"]\nswitch_after = 1\n')
    task = script(product, bash("true", input_tokens=100_000), limited, says("Done", cache=(4000, 0)))
    session = product.start(task)
    waits(product, session)

    cost = chain_of(product, session)["cost"]
    backup, flash = cost["parts"]
    assert (backup["model"], backup["input_tokens"], backup["cache_read_tokens"]) == (BACKUP, 6000, 4000)
    assert (cost["usd"], backup["usd"], cost["known_usd"]) == (None, None, flash["usd"])
    assert 0.005 < flash["usd"] < 0.1  # by the list, at any time of day
    assert f"at least ${flash['usd']:.3f} (no price for {BACKUP})" in product.cli("report").stdout

    product.configure(QUICK + f'[prices."{BACKUP}"]\ninput = 100\noutput = 0\n')
    assert chain_of(product, session)["cost"]["usd"] == pytest.approx(flash["usd"] + 1)


def test_a_review_is_counted_and_a_broken_stream_makes_the_total_a_lower_bound(product):
    product.configure(PRICED)
    product.model.script(says("Allowed", 2 * DOLLAR), marker="the-review")
    broken = Reply("It is nearly", fault="eof")
    task = script(product, bash("echo to-be-reviewed", input_tokens=DOLLAR), broken, says("Done"))
    session = product.start(task, budget={"usd": 100})
    assert waits(product, session)["result"] == "done"

    cost = chain_of(product, session)["cost"]
    assert [(part["purpose"], part["usd"]) for part in cost["parts"]] == [("step", 2), ("other", None), ("other", 2)]
    assert (cost["usd"], cost["known_usd"]) == (None, 4)
    assert "at least $4.00 (some calls have no record of their usage)" in product.cli("report").stdout


def test_nested_subagents_briefs_and_compactions_are_counted(product):
    product.configure(PRICED)
    grandchild = script(product, says("Deep", 3 * DOLLAR))
    child = script(product, delegates(grandchild), says("Waiting"), says("Found"))
    task = script(product, delegates(child), says("Waiting"), says("Done"), repeat=True)
    session = product.start(task)
    waits(product, session)
    product.model.script(says("Too short.", 2 * DOLLAR), session=session, summary=True, repeat=True)
    product.lab.call("commands/execute", agentId=session, line="/compact", submittedAttachments=[])
    product.cli("handoff", session)
    successor = product.successor(session)
    product.rests(session)
    product.rests(successor)

    chain = chain_of(product, successor)
    parts = parts_of(chain, "calls", "usd")
    assert (parts["subagent"], parts["compaction"], parts["brief"]) == ((4, 6), (1, 2), (3, 6))  # all three refused
    assert (chain["compactions"], chain["prompt_tokens"]) == (1, round(chain["cost"]["usd"] * DOLLAR))
    assert product.state(successor).meter.spent_tokens == chain["prompt_tokens"] + chain["output_tokens"]

    for _ in range(2):
        product.api("POST", "/api/import", json={"path": str(product.lab.launcher.dsh_home)}).raise_for_status()
    del parts["brief"], parts["step"]
    assert parts.items() <= parts_of(chain_of(product, f"{session}@imported"), "calls", "usd").items()


@pytest.mark.parametrize(("budget", "reason"), [({"usd": 4.5}, "money-budget"), ({"tokens": 45_000}, "token-budget")])
def test_a_subagent_is_stopped_while_it_runs(product, budget, reason):
    product.configure(PRICED)
    spender = spends_for_ever(product)
    child = script(product, delegates(spender, 1), says("Waiting", 1), repeat=True)
    session = product.start(script(product, delegates(child, 1), says("Waiting", 1), repeat=True), budget=budget)

    assert waits(product, session)["result"] == "needs-you"
    assert product.state(session).stop.reason == reason
    assert len(product.model.requests(marker=spender)) == 5
    assert {each.why.reason for each in product.events(session, d.SubagentHeld)} == {reason}
    product.rests(session)
    product.cli("replay", session)
    if reason == "money-budget":
        why = " ".join(product.cli("why", session).stdout.split())
        assert "it has cost $5.00, and its budget is $4.50" in why and "at your price" in why
        cheaper = product.lab.root / "cheaper.toml"
        cheaper.write_text(PRICED.replace("input = 100", "input = 1"))
        (compared,) = product.rows("replay", session, "--policy", cheaper)
        assert (compared["result"], compared["did"][0]["type"]) == ("different", "subagent.held")
    product.cli("resume", session)
    assert waits(product, session)["result"] == "done"
    assert "It stopped any subagent too" in product.model.requests(session=session)[-1].user_text


def test_a_money_budget_on_a_model_with_no_price_stops_before_its_first_call(product):
    task = script(product, says("Done"))
    started = product.cli("start", task, "--model", BACKUP, "--budget", "usd=2", "--wait", "--json", check=False)
    session = json.loads(started.stdout)["session"]
    assert started.returncode == 4
    assert f"the cost of {BACKUP} is unknown" in product.cli("status").stdout
    product.cli("resume", session)
    until(lambda: len(product.events(session, d.Stopped)) == 2, "a second stop")
    assert not product.model.requests(marker=task)

    product.configure(QUICK + f'[prices."{BACKUP}"]\ninput = 100\noutput = 0\n')
    product.cli("resume", session)
    assert waits(product, session)["answer"] == "Done"
    refused = product.cli("start", "x", "--budget", "day_usd=2", check=False)
    assert 'no unit "day_usd". It has: tokens, hours, usd.' in refused.stderr


def test_what_ran_unwatched_counts_once_and_the_days_budget_outlasts_a_restart(product):
    product.configure(PRICED)
    midnight = int(datetime.combine(date.today(), time()).timestamp() * 1000)
    thinking, release = held(bash("echo theirs >> a", input_tokens=DOLLAR))
    child = script(product, bash("true", input_tokens=DOLLAR), thinking, says("Found"))
    project = repository(product)
    session = start_in(product, project, delegates(child), says("Waiting"), says("Done"))
    until(lambda: len(product.model.requests(marker=child)) == 2 and product.events(session, i.TurnEnded), "the child")
    product.kill()
    release.set()
    product.turn_ends(session, 2)
    assert parts_of(chain_of(product, session), "calls")["subagent"] == (1,)
    (project / "later").write_text("mine")
    for _ in range(2):
        product.run()
        assert waits(product, session)["answer"] == "Done"
        assert parts_of(chain_of(product, session), "calls", "usd") == {"step": (3, 3), "subagent": (3, 3)}
        today = product.api("GET", f"/api/report?since={midnight}").json()["cost"]["known_usd"]
        product.kill()
    assert chain_of(product, session)["answer"] == "Done"  # with no supervisor
    assert files_of(product, session) == {"a": (1, 0)} and not list(product.home.baselines.iterdir())

    product.run().configure(PRICED + f"[budget]\nday_usd = {today + 1.5}\n")
    spender = spends_for_ever(product)
    stopped = product.start(spender)
    assert product.reaches(stopped, "stopped").stop.reason == "day-budget"
    assert len(product.model.requests(marker=spender)) == 2
    other = product.start(task := script(product, says("Done")))
    assert product.reaches(other, "stopped").stop.reason == "day-budget"
    assert not product.model.requests(marker=task)
    product.cli("resume", other)
    assert waits(product, other)["answer"] == "Done"

    assert (product.home.spending / session).exists()
    product.cli("forget", session)
    assert not (product.home.spending / session).exists()
