"""What a brief learns from the project directory, with real git and real shell commands."""

import os
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from watchkeeper.briefs import workspace
from watchkeeper.briefs.workspace import MOST_FILES, Workspace, read_workspace
from watchkeeper.home import Home

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the scenes are shell scripts")

FILES = "mkdir src; for f in kept edited gone moved src/deep; do echo $f > $f; done"
REPOSITORY = f"git init -qb main; {FILES}; git add .; git commit -qm first"


class Project:
    def __init__(self, root: Path) -> None:
        self.root, self.path, self.since = root, root / "project", 0
        self.path.mkdir()

    def run(self, script: str) -> str:
        dated = {} if self.since else {"GIT_COMMITTER_DATE": "2020-01-01T00:00:00Z"}
        return subprocess.check_output(["sh", "-ec", script], cwd=self.path, env=os.environ | dated, text=True).strip()

    def begin(self, script: str) -> None:
        """Run what came before the chain, and wait for the file system's clock to move on."""
        self.run(script)
        ticks = set()
        while len(ticks) < 2:
            (self.root / "clock").touch()
            ticks.add((self.root / "clock").stat().st_ctime_ns // 1_000_000)
        self.since = max(ticks)

    def read(self, below: str = "", home: str = "wk", **options) -> Workspace:
        return read_workspace(self.path / below, self.since, Home(self.root / home), **options)


def changes(found: Workspace) -> dict[str, str]:
    return {file.path: file.change for file in found.files}


def uncommitted(found: Workspace) -> dict[str, str]:
    return {file.path: file.status for file in found.uncommitted}


@pytest.fixture
def project(tmp_path, monkeypatch) -> Project:
    (tmp_path / "gitconfig").write_text("[user]\nname = test\nemail = test@example.invalid\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    return Project(tmp_path)


@pytest.mark.parametrize(
    "before",
    ["", "git update-index --split-index", "git config core.logAllRefUpdates false; rm -r .git/logs"],
)
def test_changes_in_git_count_whether_committed_or_not(project, before):
    project.begin(f"{REPOSITORY}; echo mine >> kept; echo mine > notes; {before}")
    project.run(
        "git checkout -qb work; echo x >> edited; git rm -q gone; git mv moved there; git commit -qm x edited gone"
    )
    project.run("mkdir new; echo x > new/file; sed -i.bak s/deep/x/ src/deep; rm src/deep.bak")
    found = project.read()
    assert changes(found) == {
        **dict.fromkeys(["edited", "src/deep"], "changed"),
        **dict.fromkeys(["gone", "moved"], "deleted"),
        **dict.fromkeys(["there", "new/file"], "added"),
    }
    assert uncommitted(found) == {
        "kept": " M",
        "notes": "??",
        "moved": "D ",
        "there": "A ",
        "new/": "??",
        "src/deep": " M",
    }
    assert (found.branch, found.commit, found.cut_short) == ("work", project.run("git rev-parse HEAD"), False)


@pytest.mark.parametrize(
    ("before", "command", "expected"),
    [
        (FILES, "mv src lib", {"lib/": "written"}),
        (FILES, "rm src/deep", {"src/": "written"}),
        (REPOSITORY, "mv src lib", {"src/deep": "deleted", "lib/": "added"}),
        (REPOSITORY, "git mv src lib; git commit -qm x", {"src/deep": "deleted", "lib/deep": "added"}),
        (REPOSITORY, "touch src/draft; rm src/draft", {}),
    ],
)
def test_changes_that_touch_only_a_directory(project, before, command, expected):
    project.begin(before)
    project.run(command)
    assert changes(project.read()) == expected


def test_going_back_to_an_older_commit_is_a_change(project):
    project.begin(f"{REPOSITORY}; echo x >> edited; git commit -qam second")
    project.run("git checkout -q HEAD~; touch kept")
    found = project.read()
    assert (changes(found), found.in_git, found.branch) == ({"edited": "changed"}, True, "")


@pytest.mark.parametrize("git", ["no repository", "not installed"])
def test_changes_outside_git(project, monkeypatch, git):
    project.begin(f"{FILES}; touch -t 209901010000 kept" + "; git init -q" * (git == "not installed"))
    project.run("echo x >> edited; rm gone; mv moved src/there; cp -p src/deep copy; ln -s / link")
    if git == "not installed":
        monkeypatch.setenv("PATH", str(project.root))
    found = project.read(seen=[Path("gone"), project.path / "kept", Path("/elsewhere/gone"), Path("a\0/b")])
    assert changes(found) == {"gone": "deleted", **dict.fromkeys(["edited", "src/there", "copy", "link"], "written")}
    assert (found.in_git, found.cut_short) == (False, False)


@pytest.mark.parametrize("hashes", ["sha1", "sha256"])
def test_a_repository_that_the_chain_began(project, hashes):
    project.begin("echo old > old")
    project.run(f"git init -qb trunk --object-format={hashes}; echo x > staged; git add staged; echo x > loose")
    found = project.read()
    assert (found.branch, found.commit, changes(found)) == ("trunk", "", {"staged": "added", "loose": "added"})
    project.run("git add .; git commit -qm first")
    assert (changes(project.read()), project.read().uncommitted) == (changes(found), ())


def test_a_subdirectory_of_a_linked_worktree(project):
    project.begin(f"{REPOSITORY}; git worktree add -qb side ../side; echo '*.log' > .git/info/exclude")
    project.run("cd ../side; echo x >> edited; echo x >> src/deep; echo x > src/a.log")
    found = project.read("../side/src")
    assert (found.branch, uncommitted(found)) == ("side", {"deep": " M"})
    assert list(changes(found).items()) == [("deep", "changed"), ("a.log", "written")]


def test_a_project_that_the_repository_around_it_ignores(project):
    project.begin(f"{REPOSITORY}; echo scratch > .gitignore; mkdir -p scratch/app")
    project.run("echo x > scratch/app/made")
    assert changes(project.read("scratch/app")) == {"made": "written"}


def test_an_unfinished_merge(project):
    project.begin(f"{REPOSITORY}; git checkout -qb other; echo a > edited; git commit -qam a; git checkout -q main")
    project.run("echo b > edited; git commit -qam b; git merge other || true")
    found = project.read()
    assert (found.under_way, uncommitted(found), changes(found)) == ("merge", {"edited": "UU"}, {"edited": "changed"})


@pytest.mark.parametrize("before", [FILES, REPOSITORY])
def test_odd_names(project, before):
    project.begin(before)
    names = ["two\nlines", " space ", '"quoted"', "-rf", ":(glob)*", "说明.md"]
    for name in [*names, *[os.fsdecode(b"caf\xe9")] * (sys.platform == "linux")]:
        (project.path / name).write_text("x")
    found = msgspec.json.decode(msgspec.json.encode(project.read()), type=Workspace)
    assert set(changes(found)) == {*names, *["caf\\xe9"] * (sys.platform == "linux")}
    assert set(uncommitted(found)) == (set(changes(found)) if found.in_git else set())


@pytest.mark.parametrize("before", [FILES, REPOSITORY])
def test_our_home_is_left_out_and_generated_directories_are_one_line(project, before):
    project.begin(f"{before}; mkdir -p node_modules/a env/lib untouched/node_modules/b; touch env/pyvenv.cfg")
    project.run("mkdir wk src/__pycache__; touch wk/log.db node_modules/a/x.js env/lib/y.py src/__pycache__/z.pyc")
    found = project.read(home="project/wk")
    assert set(changes(found)) == {"node_modules/", "env/"}
    assert "wk/" not in uncommitted(found)


def test_a_huge_tree_is_cut_short_from_the_bottom(project, monkeypatch):
    project.begin("mkdir -p out/deep")
    project.run(f"touch main.c; cd out/deep; seq {MOST_FILES + 5} | xargs touch")
    found = project.read()
    assert (found.cut_short, len(found.files), "main.c" in changes(found)) == (True, MOST_FILES, True)
    monkeypatch.setattr(workspace, "_MOST_ENTRIES", 3)
    found = project.read()
    assert (found.cut_short, set(changes(found))) == (True, {"main.c"})


def test_git_that_hangs_or_fails_leaves_the_times_of_the_files(project, monkeypatch):
    project.begin(REPOSITORY)
    project.run("echo x >> edited; echo broken > .git/index")
    found = project.read()
    assert (changes(found), found.branch, found.cut_short) == ({"edited": "written"}, "main", True)
    project.run("mkfifo .git/pipe; git config include.path pipe")
    monkeypatch.setattr(workspace, "_GIT_S", 0.2)
    found = project.read()
    assert (changes(found), found.cut_short) == ({"edited": "written"}, True)


def test_a_directory_that_is_gone(project):
    assert project.read("nowhere").files == ()


def test_git_reads_no_configuration_from_the_temporary_directory(project, monkeypatch):
    project.begin(REPOSITORY)
    places, run = set(), subprocess.run
    monkeypatch.setattr("subprocess.run", lambda *a, **k: places.add(k["env"].get("GIT_DIR")) or run(*a, **k))
    project.read()
    assert {Path(place).parents[1] for place in places - {None}} == {project.root / "wk"}


def test_nothing_is_changed_and_no_configured_program_runs(project, monkeypatch):
    ran, program = project.root / "ran", project.path / "bin" / "git"
    project.begin(f"{REPOSITORY}; git clone -q . sub; git add sub 2>/dev/null; git commit -qm sub; mkdir bin")
    program.write_text(f"#!/bin/sh\necho ran >> {ran}\n")
    program.chmod(0o755)
    keys = "core.fsmonitor core.pager diff.external diff.x.textconv filter.x.clean filter.y.process"
    project.run(
        f"""for place in . sub; do (cd $place
            for key in {keys}; do git config $key {program}; git config --global $key {program}; done
            cp {program} .git/hooks/post-index-change
            printf 'edited filter=x diff=x\\nkept filter=y\\n' > .gitattributes
            echo EDITED > edited; touch kept
        ); done"""
    )

    def everything() -> dict[Path, tuple[int, int]]:
        return {path: (path.stat().st_mtime_ns, path.stat().st_ctime_ns) for path in project.path.rglob("*")}

    before = everything()
    with monkeypatch.context() as patch:
        patch.setenv("PATH", f"{program.parent}:bin:{os.environ['PATH']}")
        found = project.read()
    assert (changes(found)["edited"], changes(found)["sub/edited"], found.cut_short) == ("changed", "written", False)
    assert not ran.exists()
    assert everything() == before
    project.run("git status 2>/dev/null || true")
    assert ran.exists()
