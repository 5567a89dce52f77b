"""`until`."""

import click

from watchkeeper.cli import api
from watchkeeper.cli.output import complete_session, json_option, print_result
from watchkeeper.errors import UserError


@click.command()
@click.argument("session", shell_complete=complete_session)
@click.argument("command", required=False)
@click.option("--keep-going/--no-keep-going", default=None, help="Whether to send the model back to open to-dos.")
@click.option("--clear", is_flag=True, help="Drop the command, and --keep-going too unless it is given.")
@json_option
def until(session: str, command: str | None, keep_going: bool | None, clear: bool, as_json: bool) -> None:
    """Have SESSION's chain go on until COMMAND passes, or until no to-do is open.

    COMMAND runs whenever the chain comes to rest, or at once if it has, in its directory and under its sandbox.

    \b
    Examples:
      watchkeeper until 3f2a "make test"
      watchkeeper until 3f2a --keep-going
      watchkeeper until 3f2a --clear
    """
    if clear and command is not None:
        raise UserError("Give a command or --clear, and not both.")
    body: dict[str, object] = {"command": None, "keep_going": False} if clear else {}
    body |= {key: value for key, value in (("command", command), ("keep_going", keep_going)) if value is not None}
    if not body:
        raise UserError("Give a command, --keep-going, --no-keep-going or --clear.")
    row = api.call("POST", f"{api.session_path(api.named(session))}/until", body)
    check = row["check"] or {}
    wanted = [f"`{check.get('command')}` passes"] * bool(check.get("command"))
    wanted += ["no to-do is open"] * bool(check.get("keep_going"))
    print_result(row, as_json, f"It goes on until {' and '.join(wanted)}." if wanted else "It has no check now.")
