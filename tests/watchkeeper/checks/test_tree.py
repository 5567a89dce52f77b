import os
import subprocess

import pytest

from watchkeeper.checks.tree import read_tree, untracked_tests


def look(directory):
    return read_tree(directory, 2000, directory / "home")


def git(directory, *arguments):
    subprocess.run(["git", "-C", directory, *arguments], check=True, capture_output=True)


@pytest.mark.parametrize("in_git", [True, False])
def test_the_digest_follows_content_and_waits_on_no_pipe(tmp_path, in_git):
    if in_git:
        git(tmp_path, "init")
    (tmp_path / "home").mkdir()
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "endless").symlink_to("/dev/zero")
    (tmp_path / "a.py").write_text("one")
    first = look(tmp_path).digest
    (tmp_path / "a.py").write_text("two")
    assert look(tmp_path).digest not in (first, None)
    (tmp_path / "a.py").write_text("one")
    (tmp_path / "home" / "log.db").write_text("ours")
    assert look(tmp_path).digest == first
    (tmp_path / "a.py").unlink()
    assert look(tmp_path).digest != first


def test_what_git_ignores_is_no_change_and_its_settings_are_not_obeyed(tmp_path):
    git(tmp_path, "init")
    (tmp_path / ".gitignore").write_text("*.log\n")
    git(tmp_path, "add", ".")
    git(tmp_path, "config", "core.fsmonitor", "touch obeyed")
    before = look(tmp_path)
    (tmp_path / "test.log").write_text("Ran")
    assert look(tmp_path) == before and not (tmp_path / "obeyed").exists()


def test_test_files_are_known_by_the_customs_of_each_language(tmp_path):
    tests = ["tests/a.py", "test_a.py", "a_test.go", "a.spec.ts", "src/__tests__/a.js", "FooTest.java", "conftest.py"]
    tests += ["Makefile", "web/jest.config.js"]
    for name in (*tests, "latest.py", "contest/inspect.py", "Attestation.java", "special.c"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert look(tmp_path).test_files == tuple(sorted(tests))


def test_only_the_tests_that_git_would_not_miss_are_listed(tmp_path):
    git(tmp_path, "init")
    for name in ("test_tracked.py", "test_new.py", "test.log", "new.py"):
        (tmp_path / name).touch()
    (tmp_path / ".gitignore").write_text("*.log\n")
    git(tmp_path, "add", "test_tracked.py")
    listed = untracked_tests(tmp_path, tmp_path / "home")
    assert listed == ("test_new.py",)
    (tmp_path / "test_new.py").unlink()
    assert "test_new.py" in read_tree(tmp_path, 2000, tmp_path / "home", listed).test_files


def test_a_directory_that_is_not_here_has_no_digest(tmp_path):
    assert look(tmp_path / "gone").digest is None
