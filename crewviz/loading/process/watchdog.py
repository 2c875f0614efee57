"""Ends a project's process when it is stuck, and has every way of dying leave its stacks on standard error."""

from __future__ import annotations

import faulthandler
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

from crewviz.engine.patching.patch_registry import Layer, Patch, patch_registry
from crewviz.engine.stacks import frames_of_all_threads

_SECONDS_BETWEEN_CHECKS = 0.25
_exit = os._exit


def dump_stacks_on_death() -> None:
    """Make this process write its stacks to standard error when it crashes, is terminated or calls `os._exit`."""
    faulthandler.enable(2)
    if hasattr(faulthandler, "register"):
        for number in (signal.SIGTERM, signal.SIGALRM):
            signal.signal(number, signal.SIG_DFL)
            faulthandler.register(number, 2, chain=True)
    patch_registry.hold(
        dump_stacks_on_death, [Patch((os, "_exit"), lambda real, slot: _exit_with_stacks, Layer.REPLACE)]
    )


def _exit_with_stacks(status: int) -> NoReturn:
    faulthandler.dump_traceback(2)
    _exit(status)


def end_process() -> NoReturn:
    """End this process at once, with all that the project has started, and run no exit handlers."""
    if hasattr(os, "killpg") and os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)
    _exit(0)


@contextmanager
def killing_if_stuck(progress: Callable[[], object], patience: float) -> Iterator[None]:
    """End this process if the block makes no progress for `patience` seconds.

    Importing is progress, and so are crewviz's own survey and any change in what `progress` returns.
    """
    ended = threading.Event()

    def watch() -> None:
        before = None
        while True:
            if (now := (len(sys.modules), progress())) != before or _is_surveying():
                before = now
                _die_after(patience)
            if ended.wait(_SECONDS_BETWEEN_CHECKS):
                return

    thread = threading.Thread(target=watch, name="crewviz-watchdog", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        _die_after(0)


def _is_surveying() -> bool:
    """Return whether any thread is running crewviz's survey of the project's files."""
    return any(frame.f_globals.get("__name__") == "crewviz.loading.find.survey" for frame in frames_of_all_threads())


def _die_after(seconds: float) -> None:
    """Set a timer that ends this process after `seconds`, or cancel it with 0.

    Neither kind of timer needs the interpreter lock, so a loop in compiled code is ended too.
    """
    if hasattr(signal, "setitimer"):
        # Not faulthandler's own timer, which hangs in a fork if the parent had set one.
        signal.setitimer(signal.ITIMER_REAL, seconds)
    elif seconds:
        faulthandler.dump_traceback_later(seconds, exit=True, file=2)
    else:
        faulthandler.cancel_dump_traceback_later()
