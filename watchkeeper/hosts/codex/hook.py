"""Codex runs this around each step, and waits for it. Whatever goes wrong here, the step runs.

It is started with `python -IS`, and imports only what is built in, so that it costs a step little. Even `os` would
add a fifth, so it uses `posix`.
"""

import _socket
import posix
import sys
import time

_ANSWER_WITHIN_S = 4


def main(folder: str) -> None:
    report = sys.stdin.buffer.read()
    # Within a text of the report a quote is escaped, so only the key itself can match.
    thread = report.partition(b'"session_id":"')[2].partition(b'"')[0].decode()
    retired = f"{folder}/../journals/{thread}.retired"
    is_retired = posix.access(retired, posix.F_OK)
    if b'"hook_event_name":"Interrupt"' in report:
        if is_retired:
            print(_read(retired), flush=True)
        else:
            _become("aborts", folder, report.decode())
    elif not _answered(folder, report) and is_retired and b'"hook_event_name":"PreModelRequest"' in report:
        # Its successor has the work, so it takes no step even without the supervisor.
        _become("refuse", report.decode())


def _become(module: str, *arguments: str) -> None:
    posix.execv(sys.executable, [sys.executable, "-Im", f"watchkeeper.hosts.codex.{module}", *arguments])


def _read(path: str) -> str:
    with open(path, encoding="ascii") as file:  # noqa: PTH123 (pathlib takes longer to import than all the rest)
        return file.read()


def _answered(folder: str, report: bytes) -> bool:
    if posix.access(f"{folder}/silent", posix.F_OK):
        return False
    peer = _socket.socket(_socket.AF_UNIX)
    peer.settimeout(_ANSWER_WITHIN_S)
    try:
        peer.connect(f"{folder}/gate")
        peer.sendall(b"%f %b\n" % (time.time(), report.strip()))
        return bool(peer.recv(1))
    except TimeoutError:
        posix.close(posix.open(f"{folder}/silent", posix.O_CREAT | posix.O_WRONLY, 0o600))
    except OSError:
        pass
    return False


if __name__ == "__main__":
    main(sys.argv[1])
    posix._exit(0)  # Codex would wait while Python tidies up
