"""What a stretch of work changed, with real git and real shell commands."""

import pytest

from tests.watchkeeper.briefs.test_workspace import REPOSITORY, project, pytestmark  # noqa: F401
from watchkeeper.briefs import repository
from watchkeeper.changes.baseline import Baseline, Difference
from watchkeeper.home import Home

# ruff: noqa: F811
DIRTY = f"{REPOSITORY}; echo mine >> edited; echo mine >> kept; echo mine > draft; echo '*.log' > .gitignore"


def measured(project, before, work, *, below="", late=False):
    """Each file's lines added and removed. With `late`, the baseline is taken only after the work."""
    project.begin(before)
    home = Home(project.path / "home").create()
    baseline = Baseline("root", str(project.path / below), project.since)
    if not late:
        baseline.take(home)
    project.run(work)
    found = baseline.difference(home)
    assert (found.in_git, found.partial) == (True, False)
    return {
        f"{file.moved_from} => " * bool(file.moved_from) + file.path: (file.added, file.removed) for file in found.files
    }


@pytest.mark.parametrize("then", ["true", "git add edited new; git commit -qam all", "git checkout -qb other"])
def test_only_the_works_own_lines_count_committed_or_not(project, then):
    work = f"echo theirs >> edited; rm gone; seq 3 > new; touch kept a.log; echo x > home/own; {then}"
    assert measured(project, DIRTY, work) == {"edited": (1, 0), "gone": (0, 1), "new": (3, 0)}


def test_a_late_baseline_leaves_out_what_has_not_been_touched_since(project):
    work = "echo theirs >> moved; seq 3 > 'n*w'; rm src/deep; git add moved; git commit -qm one"
    assert measured(project, DIRTY, work, late=True) == {"moved": (1, 0), "n*w": (3, 0), "src/deep": (0, 1)}


@pytest.mark.parametrize(
    ("before", "work", "below", "expected"),
    [
        ("true", "git init -q; seq 2 > new", "", {"new": (2, 0)}),
        ("git init -q; echo a > old", "echo b >> old", "", {"old": (1, 0)}),
        (REPOSITORY, "echo a >> src/deep; echo a >> kept", "src", {"deep": (1, 0)}),
        (REPOSITORY, "rm kept; mkdir kept; echo a > kept/in", "", {"kept": (0, 1), "kept/in": (1, 0)}),
        (REPOSITORY, r"""echo a > "$(printf -- '-a\tb\n\377')" """, "", {"-a\tb\n\\xff": (1, 0)}),
        (f"{REPOSITORY}; truncate -s 9G data", "truncate -s 1G more; git init -q inner", "", {"more": (None, None)}),
        (f"{REPOSITORY}; truncate -s 9M data", "git add data; git commit -qm data", "", {}),
        (f"{REPOSITORY}; seq 9 > old.log", "echo '*.log' > .gitignore", "", {".gitignore": (1, 0)}),
        (
            f"{REPOSITORY}; seq 20 > long",
            "mv src lib; mv long longer; echo a >> longer; echo a >> kept",
            "",
            {"src/deep => lib/deep": (0, 0), "long => longer": (1, 0), "kept": (1, 0)},
        ),
    ],
)
def test_odd_places_and_files(project, before, work, below, expected):
    assert measured(project, before, work, below=below) == expected


@pytest.mark.parametrize(
    "before", ["mkdir src", f"{REPOSITORY}; git rm -rq --cached src; git commit -qm out; echo src > .gitignore"]
)
def test_a_directory_that_git_does_not_track(project, before):
    project.begin(before)
    baseline = Baseline("root", str(project.path / "src"), project.since)
    assert baseline.difference(Home(project.root / "home")) == Difference(in_git=False)


def test_what_cannot_be_told_is_marked(project, monkeypatch):
    project.begin(REPOSITORY)
    home, baseline = Home(project.root / "home"), Baseline("root", str(project.path), project.since)
    baseline.take(home)
    project.begin("echo theirs >> kept")
    project.run("echo mine >> edited")
    found = baseline.difference(home, until=project.since - 1)
    assert ([file.path for file in found.files], found.partial) == (["kept"], True)
    monkeypatch.setattr(repository, "_MOST_UNCOMMITTED", 1)
    assert baseline.difference(home) == Difference(partial=True)


def test_the_copies_in_the_home_are_bounded_and_source_comes_before_data(project, monkeypatch):
    monkeypatch.setattr(repository, "_MOST_COPIED", most := 100_000)
    data = "for n in $(seq {}); do head -c 20000 /dev/urandom > data$n; done"
    project.begin(f"{REPOSITORY}; seq 9000 >> edited; {data.format(30)}")
    home, baseline = Home(project.root / "home"), Baseline("root", str(project.path), project.since)
    baseline.take(home)

    def stored():
        return sum(path.stat().st_size for path in home.baselines.rglob("*") if path.is_file())

    assert (at_first := stored()) < most
    for lines in (1, 2):
        project.run(f"echo a >> edited; seq 6000 > new; rm -f data30; {data.format(1)}")
        found = {file.path: file.added for file in baseline.difference(home).files}
        assert found == {"edited": lines, "new": 6000, "data1": None, "data30": None}
        assert stored() == at_first


def test_the_repository_gains_nothing_and_no_configured_program_runs(project):
    ran, program = project.root / "ran", project.root / "program"
    program.write_text(f"#!/bin/sh\necho ran >> {ran}\n")
    program.chmod(0o755)
    keys = "core.fsmonitor diff.external diff.x.textconv filter.x.clean"
    project.begin(
        f"""{REPOSITORY}; git clone -q . sub; git add sub 2>/dev/null; git commit -qm sub
        for place in . sub; do (cd $place
            for key in {keys}; do git config $key {program}; done
            cp {program} .git/hooks/post-index-change; echo 'edited filter=x diff=x' > .gitattributes
        ); done"""
    )

    def stored():
        return {path: path.read_bytes() for path in (project.path / ".git").rglob("*") if path.is_file()}

    before, home = stored(), Home(project.root / "home")
    project.run("echo EDITED | tee edited > sub/edited")
    found = Baseline("root", str(project.path), project.since).difference(home)
    assert [(file.path, file.added, file.removed) for file in found.files] == [("edited", 1, 1)]
    assert not ran.exists() and stored() == before
    project.run("git status 2>/dev/null || true")
    assert ran.exists()
