"""`answer`, `approve` and `deny`."""

from urllib.parse import quote

import click

from watchkeeper.cli import api
from watchkeeper.cli.output import json_option, print_result
from watchkeeper.errors import UserError
from watchkeeper.explain.phrases import short_id

_WITH_HOST_STARTING_S = 180


def _send(request: str, verb: str, as_json: bool, **body: object) -> None:
    if not request.strip().isalnum():
        raise UserError("REQUEST is the six letters that `watchkeeper status` shows.")
    path = f"/api/requests/{quote(request)}/{verb}"
    row = api.call("POST", path, body | {"via": "cli"}, timeout=_WITH_HOST_STARTING_S)
    print_result(row, as_json, f"{short_id(row['session'])}: {row['text']}")


@click.command()
@click.argument("request")
@click.argument("answers", nargs=-1, required=True)
@click.option("--text", is_flag=True, help="Send each answer as it is, even if it is a number.")
@json_option
def answer(request: str, answers: tuple[str, ...], text: bool, as_json: bool) -> None:
    """Answer the model's question, by the REQUEST id that `status` and the alert show.

    Give one answer for each question: an option's number or label, or your own words (- reads standard input).
    Where several options may be chosen, write 1,3 or "1,3+and some words". "" skips one of several questions.

    \b
    Examples:
      watchkeeper answer kqmxtb 2
      watchkeeper answer kqmxtb 1,3 "Keep the old name"
    """
    typed = map(api.text_argument, answers)
    _send(request, "answer", as_json, answers=[{"text": each} if text else each for each in typed])


@click.command()
@click.argument("request")
@json_option
def approve(request: str, as_json: bool) -> None:
    """Allow the one tool call, or accept the plan, that REQUEST names.

    \b
    Example:
      watchkeeper approve kqmxtb
    """
    _send(request, "approve", as_json)


@click.command()
@click.argument("request")
@click.argument("feedback", default="")
@json_option
def deny(request: str, feedback: str, as_json: bool) -> None:
    """Refuse the tool call, send the plan back with FEEDBACK, or skip the question that REQUEST names.

    \b
    Examples:
      watchkeeper deny kqmxtb
      watchkeeper deny kqmxtb "Leave the schema alone"
    """
    _send(request, "deny", as_json, feedback=api.text_argument(feedback))
