"""A load does not sleep, and gives up on code that waits for something that will never come."""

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

from crewviz.engine.capture.flow_log import place_in_flow
from crewviz.engine.capture.scope import current_scope
from crewviz.engine.loops import may_never_end, running_loops
from crewviz.loading.attempt import Attempt

_LONGEST_SLEEP = 0.002
_PATIENCE_SECONDS = 5.0
_FEWEST_TRIES = 20
_LONGEST_PAUSE = 1.0


@dataclass
class _Streak:
    first: float
    last: float
    calls: int
    tries: int = 0


class Waits:
    """Watches the thread that runs the project. A background thread may wait for ever without holding anything up."""

    def __init__(self, attempt: Attempt, in_every_thread: bool) -> None:
        """A Flow's steps run in threads of CrewAI's, so there all but the project's background threads are watched."""
        self._attempt, self._in_every_thread = attempt, in_every_thread
        self._thread = threading.current_thread()
        self._streaks: dict[str, _Streak] = {}

    def is_alone(self) -> bool:
        """Whether this is that thread, with none of the project's others that it could be waiting for."""
        if self._in_every_thread:
            return not ((thread := threading.current_thread()).daemon and thread in self._attempt.own_threads)
        helpers = (thread for thread in self._attempt.own_threads if not thread.daemon)
        return threading.current_thread() is self._thread and not any(thread.is_alive() for thread in helpers)

    def count_try(self) -> int:
        """Return how often the running line has tried in a row. Stop the load if it gets nowhere for a while."""
        if not self.is_alone():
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
    flow, _ = place_in_flow(current_scope())
    return len(flow.kickoffs) if flow else 0


def cut_waits_short(attempt: Attempt, *, in_every_thread: bool) -> None:
    waits = Waits(attempt, in_every_thread)
    attempt.on_retry.append(waits.count_try)
    # Code that was imported before now may have taken `sleep` into its own module.
    modules = [each for each in list(sys.modules.values()) if in_every_thread and _has_taken_sleep(each, attempt)]
    for module in (time, asyncio, *modules):
        attempt.intercept((module, "sleep"), partial(_sleep, waits))


def _has_taken_sleep(module: object, attempt: Attempt) -> bool:
    names = vars(module) if type(module) is ModuleType else {}
    is_sleep = getattr(names.get("sleep"), "__module__", None) in ("time", "asyncio.tasks")
    return (
        is_sleep
        and module not in (time, asyncio)
        and attempt.project.owns(str(names.get("__file__") or attempt.project.start))
    )


def _sleep(waits: Waits, attempt: Attempt, sleep: Callable[..., Any], /, delay: Any, *args: Any, **kwargs: Any) -> Any:
    # A library sleeps for reasons of its own, unless it is backing off from what was refused.
    if waits.is_alone() and (attempt.is_called_by_project() or attempt.where() in attempt.refusals):
        delay = min(float(delay), _LONGEST_SLEEP) if waits.count_try() <= _FEWEST_TRIES else 0
    return sleep(delay, *args, **kwargs)
