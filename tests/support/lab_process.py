"""`crewviz lab` as a real process on loopback."""

import os
import re
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class Lab:
    origin: str
    page: str
    token: str

    def get(self, path, with_token=True):
        headers = {"Authorization": f"token {self.token}"} if with_token else {}
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(urllib.request.Request(self.origin + path, headers=headers), timeout=60) as response:
            return response.read().decode()


@contextmanager
def running_lab(command, folder):
    """Start `command` in `folder`, with Jupyter's own files under `folder/jupyter`, and yield what it printed."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JUPYTER")}
    environment |= {f"JUPYTER_{kind}_DIR": str(folder / "jupyter") for kind in ("CONFIG", "DATA", "RUNTIME")}
    log = folder / "lab.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [*command, "--no-browser", "--port", str(port)],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        deadline = time.monotonic() + 120
        while not (address := re.search(r"(http://127\.0\.0\.1:\d+)(/\S*)\?token=(\w+)\s", log.read_text())):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        lab = Lab(*address.groups())
        _wait_until_listening(lab, deadline)
        yield lab
    finally:
        process.terminate()
        try:
            process.wait(30)
        finally:
            process.kill()


def _wait_until_listening(lab, deadline):
    while True:
        try:
            return lab.get("/api")
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)
