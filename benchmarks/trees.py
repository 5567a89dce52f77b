"""Directories for a session to work in."""

import subprocess


def commit_all(directory):
    for arguments in ("init", "add .", "-c user.name=a -c user.email=a@b -c gc.auto=0 commit -m a"):
        subprocess.run(["git", "-C", directory, *arguments.split()], check=True, capture_output=True)
