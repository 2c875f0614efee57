"""Sends jobs to workers, and keeps a few idle workers for reuse."""

from __future__ import annotations

import atexit
import os
import subprocess
import sys
import tempfile
import threading
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from crewviz.analysis.prices import load_price_table
from crewviz.analysis.tokens import count_tokens
from crewviz.loading.find.extent import Extent
from crewviz.loading.process import messages
from crewviz.loading.process.channel import Channel, NotAccepted, stuck_timeout
from crewviz.loading.process.interpreter import OWN_PYTHON
from crewviz.loading.sandbox import confinement
from crewviz.loading.sandbox.scratch import Scratch, ScratchFolder
from crewviz.model.capture import Event
from crewviz.model.errors import EngineError

_MOST_WARM = 2
_SHARED_PACKAGES = ("crewviz", "rstr")
# Whatever the caller's own settings, since some of CrewAI's traffic starts as it is imported.
_NO_TRAFFIC = {
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "OTEL_SDK_DISABLED": "true",
    "ANONYMIZED_TELEMETRY": "False",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}
_warm: list[_Worker] = []
_warm_lock = threading.Lock()


class UnusableInterpreter(EngineError):
    """An interpreter does not start, or has no CrewAI that crewviz can drive."""


class _WorkerSettings(NamedTuple):
    """The settings that are fixed when a worker starts. A job reuses only a worker whose settings match."""

    python: Path
    is_confined: bool
    for_callbacks: bool


def run_in_worker(python: Path, job: messages.Job, extent: Extent, events: list[Event]) -> messages.WorkResult:
    """Run the job in a worker of this interpreter, on a scratch copy of the project, and return the result.

    A rehearsal's events are appended to `events` as they come, so the caller has them whatever is raised.
    """
    variables = {**os.environ, **_NO_TRAFFIC}
    own_path = [str(Path(folder).absolute()) for folder in sys.path] if python == OWN_PYTHON else None
    job = replace(job, variables=variables, import_path=own_path, patience=stuck_timeout())
    settings = _WorkerSettings(
        python, confinement.is_enabled(), bool(job.rehearsal and job.rehearsal.runs_users_functions)
    )
    while True:
        warm = _take_idle_worker(settings)
        worker = warm or _Worker(settings, variables)
        try:
            done = worker.run_job(job, Scratch(worker.folder.path, extent.top, extent.sources), events)
        except NotAccepted as refusal:
            worker.end()
            if refusal.reason is not None:
                raise UnusableInterpreter(f"With {python}: {refusal.reason}") from None
            if warm is None:
                raise UnusableInterpreter(
                    f"{python} ended before it had imported CrewAI.{refusal.last_error_line}"
                ) from None
        except BaseException:
            worker.end()
            raise
        else:
            _keep_idle_worker(worker)
            return done


def _take_idle_worker(settings: _WorkerSettings) -> _Worker | None:
    """Remove and return an idle worker with these settings, if there is a usable one."""
    with _warm_lock:
        found = next((each for each in _warm if each.settings == settings and each.channel.owner == os.getpid()), None)
        if found is not None:
            _warm.remove(found)
    if found is not None and not found.folder.path.is_dir():  # The temporary folder has been cleared.
        found.end()
        return None
    return found


def _keep_idle_worker(worker: _Worker) -> None:
    """Keep the worker for reuse, and end the oldest idle ones beyond the limit."""
    with _warm_lock:
        _warm.append(worker)
        spare, _warm[:] = _warm[:-_MOST_WARM], _warm[-_MOST_WARM:]
    for each in spare:
        each.end()


@atexit.register
def _end_idle_workers() -> None:
    while _warm:
        _warm.pop().end()


class _Worker:
    """The caller's handle on one worker: its process, channel and scratch folder."""

    def __init__(self, settings: _WorkerSettings, variables: dict[str, str]) -> None:
        self.settings, self.folder = settings, ScratchFolder()
        errors = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (lives as long as the process)
        lent = [Path(spec.origin).parent for name in _SHARED_PACKAGES if (spec := find_spec(name)) and spec.origin]
        command: list[str | Path] = [
            settings.python,
            "-B",
            Path(__file__).with_name("bootstrap.py"),
            self.folder.path,
            str(settings.for_callbacks),
            *lent,
        ]
        launcher = confinement.launcher(self.folder.path, may_connect=settings.for_callbacks)
        try:
            # In a session of its own, so that all that it starts can be ended with it.
            process = subprocess.Popen(
                [*launcher, *command] if confinement.has_launcher() else command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                cwd=self.folder.path,
                env=variables,
                start_new_session=True,
            )
        except OSError as error:
            errors.close()
            raise UnusableInterpreter(f"{settings.python} does not start ({error.strerror}).") from error
        assert process.stdin is not None and process.stdout is not None
        self.channel = Channel(process, process.stdin, process.stdout, errors)

    def run_job(self, job: messages.Job, scratch: Scratch, events: list[Event]) -> messages.WorkResult:
        """Send the job and wait for its result, appending a rehearsal's events to `events`."""
        self.channel.send(replace(job, scratch=scratch))
        if job.rehearsal is not None:
            count_tokens(" ")  # The vocabulary and the prices load while the worker imports CrewAI.
            load_price_table()
        done = self.channel.wait_for_result(scratch, events)
        scratch.empty()
        return done

    def end(self) -> None:
        """Kill the worker, and remove its scratch folder."""
        self.channel.end()
        self.folder.remove()
