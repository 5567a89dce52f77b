"""`rules` and `rules test`."""

from contextlib import suppress
from typing import IO

import click
import msgspec
from msgspec.structs import asdict

from actors.clock import local_zone, now_ms
from machines.events.system import PolicyLoaded
from machines.failures.classes import RequestSize
from machines.policy.rules import delay_for
from machines.policy.settings import Policy, Recovery, Rule
from machines.policy.trial import Catalog, try_failure
from watchkeeper.cli.failure_file import FailureRow, read_rows
from watchkeeper.cli.output import (
    host_option,
    json_option,
    open_reader,
    print_json_lines,
    print_table,
    safe,
    supervisor_runs,
)
from watchkeeper.config import ConfigError, config_warnings, load_config
from watchkeeper.errors import UserError
from watchkeeper.explain.trials import TrialInWords, in_words
from watchkeeper.home import Home
from watchkeeper.hosts import setup_of, written
from watchkeeper.locales import ENGLISH

_TOKENS = click.IntRange(1, 10**9)
_ANSWER_S = 5


def _policy_in_force() -> Policy:
    try:
        policy = load_config(Home.locate().config).policy
    except ConfigError as error:
        loaded = open_reader().last_system(PolicyLoaded)
        if loaded is None or not supervisor_runs():
            raise
        click.echo(safe(f"{error} The supervisor keeps policy {loaded.version}, which is used here."), err=True)
        return loaded.policy
    for warning in config_warnings(policy):
        click.echo(safe(f"config.toml: {warning}"), err=True)
    return policy


def _catalog(policy: Policy, host: str, model: str | None) -> Catalog | None:
    """From the running supervisor. Its absence is told only if the answer may depend on it."""
    if supervisor_runs():
        from watchkeeper.cli import api  # slow to import

        with suppress(UserError):
            if answer := api.call("GET", "/api/models", params={"host": host}, timeout=_ANSWER_S):
                return msgspec.convert(answer, Catalog)
    absent = f"{written(host)} cannot be asked now"
    if policy.other_models:
        click.echo(f"{absent}, so it is taken to have every model that config.toml names.", err=True)
    if not model and any(rule.provider or rule.model for _, rule in policy.table):
        click.echo(f"{absent}, so rules for a provider or a model need --model.", err=True)
    return None


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def rules(context: click.Context, as_json: bool) -> None:
    """Print the rule table in force. The first matching rule that has attempts left wins.

    \b
    Examples:
      watchkeeper rules
      watchkeeper rules test --status 429 --message "Rate limit reached. Try again in 20s"
    """
    if context.invoked_subcommand:
        return
    policy = _policy_in_force()
    if as_json:
        print_json_lines({**asdict(rule), "name": name} for name, rule in policy.table)
        return
    rows = [(name, _condition(rule), *_consequence(policy.recovery, rule)) for name, rule in policy.table]
    print_table(("RULE", "WHEN", "ACTION", "TRIES", "WAIT"), rows)
    otherwise = "With no match, the session stops." if policy.recovery.enabled else "Recovery is off: no rule is used."
    click.echo(f"\nPolicy {policy.version}. {otherwise}")


def _condition(rule: Rule) -> str:
    parts = [
        f"status {', '.join(map(str, rule.codes))}" if rule.codes else rule.when,
        rule.provider and f"provider {rule.provider}",
        rule.model and f"model {rule.model}",
        rule.message and f'text has "{rule.message}"',
        rule.signal,
        "a wait is stated" if rule.stated_wait else "",
        f"{rule.repeats} in a row" if rule.repeats > 1 else "",
        "" if rule.enabled else "switched off",
    ]
    return "; ".join(filter(None, parts))


def _consequence(recovery: Recovery, rule: Rule) -> tuple[str, str, str]:
    tries = str(rule.max_attempts or f"for {recovery.patience_s / 3600:g} h")
    if not rule.action.startswith("continue"):
        return rule.action, "" if rule.action == "stop" else tries, ""
    delay = delay_for(recovery, rule, 1, stated_s=None, fraction=0)
    wait = f"{delay.cap_s:g} s" if delay.base_s >= delay.cap_s else f"{delay.base_s:g} s, doubling to {delay.cap_s:g} s"
    return f"{rule.action} {rule.to or ''}".strip(), tries, wait


@rules.command()
@click.argument("file", type=click.File(encoding="utf-8-sig"), required=False)
@click.option("--status", type=click.IntRange(0, 999), help="The HTTP status.")
@click.option("--code", help="The host's or the provider's error code.")
@click.option("--message", help="The error's text.")
@click.option("--model", metavar="PROVIDER/MODEL", help="The model that failed. The default is a new session's.")
@click.option("--used", type=_TOKENS, metavar="TOKENS", help="The size of the request that failed.")
@click.option("--window", type=_TOKENS, metavar="TOKENS", help="The model's context window. Needs --used.")
@click.option("--output-cap", type=_TOKENS, metavar="TOKENS", help="The room kept for the reply. Needs --used.")
@host_option("Whose codes and models apply.")
@json_option
@click.pass_context
def test(
    context: click.Context,
    file: IO[str] | None,
    status: int | None,
    code: str | None,
    message: str | None,
    model: str | None,
    used: int | None,
    window: int | None,
    output_cap: int | None,
    host: str,
    as_json: bool,
) -> None:
    """Show the class, rule, action and stated wait for a failure, or for each line of FILE.

    FILE is JSON Lines with the keys status, code and message; - reads standard input.

    \b
    Examples:
      watchkeeper rules test --status 402 --message "Insufficient Balance"
      watchkeeper rules test --status 400 --used 125000 --window 128000
      watchkeeper rules test errors.jsonl --json
    """
    given = FailureRow(status, code, message)
    if (file is None) == (given == FailureRow()):
        raise UserError("Give either FILE, or at least one of --status, --code and --message.")
    if used is None and (window or output_cap):
        raise UserError("--window and --output-cap say nothing without --used. Give that too.")
    policy, now, zone = _policy_in_force(), now_ms(), local_zone()
    catalog = _catalog(policy, host, model)
    assert context.parent

    def trial(row: FailureRow) -> TrialInWords:
        code = None if row.code is None else str(row.code)
        failure = setup_of(host).read_error(code, row.status or None, row.message, now, zone)
        return in_words(
            try_failure(policy, failure, catalog, model, RequestSize(used, window, output_cap)), ENGLISH.of(host)
        )

    trials = [trial(row) for row in (read_rows(file) if file else [given])]
    if as_json or context.parent.params["as_json"]:
        print_json_lines(trials)
        return
    rows = [
        (
            each.failure_class,
            each.rule or "(none)",
            f"{each.action} {each.to or ''}".strip(),
            "-" if each.wait_s is None else f"{round(each.wait_s, 3):.12g}",
            each.signal,
        )
        for each in trials
    ]
    print_table(("CLASS", "RULE", "ACTION", "WAIT_S", "DECIDED BY"), rows)
