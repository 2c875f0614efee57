"""A load does not sleep, and gives up on code that waits for something that will never come."""

from __future__ import annotations

import asyncio
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

from crewviz.loading.attempt import Attempt

_LONGEST_SLEEP = 0.002
_PATIENCE_SECONDS = 5.0
_FEWEST_TRIES = 20
_LONGEST_PAUSE = 1.0


class Waits:
    """Watches the thread that runs the project. A background thread may wait for ever without holding anything up."""

    def __init__(self, attempt: Attempt, in_every_thread: bool) -> None:
        """A Flow's steps run in threads of CrewAI's, so there all but the project's background threads are watched."""
        self._attempt, self._in_every_thread = attempt, in_every_thread
        self._thread = threading.current_thread()
        self._streaks: dict[str, tuple[float, float, int]] = {}

    def is_alone(self) -> bool:
        """Whether this is that thread, with none of the project's others that it could be waiting for."""
        if self._in_every_thread:
            return not ((thread := threading.current_thread()).daemon and thread in self._attempt.own_threads)
        helpers = (thread for thread in self._attempt.own_threads if not thread.daemon)
        return threading.current_thread() is self._thread and not any(thread.is_alive() for thread in helpers)

    def count_try(self) -> None:
        """Stop the load if the running line has been trying again and again for a while."""
        if not self.is_alone():
            return
        where, now = self._attempt.where(), time.monotonic()
        first, last, tries = self._streaks.get(where, (now, now, 0))
        if now - last > _LONGEST_PAUSE:
            first, tries = now, 0
        self._streaks[where] = first, now, tries + 1
        if tries >= _FEWEST_TRIES and now - first > _PATIENCE_SECONDS:
            self._attempt.note(f"The code at {where} kept waiting or retrying, so it was stopped there.")
            self._attempt.stop("keeps waiting or retrying")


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
        waits.count_try()
        delay = min(float(delay), _LONGEST_SLEEP)
    return sleep(delay, *args, **kwargs)
