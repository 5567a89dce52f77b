"""Programs that the tests get from npm."""

import os
import shutil
import subprocess

import pytest


def install(package, prefix):
    if not (npm := shutil.which("npm")):
        reason = f"No npm on PATH to install {package} with. Install it (Debian: apt-get install npm)."
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    options = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock", "--loglevel=error"]
    subprocess.run([npm, "install", "--prefix", prefix, *options, package], check=True)
