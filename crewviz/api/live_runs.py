"""Makes `Run`s from the logs of kickoffs, while they go on and when they have ended."""

from __future__ import annotations

import threading
from functools import partial
from typing import TYPE_CHECKING

from crewviz.analysis.attribution.attribute import Attribution
from crewviz.api.run import Run

if TYPE_CHECKING:
    from crewviz.engine.capture.kickoff_log import KickoffLog


class LiveRun:
    """One kickoff. Its prompts are attributed only when someone looks at a `Run`, and then only the new ones."""

    def __init__(self, log: KickoffLog) -> None:
        self._log = log
        self._attribution = Attribution(log.events)

    def so_far(self) -> Run:
        log = self._log
        tasks = [task for each in getattr(log, "kickoffs", [log]) for task in each.tasks]
        return Run(partial(self._attribution.trace, len(log.events)), result=log.result, live_tasks=tasks)


class RecordedRuns:
    """Keeps `runs` up to date for a `recording()` block."""

    def __init__(self) -> None:
        self.runs: list[Run] = []
        self._live: dict[KickoffLog, LiveRun] = {}
        self._latest: dict[KickoffLog, Run] = {}
        self._lock = threading.Lock()

    def started(self, log: KickoffLog) -> None:
        with self._lock:
            self._live[log] = LiveRun(log)

    def changed(self, log: KickoffLog) -> None:
        """A run is listed when its kickoff ends, and brought up to date by each reply that comes later."""
        if log.status != "running" or log in self._latest:
            self._publish(log)

    def wait_for_async_tasks(self) -> None:
        """They go on after their kickoff has failed, and their replies are paid for."""
        for log in list(self._live):
            if log.status == "failed":
                log.wait_for_async_tasks()

    def list_unfinished(self) -> None:
        for log in list(self._live):
            if log not in self._latest:
                self._publish(log)

    def _publish(self, log: KickoffLog) -> None:
        with self._lock:
            is_newest = log not in self._latest and log is next(reversed(self._live))
            self._latest[log] = self._live[log].so_far()
            if is_newest:
                self.runs.append(self._latest[log])
            else:
                self.runs[:] = [self._latest[each] for each in self._live if each in self._latest]
