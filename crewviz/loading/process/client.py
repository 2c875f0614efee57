"""Has a job done in a project's process, and keeps that process warm for the next look."""

from __future__ import annotations

import atexit
import builtins
import math
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

from crewviz.analysis.tokens import count_tokens
from crewviz.loading.process import messages
from crewviz.loading.process.deaths import last_words, obituary
from crewviz.loading.process.interpreter import OWN_PYTHON
from crewviz.model.capture import Event
from crewviz.model.errors import EngineError, InputError, LoadError

_PATIENCE = 20
_MOST_WARM = 2
_SECONDS_TO_EXIT = 5
_LENT_PACKAGES = ("crewviz", "rstr")
# Whatever the caller's own settings, since some of CrewAI's traffic starts as it is imported.
_NO_TRAFFIC = {
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "OTEL_SDK_DISABLED": "true",
    "ANONYMIZED_TELEMETRY": "False",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}
_warm: list[_Process] = []
_warm_lock = threading.Lock()


class UnusableInterpreter(EngineError):
    """It does not start, or has no CrewAI that crewviz can drive."""


class Died(LoadError):
    """The project's process was stuck, crashed or exited."""


def do_job(python: Path, job: messages.Job, root: Path, events: list[Event]) -> messages.Done:
    """`events` grows as a rehearsal goes on, so the caller has them whatever is raised."""
    variables = {**os.environ, **_NO_TRAFFIC}
    own_path = [str(Path(folder).absolute()) for folder in sys.path] if python == OWN_PYTHON else None
    job = replace(job, variables=variables, import_path=own_path, patience=_patience())
    while True:
        process = _take_warm(python) or _Process(python, variables, root)
        try:
            done = process.do(job, root, events)
        except BaseException:
            process.end()
            raise
        if done is not None:
            _keep_warm(process)
            return done
        process.end()


def rebuilt(raised: messages.Raised | None) -> BaseException | None:
    """As the same built-in exception if it can be, with the other process's traceback as its cause."""
    if raised is None:
        return None
    kind = getattr(builtins, raised.name, Exception) if raised.module == "builtins" else Exception
    try:
        error: BaseException = kind(raised.text if kind is not Exception else f"{raised.name}: {raised.text}")
    except TypeError:  # A few want more than a message.
        error = Exception(f"{raised.name}: {raised.text}")
    error.__cause__ = Exception(f"In the project's process:\n{raised.traceback}")
    return error


def _patience() -> float:
    given = os.environ.get("CREWVIZ_PATIENCE") or _PATIENCE
    with suppress(ValueError):
        if 0 < float(given) < math.inf:
            return float(given)
    raise InputError(f"CREWVIZ_PATIENCE is {given!r}. Give a number of seconds, such as 120.")


def _take_warm(python: Path) -> _Process | None:
    with _warm_lock:
        found = next((each for each in _warm if each.python == python and each.owner == os.getpid()), None)
        if found is not None:
            _warm.remove(found)
        return found


def _keep_warm(process: _Process) -> None:
    with _warm_lock:
        _warm.append(process)
        spare, _warm[:] = _warm[:-_MOST_WARM], _warm[-_MOST_WARM:]
    for each in spare:
        each.end()


@atexit.register
def _end_all() -> None:
    while _warm:
        _warm.pop().end()


class _Process:
    def __init__(self, python: Path, variables: dict[str, str], root: Path) -> None:
        self.python, self.owner = python, os.getpid()
        self._is_fresh = True
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._errors = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (lives as long as the process)
        lent = [Path(spec.origin).parent for name in _LENT_PACKAGES if (spec := find_spec(name)) and spec.origin]
        try:
            # In a session of its own, so that all that it starts can be ended with it.
            self._process = subprocess.Popen(
                [python, "-B", Path(__file__).with_name("start.py"), *lent],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                cwd=root,
                env=variables,
                start_new_session=True,
            )
        except OSError as error:
            self._errors.close()
            raise UnusableInterpreter(f"{python} does not start ({error.strerror}).") from error
        threading.Thread(target=self._listen, args=(self._process.stdout,), name="crewviz-project", daemon=True).start()

    def _listen(self, incoming: IO[bytes]) -> None:
        # Whatever ends the listening, nothing more can be heard from the process, so it must not be waited for.
        with incoming, ExitStack() as ending, suppress(EOFError, pickle.UnpicklingError):
            ending.callback(self._end_soon)
            while incoming.readline() not in (messages.GREETING, b""):
                pass
            while True:
                self._inbox.put(pickle.load(incoming))

    def _end_soon(self) -> None:
        try:
            self._process.wait(_SECONDS_TO_EXIT)
        except subprocess.TimeoutExpired:
            self._process.kill()

    def do(self, job: messages.Job, root: Path, events: list[Event]) -> messages.Done | None:
        """None if the process had retired since its last job."""
        is_fresh, self._is_fresh, is_accepted = self._is_fresh, False, False
        self._errors.truncate(0)
        self._send(job)
        if job.rehearsal is not None:
            count_tokens(" ")  # The vocabulary loads while the other process imports CrewAI.
        while (message := self._receive()) is not None:
            match message:
                case messages.Accepted():
                    is_accepted = True
                case messages.Unusable():
                    raise UnusableInterpreter(f"With {self.python}: {message.reason}")
                case messages.Count():
                    self._send(count_tokens(message.text))
                case messages.Printed():
                    print(message.text, end="", file=getattr(sys, message.stream))
                case messages.Happened():
                    events += message.events
                case messages.Done():
                    return message
        self._errors.seek(0)
        errors = self._errors.read().decode(errors="replace")
        if is_accepted:
            raise Died(obituary(errors, self._process.returncode, root, job.patience))
        if is_fresh:
            raise UnusableInterpreter(f"{self.python} ended before it had imported CrewAI.{last_words(errors)}")
        return None

    def _send(self, message: object) -> None:
        assert self._process.stdin is not None
        with suppress(OSError):  # It has ended, which the next read finds.
            self._process.stdin.write(pickle.dumps(message, protocol=5))
            self._process.stdin.flush()

    def _receive(self) -> Any:
        """None once it has ended. The end of its output would not tell: a process that it forked keeps that open."""
        while True:
            has_ended = self._process.poll() is not None
            with suppress(queue.Empty):
                return self._inbox.get(timeout=0.1)
            if has_ended:
                return None

    def end(self) -> None:
        if self.owner != os.getpid():  # A fork of the caller has inherited it.
            return
        with suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL) if hasattr(os, "killpg") else self._process.kill()
        self._process.wait()
        with suppress(OSError):
            self._errors.close()
            assert self._process.stdin is not None
            self._process.stdin.close()
