"""Hands context variables down to threads and pool jobs, which Python starts with an empty context."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

Values = Mapping[ContextVar[Any], Any]
_Value = TypeVar("_Value")

# Kept beside the threads, not set in them: a thread can outlive its starter's run, and the reader knows when that ends.
_handed_down: WeakKeyDictionary[threading.Thread, Values] = WeakKeyDictionary()


def inherited(variable: ContextVar[_Value]) -> _Value | None:
    """What the variable held for whoever started this thread, or gave it its job."""
    return _handed_down.get(threading.current_thread(), {}).get(variable) if _handed_down else None


def hand_to_thread(thread: threading.Thread, values: Values) -> None:
    # A pool's worker serves anyone, so its jobs inherit and it does not.
    if getattr(getattr(thread, "_target", None), "__module__", None) != "concurrent.futures.thread":
        _handed_down[thread] = values


def hand_to_job(job: Callable[..., _Value], values: Values) -> Callable[..., _Value]:
    def heir(*args: Any, **kwargs: Any) -> _Value:
        worker = threading.current_thread()
        _handed_down[worker] = values
        try:
            return job(*args, **kwargs)
        finally:
            _handed_down.pop(worker, None)

    return heir
