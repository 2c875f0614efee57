"""Runs a kickoff on its own thread, since CrewAI refuses to start one where an event loop runs, as in a notebook."""

from __future__ import annotations

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

_Result = TypeVar("_Result")
# Some platforms deliver an interrupt only between waits.
_POLL_SECONDS = 0.1


class JobThread(Future[_Result]):
    """A thread that runs one function in a copy of the caller's context, and is the future of its result."""

    def __init__(self, work: Callable[[], _Result], *, daemon: bool = True) -> None:
        super().__init__()
        self._thread = threading.Thread(
            target=contextvars.copy_context().run, args=(self._run, work), name="crewviz-kickoff", daemon=daemon
        )

    def _run(self, work: Callable[[], _Result]) -> None:
        try:
            self.set_result(work())
        except BaseException as error:
            self.set_exception(error)

    def run(self) -> _Result:
        """Start the thread, wait for it, and return the function's result or raise its error."""
        self.start()
        self.join()
        return self.result()

    def start(self) -> None:
        self._thread.start()

    def join(self) -> None:
        """Wait for the function to end, in short waits so that Ctrl+C gets through."""
        while self._thread.is_alive() and not self.done():
            wait([self], _POLL_SECONDS)
        if self.done():
            self._thread.join()


def loop_is_running() -> bool:
    """Return whether an asyncio event loop is running on this thread."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
