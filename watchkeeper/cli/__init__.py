"""The `watchkeeper` command. A subcommand's module is imported only when it is used."""

import gc
import io
import sys
from importlib import import_module
from typing import Any

import click

from eventstore.errors import StorageError, UnknownSession
from watchkeeper.errors import UserError
from watchkeeper.hosts import HOSTS_COMMANDS

# Where each is, and its line in `--help`.
COMMANDS = {
    "run": ("run:run", "Start the supervisor and a host."),
    "login": ("login:login", "Print the addresses that log a browser in."),
    "demo": ("demo:demo", "Play a night's incidents on a real host and a scripted model."),
    "start": ("control:start", "Give a task to a new session."),
    "until": ("until:until", "Keep a chain going until a command passes."),
    "wait": ("wait:wait", "Wait for a chain to end, and exit with its outcome."),
    "stop": ("control:stop", "Stop a chain's work."),
    "status": ("status:status", "Show what each session is doing."),
    "answer": ("answer:answer", "Answer the model's question."),
    "approve": ("answer:approve", "Allow a tool call, or accept a plan."),
    "deny": ("answer:deny", "Refuse a tool call, send a plan back, or skip a question."),
    "log": ("log:log", "Show what happened."),
    "report": ("report:report", "Sum up the night: outcomes, answers, changed files and cost."),
    "why": ("why:why", "Explain a handoff, retry, switch or stop."),
    "replay": ("replay:replay", "Go through a session or a recording again."),
    "export": ("export:export", "Write a chain as one recording, with secrets masked."),
    **HOSTS_COMMANDS,
    "handoff": ("control:handoff", "Hand a session off to a fresh one."),
    "brief": ("brief:brief", "Print what a successor would be told."),
    "pause": ("control:pause", "Hold back retries, switches and automatic handoffs."),
    "resume": ("control:resume", "End a pause, or restart a stopped session."),
    "steer": ("steer:steer", "Send a note that corrects a running task."),
    "notes": ("steer:notes", "List, cancel or resend a chain's notes."),
    "rules": ("rules:rules", "Show the recovery rules, or try them on a failure."),
    "plugin": ("plugin:plugin", "Add our plugin to a host that you start yourself, or remove it."),
    "pass": ("login:pass_", "Print a pass for a program that acts through the API."),
    "doctor": ("doctor:doctor", "Check the setup, and say how to mend it."),
    "backup": ("upkeep:backup", "Copy the log, attachments and transcripts."),
    "forget": ("upkeep:forget", "Delete finished chains for good."),
}


class _Commands(click.Group):
    """It holds a stand-in for each command, which is enough to list, suggest and complete it."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        gc.disable()  # until the command is loaded: imports leave no garbage, and looking for it takes a fifth longer
        return super().__call__(*args, **kwargs)

    def main(self, *args: Any, **kwargs: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # as on stderr, for what its encoding lacks
        return super().main(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, _, rest = super().resolve_command(ctx, args)
        if name is None:
            return None, None, rest
        module, _colon, function = COMMANDS[name][0].partition(":")
        return name, getattr(import_module(module if "." in module else f"{__name__}.{module}"), function), rest

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (UserError, StorageError, UnknownSession) as error:
            from watchkeeper.cli.output import safe

            raise click.ClickException(safe(str(error), keep_lines=True)) from error


@click.group(
    "watchkeeper",
    cls=_Commands,
    commands=[click.Command(name, short_help=line) for name, (_, line) in COMMANDS.items()],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="watchkeeper", prog_name="watchkeeper")
def main() -> None:
    """Keeps long DeepSeek Harness (DSH), opencode and Codex sessions working while nobody watches, and shows why.

    SESSION is an id, the start of one, or a title. Data and config.toml live in $WATCHKEEPER_HOME.

    \b
    Examples:
      watchkeeper demo
      watchkeeper run
      eval "$(_WATCHKEEPER_COMPLETE=bash_source watchkeeper)"   # completion; also zsh_source, fish_source
    """
    if not gc.isenabled():
        gc.freeze()  # what is loaded stays, so no collection needs to look at it, not even the one at exit
        gc.enable()
