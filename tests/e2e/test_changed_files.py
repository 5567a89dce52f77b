"""The files that a shell command changed reach the brief, whatever DSH reports of them and whenever."""

import subprocess

import pytest

from tests.e2e.scenes import FULL, last_request
from watchkeeper.demo.model import Reply, bash

pytestmark = pytest.mark.dsh

COMMIT = "git add -A; git -c user.name=test -c user.email=test@example.invalid commit -qm work"
# The brief quotes the command too, so the names are not spelled out in it.
WORK = "for n in made edited; do echo x >> $n.txt; done"


@pytest.mark.parametrize(
    ("before", "command", "summary", "named"),
    [
        ("true", WORK, Reply("A summary."), ["made.txt", "edited.txt"]),
        (f"git init -qb trunk; {COMMIT}", f"{WORK}; rm g*", Reply("A summary."), ["made.txt", "gone.txt", "trunk"]),
        (f"git init -q; {COMMIT}", f"{WORK}; {COMMIT}", Reply("No.", status=400), ["made.txt", "edited.txt"]),
    ],
    ids=["outside git", "in git with an instant summary", "committed, with no summary"],
)
def test_a_commands_files_are_in_the_brief(product, tmp_path, before, command, summary, named):
    dated = {**product.lab.environ, "GIT_COMMITTER_DATE": "2020-01-01T00:00:00Z"}
    subprocess.run(["sh", "-ec", f"touch edited.txt gone.txt kept.txt; {before}"], cwd=tmp_path, env=dated, check=True)
    # A first session, so that the files are older than the chain by more than a tick of the clock.
    product.rests(product.lab.open_session("Another task."))
    session = product.lab.call("session/create", request={"cwd": str(tmp_path)})["sessionId"]
    product.model.script(bash(command, input_tokens=FULL), session=session)
    product.model.script(*[summary] * 9, session=session, summary=True)
    product.lab.prompt(session, "Work.")
    successor = product.successor(session)
    product.rests(successor)
    brief = last_request(product, successor).user_text
    assert [name for name in named if name not in brief] == []
    assert "kept.txt" not in brief
