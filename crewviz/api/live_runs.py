"""Makes `Run`s from the logs of kickoffs, while they go on and when they have ended."""

from __future__ import annotations

import logging
import threading
from functools import partial
from typing import TYPE_CHECKING

from crewviz.analysis.attribution.attribute import Attribution
from crewviz.analysis.wording import counted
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
        self._stray_calls = 0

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

    def count_stray_call(self) -> None:
        with self._lock:
            self._stray_calls += 1

    def note_stray_calls(self, *, whole_flows: bool) -> None:
        if not self._stray_calls:
            return
        calls = counted(self._stray_calls, "model call")
        sentence = (
            f"The block also made {calls} outside any crew, with `Agent.kickoff` or `LLM.call`, which no run holds."
        )
        sentence += "" if whole_flows else " To record a Flow whole, pass whole_flows=True."
        for log in list(self._live):
            log.note(sentence)
            self._publish(log)
        if not self._live:
            logging.getLogger("crewviz").warning(sentence)

    def list_unfinished(self) -> None:
        for log in list(self._live):
            if log not in self._latest:
                self._publish(log)

    def _publish(self, log: KickoffLog) -> None:
        with self._lock:
            self._latest[log] = self._live[log].so_far()
            self.runs[:] = [self._latest[each] for each in self._live if each in self._latest]
