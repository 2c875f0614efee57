"""Shortens a project's sleeps, and stops code that waits for something that will never come."""

from __future__ import annotations

import asyncio
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

from crewviz.engine.capture.flow_log import flow_and_step_of
from crewviz.engine.capture.scope import current_scope
from crewviz.engine.loops import may_never_end, running_loops
from crewviz.loading.attempt import Attempt

_LONGEST_SLEEP = 0.002
_PATIENCE_SECONDS = 5.0
_FEWEST_TRIES = 20
_LONGEST_PAUSE = 1.0


@dataclass
class _Streak:
    """A run of consecutive tries at one line: its first and last times, and the Flow's kickoffs before it."""

    first: float
    last: float
    calls: int
    tries: int = 0


class RetryWatch:
    """A count of the sleeps and retries at each line, which stops the attempt if they lead nowhere.

    It watches the thread that runs the project. A background thread may wait for ever without holding anything up.
    """

    def __init__(self, attempt: Attempt, in_every_thread: bool) -> None:
        """Watch the calling thread or, with `in_every_thread`, all but the project's background threads.

        The second is for a Flow's steps, which run in threads of CrewAI's.
        """
        self._attempt, self._in_every_thread = attempt, in_every_thread
        self._thread = threading.current_thread()
        self._streaks: dict[str, _Streak] = {}

    def is_watched_thread(self) -> bool:
        """Return whether the calling thread is watched, and cannot be waiting for another of the project's."""
        if self._in_every_thread:
            return not ((thread := threading.current_thread()).daemon and thread in self._attempt.own_threads)
        helpers = (thread for thread in self._attempt.own_threads if not thread.daemon)
        return threading.current_thread() is self._thread and not any(thread.is_alive() for thread in helpers)

    def count_try(self) -> int:
        """Count a try at the running line, and return how many came in a row. Stop the attempt if they never end."""
        if not self.is_watched_thread():
            return 0
        where, now, calls = self._attempt.where(), time.monotonic(), _kickoffs_so_far()
        streak = self._streaks.get(where)
        if streak is None or now - streak.last > _LONGEST_PAUSE or calls > streak.calls:
            streak = self._streaks[where] = _Streak(now, now, calls)
        streak.last, streak.tries = now, streak.tries + 1
        if streak.tries > _FEWEST_TRIES and now - streak.first > _PATIENCE_SECONDS:
            loops = running_loops()
            if not loops or any(map(may_never_end, loops)):
                self._attempt.note(f"The code at {where} kept waiting or retrying, so it was stopped there.")
                self._attempt.stop("keeps waiting or retrying")
            streak.first = now
        return streak.tries


def _kickoffs_so_far() -> int:
    """Return how many kickoffs the running Flow has made, or 0 outside a Flow."""
    flow, _ = flow_and_step_of(current_scope())
    return len(flow.kickoffs) if flow else 0


def cut_waits_short(attempt: Attempt, *, in_every_thread: bool) -> None:
    """Patch `time.sleep` and `asyncio.sleep` to return almost at once, and stop endless retries, for this attempt."""
    waits = RetryWatch(attempt, in_every_thread)
    attempt.on_retry.append(waits.count_try)
    # Code that was imported before now may have taken `sleep` into its own module.
    modules = [each for each in list(sys.modules.values()) if in_every_thread and _imports_sleep(each, attempt)]
    for module in (time, asyncio, *modules):
        attempt.intercept((module, "sleep"), partial(_short_sleep, waits))


def _imports_sleep(module: object, attempt: Attempt) -> bool:
    """Return whether this is a module of the project's that has imported `sleep` by name."""
    names = vars(module) if type(module) is ModuleType else {}
    is_sleep = getattr(names.get("sleep"), "__module__", None) in ("time", "asyncio.tasks")
    return (
        is_sleep
        and module not in (time, asyncio)
        and attempt.project.owns(str(names.get("__file__") or attempt.project.start))
    )


def _short_sleep(
    waits: RetryWatch, attempt: Attempt, sleep: Callable[..., Any], /, delay: Any, *args: Any, **kwargs: Any
) -> Any:
    """Call `sleep` with almost no delay if the project, or a library that was refused, is the one waiting."""
    # A library sleeps for reasons of its own, unless it is backing off from what was refused.
    if waits.is_watched_thread() and (attempt.is_called_by_project() or attempt.where() in attempt.refusals):
        delay = min(float(delay), _LONGEST_SLEEP) if waits.count_try() <= _FEWEST_TRIES else 0
    return sleep(delay, *args, **kwargs)
