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

from crewviz.engine.patching.switchboard import Layer, Patch, switchboard
from crewviz.engine.stacks import frames_of_all_threads

_SECONDS_BETWEEN_LOOKS = 0.25
_exit = os._exit


def report_any_death() -> None:
    faulthandler.enable(2)
    if hasattr(faulthandler, "register"):
        for number in (signal.SIGTERM, signal.SIGALRM):
            signal.signal(number, signal.SIG_DFL)
            faulthandler.register(number, 2, chain=True)
    switchboard.hold(report_any_death, [Patch((os, "_exit"), lambda real, slot: _exit_with_stacks, Layer.REPLACE)])


def _exit_with_stacks(status: int) -> NoReturn:
    faulthandler.dump_traceback(2)
    _exit(status)


def end_process() -> NoReturn:
    """At once, with whatever the project has started, and with none of its exit handlers."""
    if hasattr(os, "killpg") and os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)
    _exit(0)


@contextmanager
def watching(progress: Callable[[], object], patience: float) -> Iterator[None]:
    """Importing is progress, and so are crewviz's own survey and any change in what `progress` returns."""
    ended = threading.Event()

    def watch() -> None:
        before = None
        while True:
            if (now := (len(sys.modules), progress())) != before or _is_surveying():
                before = now
                _die_after(patience)
            if ended.wait(_SECONDS_BETWEEN_LOOKS):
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
    return any(frame.f_globals.get("__name__") == "crewviz.loading.find.survey" for frame in frames_of_all_threads())


def _die_after(seconds: float) -> None:
    """Neither timer needs the interpreter lock, so a loop in compiled code is ended too. 0 cancels it."""
    if hasattr(signal, "setitimer"):
        # Not faulthandler's own timer, which hangs in a fork if the parent had set one.
        signal.setitimer(signal.ITIMER_REAL, seconds)
    elif seconds:
        faulthandler.dump_traceback_later(seconds, exit=True, file=2)
    else:
        faulthandler.cancel_dump_traceback_later()
