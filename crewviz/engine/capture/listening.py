"""Starts a log at each real kickoff for whoever is listening, and gathers all the patches that capture needs."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from weakref import WeakSet

from crewai import Crew, Task

from crewviz.engine import compat
from crewviz.engine.capture import call_taps, client_taps, function_taps, task_taps
from crewviz.engine.capture.kickoff_log import KickoffLog
from crewviz.engine.capture.scope import Scope, current_scope, entering, report_fault
from crewviz.engine.capture.traffic import running
from crewviz.engine.patching.switchboard import Layer, switchboard
from crewviz.engine.patching.taps import Steps, Taps
from crewviz.engine.patching.threads import FOLLOW_THREADS, Inherited, copying_context
from crewviz.engine.patching.wrappers import always


@dataclass(eq=False)
class _Listener:
    on_start: Callable[[KickoffLog], None]
    on_change: Callable[[KickoffLog], None]
    once: bool
    listening: bool = True


_listeners = Inherited[tuple[_Listener, ...]]("crewviz_listeners", lambda found: any(each.listening for each in found))
_process_listeners: list[_Listener] = []
_logs_of_this_process = WeakSet[KickoffLog]()
# These act for every caller, since any real kickoff may have to wait for a rehearsal of its crew.
tap = Taps(always, report_fault, Layer.CAPTURE)


@contextmanager
def listening(
    on_start: Callable[[KickoffLog], None], on_change: Callable[[KickoffLog], None], *, once: bool = False
) -> Iterator[None]:
    """Watch every real kickoff that this block starts. `on_change` may be called after the block, by a late reply.

    With `once`, only the first gets a log. A crew that it kicks off in turn is then seen as part of it.
    """
    compat.check("record")
    listener = _Listener(on_start, on_change, once)
    with switchboard.holding(CAPTURE):
        _listeners.set((*_current_listeners(), listener))
        try:
            yield
        finally:
            # Not a reset: a notebook may leave the block in another cell's context.
            listener.listening = False
            _listeners.set(_current_listeners() or None)


def listen_to_process(on_start: Callable[[KickoffLog], None], on_change: Callable[[KickoffLog], None]) -> None:
    """Watch every outermost real kickoff from now on, in any thread. A crew that one kicks off is part of it."""
    compat.check("record")
    listener = _Listener(on_start, on_change, once=False)
    switchboard.hold(listener, CAPTURE)
    _process_listeners.append(listener)
    if hasattr(os, "register_at_fork"):
        # A forked child cannot add to its parent's log, so its kickoffs count as outermost.
        os.register_at_fork(after_in_child=_logs_of_this_process.clear)


def _current_listeners() -> tuple[_Listener, ...]:
    return tuple(listener for listener in _listeners.get() or () if listener.listening)


@tap((Crew, "kickoff"), (Crew, "akickoff"))
def kickoff(
    _: object, crew: Crew, inputs: Any = None, input_files: Any = None, from_checkpoint: Any = None, **others: Any
) -> Steps:
    # Given a checkpoint to restore, a crew only hands over to the restored one.
    if ((scope := current_scope()) and scope.log.is_rehearsal) or getattr(from_checkpoint, "restore_from", None):
        yield
        return
    listeners = _current_listeners()
    if listeners or not (scope and scope.log.status == "running" and scope.log in _logs_of_this_process):
        listeners += tuple(_process_listeners)
    with running(crew):
        # A streaming kickoff returns at once, and kicks off again when its stream is read.
        if not listeners or getattr(crew, "stream", False):
            yield
            return
        log = _start_log(crew, inputs, listeners)
        try:
            with entering(Scope(log)):
                log.finish((yield))
        except BaseException as error:
            log.finish(error=error)
            raise


def _start_log(crew: Crew, inputs: Any, listeners: tuple[_Listener, ...]) -> KickoffLog:
    def tell_listeners(log: KickoffLog) -> None:
        for listener in listeners:
            listener.on_change(log)

    log = KickoffLog(crew, inputs, is_rehearsal=False)
    log.on_change = tell_listeners
    _logs_of_this_process.add(log)
    for listener in listeners:
        listener.on_start(log)
        if listener.once:
            listener.listening = False
    return log


@tap((Task, "execute_async"))
def start_async_task(_: object, /, *args: Any, **kwargs: Any) -> Steps:
    # Older versions of CrewAI start its thread with no context.
    with copying_context():
        future = yield
    if scope := current_scope():
        # The task can outlive a kickoff that fails, and must not run on unwatched.
        switchboard.hold(future, CAPTURE)
        future.add_done_callback(switchboard.release)
        scope.log.async_tasks.append(future)


CAPTURE = (*call_taps.tap, *client_taps.tap, *task_taps.tap, *function_taps.tap, *tap, *FOLLOW_THREADS)
