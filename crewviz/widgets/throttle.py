"""Rate limiting for the explorer's live updates."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import sleep
from typing import TypeVar

_Value = TypeVar("_Value")


@contextmanager
def throttled(receive: Callable[[_Value], object], seconds: float) -> Iterator[Callable[[_Value], None]]:
    """Yield a function that passes its latest value to `receive`, at most once in `seconds`, and never blocks.

    Any thread may call the function. `receive` runs on a background thread, and each call is followed by the pause,
    also the last. A value that is still waiting when the block ends is dropped.
    """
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
