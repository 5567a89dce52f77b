"""A host's real TUI, in a tmux server of its own. The lab ends both."""

import os
import shlex
import shutil
import subprocess
import uuid

import pytest

from tests.lab import until


class Tui:
    def __init__(self, lab, *arguments, directory=None, program="opencode"):
        if not shutil.which("tmux"):
            (pytest.fail if os.environ.get("CI") else pytest.skip)("No tmux on PATH (Debian: apt-get install tmux).")
        self._socket = lab.root / f"tmux-{uuid.uuid4().hex[:8]}"
        self._environ = {**lab.environ, "TERM": "xterm-256color", "LANG": "C.UTF-8"}
        self._tmux(
            "new-session",
            "-d",
            "-x",
            "140",
            "-y",
            "50",
            "-c",
            directory or lab.work,
            shlex.join(["exec", program, *arguments]),
        )
        self.pid = int(self._tmux("display-message", "-p", "#{pane_pid}"))

    @property
    def screen(self):
        return self._tmux("capture-pane", "-p")

    def shows(self, text):
        try:
            until(lambda: text in self.screen, f"{text!r} on the screen", 120)
        except TimeoutError as error:
            error.add_note(self.screen)
            raise

    def enter(self, text):
        """An Enter that came with the text would count as part of a paste."""
        self._tmux("send-keys", "-l", text)
        self.shows(text)
        self.press("Enter")

    def press(self, *keys):
        self._tmux("send-keys", *keys)

    def _tmux(self, *words):
        command = ["tmux", "-f", os.devnull, "-S", self._socket, *words]
        return subprocess.run(command, env=self._environ, capture_output=True, text=True, check=True).stdout
