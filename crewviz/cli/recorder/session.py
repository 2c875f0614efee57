"""Runs the receiver in a process of its own, which outlives a kill of the app's process group and closes its runs."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import crewviz
from crewviz.model.errors import CrewvizError

_SECONDS_TO_FINISH = 5


@dataclass
class Session:
    """What the command knows of a running receiver: how an app joins it, and at the end how many runs it saved."""

    startup_folder: str
    """The folder to put on the app's PYTHONPATH, which holds its `sitecustomize`."""
    kickoffs: int | None = None
    """How many kickoffs reported. This and `saved` are set when the session ends, unless the receiver was killed."""
    saved: int = 0


@contextmanager
def receiving(folder: Path) -> Iterator[Session]:
    """Run a receiver process for the length of a block, saving runs in `folder`."""
    code = f"import sys; sys.path[:] = {sys.path!a}; from {__name__} import serve; serve({str(folder)!a})"
    process = subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
    )
    assert process.stdin is not None and process.stdout is not None
    with process.stdout as answers:
        with process.stdin:
            if not (answer := answers.readline()):
                raise CrewvizError("The recorder did not start, for the reason above. Nothing was run.")
            session = Session(json.loads(answer))
            yield session
        if answer := answers.readline():
            session.kickoffs, session.saved = json.loads(answer)


def serve(folder: str) -> None:
    """Run the receiver until standard input closes. This is the main function of the receiver's process.

    A kickoff that some process still runs by then is followed to its end.
    """
    from crewviz.analysis.prices import load_price_table
    from crewviz.analysis.tokens import count_tokens
    from crewviz.cli.recorder.receiver import Receiver

    with Receiver(Path(folder)) as receiver, tempfile.TemporaryDirectory(prefix="crewviz-record-") as startup:
        # Only this user can read the folder, and so the token.
        arguments = (str(Path(crewviz.__file__).parent), receiver.server_address[1], receiver.token)
        source = Path(__file__).with_name("startup.py").read_text(encoding="utf-8")
        Path(startup, "sitecustomize.py").write_text(f"{source}\n\ninstall{arguments!a}\n", encoding="utf-8")
        threading.Thread(target=receiver.serve_forever, args=(0.05,), daemon=True).start()
        _tell_parent(startup)
        # Load the vocabulary and the prices while the app starts, rather than when the first run ends.
        threading.Thread(target=count_tokens, args=("warm",), daemon=True).start()
        threading.Thread(target=load_price_table, daemon=True).start()
        sys.stdin.read()
        receiver.shutdown()
    deadline = time.monotonic() + _SECONDS_TO_FINISH
    for connected in list(receiver.kickoffs.values()):
        while connected.locked() and (receiver.finishing.locked() or time.monotonic() < deadline):
            time.sleep(0.01)
    _tell_parent([len(receiver.kickoffs), len(receiver.saved)])


def _tell_parent(value: object) -> None:
    """Write one line of JSON to the parent process."""
    with suppress(OSError):  # the command may have been killed
        os.write(sys.stdout.fileno(), f"{json.dumps(value)}\n".encode())
