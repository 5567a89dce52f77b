"""`start`, `stop`, `handoff`, `pause` and `resume`."""

from pathlib import Path
from typing import Any

import click
import msgspec

from watchkeeper.cli import api
from watchkeeper.cli.output import (
    complete_session,
    host_option,
    json_option,
    open_reader,
    print_json,
    print_result,
    safe,
)
from watchkeeper.cli.wait import need_in, timeout_option, wait_and_exit
from watchkeeper.errors import UserError
from watchkeeper.explain.phrases import short_id
from watchkeeper.hosts import written

_WITH_HOST_STARTING_S = 150


def _limits(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, float]:
    try:
        pairs = (each.partition("=") for each in given)
        return {unit: msgspec.json.decode(amount, type=int | float) for unit, _, amount in pairs}
    except msgspec.DecodeError:
        raise click.BadParameter("give a unit and a number, such as usd=5, tokens=2000000 or hours=1.5") from None


@click.command()
@click.argument("task")
@click.option("--cwd", type=click.Path(exists=True, file_okay=False, path_type=Path), default=".", metavar="DIR",
              help="Where the session works. Default: here.")  # fmt: skip
@host_option("Default: the one that `run` started, or else the one that is connected.", None)
@click.option("--until", metavar="COMMAND", help="Send the model back until this passes, in the session's sandbox.")
@click.option("--keep-going", is_flag=True, help="Send the model back while to-dos are open.")
@click.option("--model", metavar="PROVIDER/MODEL", help="The model of this chain. The host's default stays as it is.")
@click.option("--permission", metavar="MODE", help="The permission mode of this chain, such as read-only.")
@click.option("--goal", is_flag=True, help="Make TASK a goal too, which the host pursues round after round.")
@click.option("--budget", multiple=True, callback=_limits, metavar="UNIT=N",
              help="This chain's own budget: usd=N, tokens=N or hours=N. Repeat it for several.")  # fmt: skip
@click.option("--after", metavar="SESSION", shell_complete=complete_session,
              help="Hold TASK until that chain has finished.")  # fmt: skip
@click.option("--wait", is_flag=True, help="Then do as `wait` does. The id goes to standard error.")
@timeout_option
@json_option
def start(task: str, cwd: Path, wait: bool, timeout: int | None, as_json: bool, **options: object) -> None:
    """Open a session, give it TASK (- reads standard input), and print its id.

    \b
    Examples:
      watchkeeper start "Port the parser to the new AST, and keep the tests green"
      watchkeeper start "Fix the failing test" --until "make test" --wait --timeout 1h
      watchkeeper start "Update the manual" --after 3f2a --budget hours=2
    """
    if timeout is not None and not wait:
        raise UserError("--timeout limits the wait, so it needs --wait.")
    body = {"task": api.text_argument(task), "directory": str(cwd.resolve()), **options}
    api.await_starting_supervisor()
    row = api.call("POST", "/api/sessions", body, timeout=_WITH_HOST_STARTING_S)
    if wait:
        click.echo(safe(row["session"]), err=True)
        wait_and_exit(row["session"], timeout, as_json)
    else:
        print_result(row, as_json, row["session"])


@click.command()
@click.argument("session", shell_complete=complete_session)
@json_option
def stop(session: str, as_json: bool) -> None:
    """Stop SESSION's chain, as Stop in its host does: its turn, its goal, a planned retry or a handoff.

    Nothing starts there again until you write or `resume`.

    \b
    Example:
      watchkeeper stop 3f2a
    """
    row = api.call("POST", f"{api.session_path(api.named(session))}/stop", timeout=_WITH_HOST_STARTING_S)
    print_result(
        row, as_json, f"Stopped {row['session']}" if row["stopped"] else "It has ended, so nothing was stopped."
    )


@click.command()
@click.argument("session", shell_complete=complete_session)
@click.option("--note", default="", metavar="TEXT", help="Direction for the brief and the successor.")
@click.option("--preset", metavar="NAME", help="Give the successor another DSH preset or opencode agent.")
@click.option("--edit", is_flag=True, help="Open the brief in $EDITOR first.")
@click.option("--dry-run", is_flag=True, help="Only print the brief.")
@click.option("--cancel", is_flag=True, help="Call off a handoff that is under way.")
@click.option("--auto/--no-auto", default=None, help="Only turn automatic handoff on or off for this chain.")
@json_option
def handoff(
    session: str,
    note: str,
    preset: str | None,
    edit: bool,
    dry_run: bool,
    cancel: bool,
    auto: bool | None,
    as_json: bool,
) -> None:
    """Hand SESSION off to a fresh one: at once when it is idle, else at its next step boundary.

    \b
    Examples:
      watchkeeper handoff 3f2a --note "Leave the docs for last"
      watchkeeper handoff 3f2a --dry-run
      watchkeeper handoff 3f2a --no-auto
    """
    if sum((edit, dry_run, cancel, auto is not None)) > 1 or ((note or preset) and (cancel or auto is not None)):
        raise UserError("Give only one of --edit, --dry-run, --cancel and --auto; the last two take no other option.")
    path = f"{api.session_path(api.resolved(session) if edit else api.named(session))}/handoff"
    if cancel:
        print_result(api.call("POST", f"{path}/cancel"), as_json, "The handoff is called off.")
    elif auto is not None:
        row = api.call("POST", f"{path}/auto", {"enabled": auto})
        print_result(row, as_json, f"Automatic handoff is {'on' if auto else 'off'} for this chain.")
    elif dry_run:
        preview = api.call("POST", f"{path}/preview", {"note": note}, timeout=None)
        print_result(preview, as_json, preview["brief"], keep_lines=True)
    else:
        _hand_off(path, {"note": note, "preset": preset, **(_edited_brief(path, note) if edit else {})}, as_json)


def _edited_brief(path: str, note: str) -> dict[str, object]:
    preview = api.call("POST", f"{path}/preview", {"note": note}, timeout=None)
    draft = preview["brief"].removesuffix("\n") + "\n"
    saved = click.edit(draft.encode(), extension=".md", require_save=False) or b""
    try:
        brief = api.saved_text(saved)
    except UnicodeDecodeError as error:
        from tempfile import NamedTemporaryFile

        with NamedTemporaryFile(prefix="brief-", suffix=".md", delete=False) as kept:
            kept.write(saved)
        raise UserError(
            f"The brief was not saved as UTF-8, so nothing was handed off. It is in {kept.name}."
        ) from error
    if not brief.strip():
        raise UserError("The brief is empty, so nothing was handed off.")
    return {"brief": brief, "as_of": preview["as_of"]}


def _hand_off(path: str, body: dict[str, object], as_json: bool) -> None:
    try:
        row = api.call("POST", path, body)
    except UserError:
        if "brief" in body:
            click.echo(f"Your edited brief was not used:\n\n{safe(str(body['brief']), keep_lines=True)}\n", err=True)
        raise
    if row["state"] not in ("briefing", "handed-off"):
        print_result(row, as_json, "It hands off at its next step boundary.")
        return
    if row["state"] == "briefing":
        _say_why_it_waits(row["host"])
    row = api.call("GET", f"{api.session_path(row['session'])}/handoff/wait", timeout=None)
    if row["state"] != "handed-off":
        why = need_in(row) if row["needs_person"] else "called off"
        raise UserError(f"The handoff did not finish, and the session is still usable: {why}")
    print_result(row, as_json, f"Handed off to {row['successor']}")


def _say_why_it_waits(host: str) -> None:
    doing = (
        "Writing the brief."
        if api.is_connected(host)
        else f"{written(host)} is down, so the handoff waits until it is back."
    )
    click.echo(f"{doing} Ctrl-C ends only this wait; `--cancel` calls the handoff off.", err=True)


def _for_one_or_all(verb: str, session: str | None, everything: bool) -> dict[str, Any]:
    if (session is None) != everything:
        raise UserError(f"Name one session, or {verb} them all with `watchkeeper {verb} --all`.")
    row: dict[str, Any] = api.call(
        "POST", f"{api.session_path(api.named(session))}/{verb}" if session else f"/api/{verb}"
    )
    return row


@click.command()
@click.argument("session", required=False, shell_complete=complete_session)
@click.option("--all", "everything", is_flag=True, help="Every session, new ones too.")
@json_option
def pause(session: str | None, everything: bool, as_json: bool) -> None:
    """Have watchkeeper start nothing in SESSION's chain: no retry, switch or automatic handoff.

    A running turn goes on; `stop` ends that. A loop, or a goal that calls no tool, is stopped.

    \b
    Examples:
      watchkeeper pause 3f2a
      watchkeeper pause --all
    """
    row = _for_one_or_all("pause", session, everything)
    print_result(row, as_json, "Paused: watchkeeper starts nothing until you resume. A running turn goes on.")


@click.command()
@click.argument("session", required=False, shell_complete=complete_session)
@click.option("--all", "everything", is_flag=True, help="End a `pause --all`.")
@click.option("--stopped", is_flag=True, help="Every session that watchkeeper has stopped, one after another.")
@json_option
def resume(session: str | None, everything: bool, stopped: bool, as_json: bool) -> None:
    """End a pause, restart a stopped session, retry now, or reopen a session that was handed off.

    It also resets the chain's caps on resumes and handoffs.

    \b
    Examples:
      watchkeeper resume 3f2a
      watchkeeper resume --stopped
      watchkeeper resume --all
    """
    if stopped:
        if session or everything:
            raise UserError("--stopped takes neither a session nor --all.")
        _resume_stopped(as_json)
        return
    row = _for_one_or_all("resume", session, everything)
    print_result(row, as_json, "The pause of all sessions is over." if everything else f"Resumed {row['session']}")


def _resume_stopped(as_json: bool) -> None:
    click.echo("Sessions that share a provider are resumed `recovery.stagger_s` apart.", err=True)
    body, answer = {"as_of": open_reader().last_id()}, None
    while answer is None:
        try:
            answer = api.call("POST", "/api/resume/stopped", body, timeout=None)
        except api.NoAnswer:
            if not api.comes_back():
                raise UserError(
                    "The supervisor ended midway. `watchkeeper status` shows what is still stopped."
                ) from None
    if as_json:
        print_json(answer)
        return
    lines = [f"Resumed {session}" for session in answer["resumed"]]
    lines += [f"Left {short_id(session)} as it is: {why}" for session, why in answer["left"].items()]
    click.echo("\n".join(map(safe, lines)) or "No session is stopped.")
