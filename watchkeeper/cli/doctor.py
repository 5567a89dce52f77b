"""`watchkeeper doctor`."""

import click
import msgspec

from watchkeeper import alerts
from watchkeeper.cli import api
from watchkeeper.cli.output import host_option, json_option, print_json_lines, safe
from watchkeeper.config import load_config
from watchkeeper.errors import UserError
from watchkeeper.home import Home
from watchkeeper.hosts import FIRST_HOST
from watchkeeper.upkeep.checkup import check_up, hosts_to_check
from watchkeeper.upkeep.health import Finding, Health

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}
_ANSWER_S = 5
_HOST_ANSWER_S = 20


@click.command()
@click.option("--send-alert", is_flag=True, help="Also send a test alert to each configured URL.")
@host_option(f"Check only this host. Default: those in use, or else {FIRST_HOST}.", None)
@json_option
def doctor(host: str | None, send_alert: bool, as_json: bool) -> None:
    """Check the host, its key, sandbox and plugin, the config, the log and alerts, and say how to mend what is wrong.

    It exits with 1 if it finds a problem.

    \b
    Example:
      watchkeeper doctor --send-alert
    """
    home = Home.locate()
    try:
        health = msgspec.convert(api.call("GET", "/api/health", timeout=_ANSWER_S), Health)
        obstacles = {each: _obstacles(each) for each in hosts_to_check(health, host) if health.hosts.get(each)}
        findings = list(check_up(home, health, obstacles, host))
    except api.SupervisorDown:
        findings = list(check_up(home, None, asked=host))
    except UserError:
        silent = Finding("supervisor", "problem", "it is there but does not answer", "End it, and run it again.")
        findings = [silent if each.check == "supervisor" else each for each in check_up(home, None, asked=host)]
    if send_alert:
        findings.append(_test_alert(home))
    if as_json:
        print_json_lines(findings)
    for finding in () if as_json else findings:
        result = click.style(f"{finding.result:<8}", fg=_COLOURS[finding.result])
        click.echo(f"{result} {finding.check:<11} {safe(finding.detail)}")
        if finding.remedy:
            click.echo(f"{'':<21}{safe(finding.remedy)}")
    if any(finding.result == "problem" for finding in findings):
        raise SystemExit(1)


def _obstacles(host: str) -> list[Finding]:
    try:
        return msgspec.convert(
            api.call("GET", "/api/obstacles", params={"host": host}, timeout=_HOST_ANSWER_S), list[Finding]
        )
    except UserError:
        return [Finding(host, "problem", "it is connected but does not answer", "End it, and start it again.")]


def _test_alert(home: Home) -> Finding:
    import anyio

    try:
        urls = load_config(home.config).alert_urls
        if not urls:
            raise UserError("there is no URL to send it to")
        anyio.run(alerts.send_alert, urls, "watchkeeper", "This is the test alert that you asked for.")
    except UserError as error:
        return Finding("test alert", "problem", str(error), f"Check the urls under [alerts] in {home.config}.")
    return Finding("test alert", "ok", "sent")
