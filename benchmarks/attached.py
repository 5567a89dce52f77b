"""`watchkeeper run --attach` on a given home, for what can be measured without DSH."""

import os
import subprocess
import time
from contextlib import contextmanager

import httpx2

from tests.e2e.product import WATCHKEEPER
from watchkeeper.home import Endpoint
from watchkeeper.passes import Passes


def environment(home):
    return {"PATH": os.environ["PATH"], "HOME": str(home.root), "WATCHKEEPER_HOME": str(home.root)}


def client_of(home):
    endpoint = Endpoint.read(home)
    headers = {"authorization": f"Bearer {Passes(home).make()}"}
    return httpx2.Client(base_url=f"http://127.0.0.1:{endpoint.port}", headers=headers, trust_env=False, timeout=120)


@contextmanager
def attached(home):
    """Gives the process, a client of its API, and the seconds until that first answered."""
    began = time.perf_counter()
    command = [WATCHKEEPER, "run", "--attach", "--port", "0"]
    with subprocess.Popen(command, env=environment(home), stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline().startswith(b"Dashboard")
            with client_of(home) as client:
                client.get("/api/health").raise_for_status()
                yield process, client, time.perf_counter() - began
        finally:
            process.terminate()
            process.communicate()
