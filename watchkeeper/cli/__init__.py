"""The `watchkeeper` command. A subcommand's module is imported only when it is used."""

import io
import sys
from importlib import import_module
from typing import Any

import click

from eventstore.errors import StorageError, UnknownSession
from watchkeeper.errors import UserError
from watchkeeper.hosts import HOSTS_COMMANDS

COMMANDS = {
    "run": "run:run",
    "login": "login:login",
    "demo": "demo:demo",
    "start": "control:start",
    "until": "until:until",
    "wait": "wait:wait",
    "stop": "control:stop",
    "status": "status:status",
    "answer": "answer:answer",
    "approve": "answer:approve",
    "deny": "answer:deny",
    "log": "log:log",
    "report": "report:report",
    "why": "why:why",
    "replay": "replay:replay",
    "export": "export:export",
    **HOSTS_COMMANDS,
    "handoff": "control:handoff",
    "brief": "brief:brief",
    "pause": "control:pause",
    "resume": "control:resume",
    "steer": "steer:steer",
    "notes": "steer:notes",
    "rules": "rules:rules",
    "plugin": "plugin:plugin",
    "pass": "login:pass_",
    "doctor": "doctor:doctor",
    "backup": "upkeep:backup",
    "forget": "upkeep:forget",
}


class _Commands(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # as on stderr, for what its encoding lacks
        return super().main(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, _, function = COMMANDS[cmd_name].partition(":")
        command: click.Command = getattr(import_module(module if "." in module else f"{__name__}.{module}"), function)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Each first sentence whole; click would cut most of them off."""
        commands = {name: self.get_command(ctx, name) for name in COMMANDS}
        with formatter.section("Commands"):
            formatter.write_dl([(name, each.get_short_help_str(200)) for name, each in commands.items() if each])

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except click.NoSuchCommand as error:  # click suggests only among commands that are loaded
            raise click.NoSuchCommand(error.command_name, possibilities=COMMANDS, ctx=ctx) from None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (UserError, StorageError, UnknownSession) as error:
            from watchkeeper.cli.output import safe

            raise click.ClickException(safe(str(error), keep_lines=True)) from error


@click.group("watchkeeper", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="watchkeeper", prog_name="watchkeeper")
def main() -> None:
    """Keeps long DeepSeek Harness sessions working while nobody watches, and shows why it did what it did.

    SESSION is an id, the start of one, or a title. Data and config.toml live in $WATCHKEEPER_HOME.

    \b
    Examples:
      watchkeeper demo
      watchkeeper run
      eval "$(_WATCHKEEPER_COMPLETE=bash_source watchkeeper)"   # completion; also zsh_source, fish_source
    """
