"""A load does not sleep, and gives up on code that waits for something that will never come."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from crewviz.loading.attempt import Attempt

_LONGEST_SLEEP = 0.002
_PATIENCE_SECONDS = 5.0
_FEWEST_TRIES = 20
_LONGEST_PAUSE = 1.0


class Waits:
    """Watches the thread that runs the project. A background thread may wait for ever without holding anything up."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._thread = threading.current_thread()
        self._streaks: dict[str, tuple[float, float, int]] = {}

    def is_alone(self) -> bool:
        """Whether this is that thread, with none of the project's others that it could be waiting for."""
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
            self._attempt.note(f"The code at {where} kept waiting or retrying, so loading stopped there.")
            self._attempt.stop("keeps waiting or retrying")


def cut_waits_short(attempt: Attempt) -> None:
    waits = Waits(attempt)
    attempt.on_retry.append(waits.count_try)
    for module in (time, asyncio):
        attempt.intercept((module, "sleep"), partial(_sleep, waits))


def _sleep(waits: Waits, attempt: Attempt, sleep: Callable[..., Any], /, delay: Any, *args: Any, **kwargs: Any) -> Any:
    # A library sleeps for reasons of its own, unless it is backing off from what was refused.
    if waits.is_alone() and (attempt.is_called_by_project() or attempt.where() in attempt.refusals):
        waits.count_try()
        delay = min(float(delay), _LONGEST_SLEEP)
    return sleep(delay, *args, **kwargs)
