"""Collects the events of kickoffs as they happen, here or in a sandbox, and makes `Run`s of them."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from crewviz.analysis.attribution.attribute import Attribution
from crewviz.api.run import Run
from crewviz.model import capture
from crewviz.model.trace import RunStatus

if TYPE_CHECKING:
    from crewviz.engine.capture.kickoff_log import KickoffLog
    from crewviz.loading.process.messages import WorkResult


class LiveRun:
    """A kickoff that may still be going on, from which a `Run` can be taken at any time.

    Prompts are attributed only when someone looks at a `Run`, and then only the new ones.
    """

    def __init__(self, log: KickoffLog) -> None:
        self._log = log
        self._attribution = Attribution(log.events)

    def snapshot(self) -> Run:
        """Return a `Run` of the events that have been logged up to this moment."""
        log = self._log
        tasks = [task for each in getattr(log, "kickoffs", [log]) for task in each.tasks]
        return Run(partial(self._attribution.trace, len(log.events)), result=log.result, live_tasks=tasks)


class RecordedRuns:
    """The list of runs that a `recording()` block yields, kept up to date as kickoffs start and end."""

    def __init__(self) -> None:
        self.runs: list[Run] = []
        self._live: dict[KickoffLog, LiveRun] = {}
        self._latest: dict[KickoffLog, Run] = {}
        self._lock = threading.Lock()

    def on_start(self, log: KickoffLog) -> None:
        """Begin to track a kickoff that has just started."""
        with self._lock:
            self._live[log] = LiveRun(log)

    def on_change(self, log: KickoffLog) -> None:
        """List a kickoff's run when it ends, and update the run for each reply that comes later."""
        if log.status != "running" or log in self._latest:
            self._publish(log)

    def wait_for_async_tasks(self) -> None:
        """Wait for the async tasks of failed kickoffs: they keep running, and their replies are paid for."""
        for log in list(self._live):
            if log.status == "failed":
                log.wait_for_async_tasks()

    def add_unfinished(self) -> None:
        """Add to `runs` each kickoff that has not ended, as far as it got."""
        for log in list(self._live):
            if log not in self._latest:
                self._publish(log)

    def _publish(self, log: KickoffLog) -> None:
        """Put a fresh snapshot of a kickoff into `runs`, keeping the list in starting order."""
        with self._lock:
            is_newest = log not in self._latest and log is next(reversed(self._live))
            self._latest[log] = self._live[log].snapshot()
            if is_newest:
                self.runs.append(self._latest[log])
            else:
                self.runs[:] = [self._latest[each] for each in self._live if each in self._latest]


def collect_rehearsal(do: Callable[[], WorkResult], events: list[capture.Event]) -> BaseException | None:
    """Run a sandboxed rehearsal, and return the exception that ended it early, if any.

    Calling `do` runs the rehearsal and fills `events`. The sandbox's notes, or the reason that it died, are then
    appended.
    """
    from crewviz.loading.process.channel import ProcessDied

    try:
        done = do()
    except (ProcessDied, KeyboardInterrupt) as error:
        status: RunStatus = "failed" if isinstance(error, ProcessDied) else "interrupted"
        events.append(capture.KickoffEnded(status, str(error) or "KeyboardInterrupt"))
        return error
    events += map(capture.Noted, done.notes)
    return done.failure()
