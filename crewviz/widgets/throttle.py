"""Passes on the latest of a stream of values, a few times a second, without ever holding up the sender."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import sleep
from typing import TypeVar

_Value = TypeVar("_Value")


@contextmanager
def throttled(receive: Callable[[_Value], object], seconds: float) -> Iterator[Callable[[_Value], None]]:
    """Yield a function that any thread may call. `receive` is followed by `seconds` of quiet, also at the end."""
    latest: list[_Value] = []
    changed = threading.Condition()
    closed = False

    def offer(value: _Value) -> None:
        with changed:
            latest[:] = [value]
            changed.notify()

    def deliver() -> None:
        while True:
            with changed:
                changed.wait_for(lambda: latest or closed)
                if closed:
                    return
                value = latest.pop()
            receive(value)
            sleep(seconds)

    thread = threading.Thread(target=deliver, name="crewviz-live", daemon=True)
    thread.start()
    try:
        yield offer
    finally:
        with changed:
            closed = True
            changed.notify()
        thread.join()
