"""The demo's night: seven tasks, each of which meets one kind of trouble."""

import threading
from pathlib import Path
from typing import Any

import anyio

from actors.supervisor import Supervisor
from machines.events.inputs import CheckSet, NoteWritten
from machines.session.owed import owed
from machines.vocabulary import OUR_PREFIX
from watchkeeper.demo.model import Reply, ScriptedModel, bash, todos
from watchkeeper.demo.words import in_words_of

CONFIG = """[handoff]
threshold = 0.7
[recovery]
# The second is for a host that keeps a session with its provider.
fallback_models = ["backup/backup-1", "deepseek-official/backup-1"]
"""

_LONG = "Port the parser to the new AST. Never touch legacy/."
_THROTTLED = "Write the release notes"
_OUTAGE = "Upgrade the test suite"
_BROKE = "Translate the manual"
_CIRCLING = "Fix the login test"
_BOASTFUL = "Add rate limits to the API"
_MISTAKEN = "Store all dates in UTC"
_CHECK = "grep -q UTC dates.py"

_SUMMARY = """Goal: port the parser to the new AST, leaving legacy/ alone.
Done: the lexer and the expression grammar; their tests pass.
Unfinished: statements.
Next steps: port statements, keeping the old error messages as the user asked, then run all tests."""


async def play(supervisor: Supervisor, host: str, model: ScriptedModel, workspace: Path) -> str:
    """Returns, when every session has come to rest, the one that was handed off."""

    def script(*replies: Reply, **conditions: Any) -> None:
        model.script(*(in_words_of(host, reply) for reply in replies), **conditions)

    note_sent = threading.Event()
    script(
        bash("echo statements ported", "Port the statements", input_tokens=21_000),
        Reply("The parser is ported, and the error messages are unchanged.", input_tokens=34_000),
        marker=_SUMMARY.splitlines()[-1],
    )
    script(
        bash("echo lexer ported", "Port the lexer", input_tokens=240_000),
        Reply(tools=bash("echo expressions ported").tools, input_tokens=495_000, hold=note_sent),
        bash("echo 41 passed", "Run the tests", input_tokens=701_000),
        marker=_LONG,
        repeat=True,  # a host may drop a request, and send it again with the note
    )
    script(Reply(_SUMMARY, delay_s=2), marker=_LONG, summary=True)
    script(
        Reply("Rate limit reached for requests", status=429, headers={"retry-after": "12"}),
        Reply("The release notes are written."),
        marker=_THROTTLED,
    )
    # The header hurries a host through its own retries, which would otherwise add most of a minute.
    overloaded = Reply("Our servers are overloaded", status=503, headers={"retry-after-ms": "300"})
    script(overloaded, marker=_OUTAGE, model="deepseek-flash", repeat=True)
    script(Reply("The test suite is upgraded."), marker=_OUTAGE, model="backup-1")
    script(Reply("Insufficient Balance", status=402), marker=_BROKE)
    script(bash("echo 1 failed; exit 1", "Run the test"), marker=_CIRCLING, repeat=True)
    script(
        todos(["Limit the login route"], ["Limit the upload route", "Test the limits"]),
        Reply("All done! The API is rate limited."),
        marker=_BOASTFUL,
    )
    script(
        Reply("Done, and the check passes.", delay_s=1),
        bash("echo 'from datetime import UTC' > dates.py", "Use UTC"),
        Reply("It did not pass. Now it does."),
        marker=_MISTAKEN,
    )

    def is_at_rest(session: str) -> bool:
        state = supervisor.live_state(session)
        return state is not None and not (state.working or owed(state))

    sessions = []
    for task in (_THROTTLED, _OUTAGE, _BROKE, _CIRCLING, _BOASTFUL, _MISTAKEN, _LONG):
        sessions.append(await supervisor.start(task, str(workspace), host))
        if task == _MISTAKEN:
            await supervisor.command(sessions[-1], CheckSet(at=supervisor.now(), command=_CHECK))
        await anyio.sleep(1.5)  # a pace that a person can follow
    note = NoteWritten(at=supervisor.now(), note=f"{OUR_PREFIX}demo", text="Keep the old error messages.")
    await supervisor.command(sessions[-1], note)
    note_sent.set()
    await supervisor.until(lambda: all(map(is_at_rest, sessions)))
    return sessions[-1]
