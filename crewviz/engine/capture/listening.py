"""The tap on `Crew.kickoff` that starts a watch for whoever is listening, and the full set of taps in their order."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import Context, ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

from crewviz.engine.capture import call_taps, function_taps, task_taps
from crewviz.engine.capture.kickoff_log import Watch
from crewviz.engine.capture.scope import Place, entering, to_hand_down
from crewviz.engine.capture.traffic import running
from crewviz.engine.crews import OpenCrew
from crewviz.engine.patching.taps import Steps, TapList, switchboard
from crewviz.engine.patching.threads import Values, hand_to_job, hand_to_thread, inherited
from crewviz.engine.rehearsal import silence_taps, stand_in_taps

tap = TapList("always")


@dataclass(eq=False)
class _Listener:
    on_start: Callable[[Watch], None]
    on_finish: Callable[[Watch], None]
    once: bool
    listening: bool = True


_listeners: ContextVar[tuple[_Listener, ...]] = ContextVar("crewviz_listeners", default=())


def tapped(*, silencing: bool = True) -> AbstractContextManager[None]:
    """Stand-ins go innermost, so that the watching taps see a rehearsal just as they see a real run."""
    watching = (*call_taps.tap, *task_taps.tap, *function_taps.tap)
    return switchboard.holding((*stand_in_taps.tap, *(silence_taps.tap if silencing else ()), *watching, *tap))


@contextmanager
def listening(
    on_start: Callable[[Watch], None], on_finish: Callable[[Watch], None] = lambda watch: None, *, once: bool = False
) -> Iterator[None]:
    """Watch every real kickoff that this block starts.

    With `once`, only the first gets a watch. A crew that it kicks off in turn is then seen as part of it.
    """
    listener = _Listener(on_start, on_finish, once)
    # A real run has no use for these taps, and they sit on busy functions. No other tap shares them, so order is free.
    with tapped(silencing=False):
        _listeners.set((*_current_listeners(), listener))
        try:
            yield
        finally:
            # Not a reset: a notebook may leave the block in another cell's context.
            listener.listening = False
            _listeners.set(_current_listeners())


def _current_listeners() -> tuple[_Listener, ...]:
    candidates = _listeners.get() or inherited(_listeners) or ()
    return tuple(listener for listener in candidates if listener.listening)


def _for_heirs(place: Place | None) -> Values:
    """A kickoff in another thread is still in its starter's block, and a model call still in its starter's task."""
    listeners = _current_listeners()
    return {**to_hand_down(place), **({_listeners: listeners} if listeners else {})}


@tap("threading:Thread", "start")
def follow_thread(place: Place | None, thread: threading.Thread) -> Steps:
    if values := _for_heirs(place):
        hand_to_thread(thread, values)
    yield


@tap("concurrent.futures:ThreadPoolExecutor", "submit")
def follow_job(place: Place | None, pool: Any, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Steps:
    brings_its_context = isinstance(getattr(job.func if type(job) is partial else job, "__self__", None), Context)
    values = None if brings_its_context else _for_heirs(place)
    yield (pool, hand_to_job(job, values), *args) if values else None


@tap("crewai.crew:Crew", "kickoff", "akickoff")
def kickoff(place: Place | None, crew: Any, inputs: Any = None, *args: Any, **kwargs: Any) -> Steps:
    if place is not None and place.stage is not None:
        # A crew that the user's function kicks off in a rehearsal is rehearsed with it.
        place.stage.adopt(crew)
        with entering(place._replace(in_users_code=False)):
            yield
        return
    listeners = _current_listeners()
    with running(crew):
        # A streaming kickoff returns at once, and kicks off again when its stream is read.
        if not listeners or crew.stream:
            yield
            return
        watch = Watch(OpenCrew(crew, inputs), rehearsed=False)
        for listener in listeners:
            listener.on_start(watch)
            if listener.once:
                listener.listening = False
        try:
            with entering(Place(watch)):
                watch.finish((yield))
        except BaseException as error:
            watch.finish(error=error)
            raise
        finally:
            for listener in listeners:
                listener.on_finish(watch)
