"""Starts a log at each real kickoff for whoever is listening, and gathers all the patches that capture needs."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar
from weakref import WeakSet

from crewai import Crew, Task

from crewviz.engine import compat
from crewviz.engine.capture import call_taps, client_taps, flow_taps, function_taps, task_taps
from crewviz.engine.capture.flow_log import FlowLog, place_in_flow
from crewviz.engine.capture.kickoff_log import KickoffLog
from crewviz.engine.capture.scope import Scope, current_scope, entering, report_fault
from crewviz.engine.capture.traffic import running
from crewviz.engine.crewai_version import is_before
from crewviz.engine.flows.outline import is_users_flow, read_flow_outline
from crewviz.engine.flows.state import left_over
from crewviz.engine.patching.switchboard import Layer, switchboard
from crewviz.engine.patching.taps import Steps, Taps
from crewviz.engine.patching.threads import FOLLOW_THREADS, Inherited, copying_context
from crewviz.engine.patching.wrappers import always
from crewviz.model.flow import LeftOver
from crewviz.model.flow_capture import StateLeftOver

_Log = TypeVar("_Log", bound=KickoffLog)


@dataclass(eq=False)
class _Listener:
    on_start: Callable[[KickoffLog], None]
    on_change: Callable[[KickoffLog], None]
    once: bool
    whole_flows: bool = False
    on_stray_call: Callable[[], None] | None = None
    listening: bool = True


_listeners = Inherited[tuple[_Listener, ...]]("crewviz_listeners", lambda found: any(each.listening for each in found))
_process_listeners: list[_Listener] = []
_logs_of_this_process = WeakSet[KickoffLog]()
_in_a_stray_call = ContextVar("crewviz_stray_call", default=False)
# These act for every caller, since any real kickoff may have to wait for a rehearsal of its crew.
tap = Taps(always, report_fault, Layer.CAPTURE)
_flow_tap = Taps(always, report_fault, Layer.CAPTURE)
_stray_tap = Taps(lambda: None if current_scope() or _in_a_stray_call.get() else True, report_fault, Layer.CAPTURE)
_left_over: ContextVar[tuple[LeftOver, ...]] = ContextVar("crewviz_left_over", default=())


@contextmanager
def listening(
    on_start: Callable[[KickoffLog], None],
    on_change: Callable[[KickoffLog], None],
    *,
    once: bool = False,
    whole_flows: bool = False,
    on_stray_call: Callable[[], None] | None = None,
) -> Iterator[None]:
    """Watch every real kickoff that this block starts. `on_change` may be called after the block, by a late reply.

    With `once`, only the first gets a log. A crew that it kicks off in turn is then seen as part of it.
    With `whole_flows`, a Flow gets one log for all that its steps start.
    """
    compat.require("record")
    listener = _Listener(on_start, on_change, once, whole_flows, on_stray_call)
    patches = (*CAPTURE, *(_flow_tap if whole_flows or on_stray_call else ()), *(_stray_tap if on_stray_call else ()))
    with switchboard.holding(patches):
        _listeners.set((*_current_listeners(), listener))
        try:
            yield
        finally:
            # Not a reset: a notebook may leave the block in another cell's context.
            listener.listening = False
            _listeners.set(_current_listeners() or None)
            if whole_flows:
                switchboard.release(listener)


def listen_to_process(on_start: Callable[[KickoffLog], None], on_change: Callable[[KickoffLog], None]) -> None:
    """Watch every outermost real kickoff from now on, in any thread. A crew that one kicks off is part of it."""
    compat.require("record")
    listener = _Listener(on_start, on_change, once=False, whole_flows=not is_before(compat.OLDEST_FOR_FLOWS))
    switchboard.hold(listener, (*CAPTURE, *_flow_tap))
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
    flow, step = place_in_flow(scope := current_scope())
    is_rehearsal = scope is not None and scope.log.is_rehearsal
    if (is_rehearsal and flow is None) or getattr(from_checkpoint, "restore_from", None):
        yield
        return
    listeners = () if is_rehearsal else _listeners_for(scope, flow)
    with nullcontext() if is_rehearsal else running(crew):
        # A streaming kickoff returns at once, and kicks off again when its stream is read.
        if not (listeners or flow) or (getattr(crew, "stream", False) and not is_rehearsal):
            yield
        elif flow is not None:
            yield from flow_taps.following(_announced(flow.start_kickoff(crew, inputs, "crew", step), listeners))
        else:
            log = KickoffLog(crew, inputs, is_rehearsal=False)
            if _left_over.get():
                log.add(StateLeftOver(_left_over.get()))
            yield from _under(_announced(log, listeners))


@_flow_tap(compat.KICK_OFF_FLOW)
def kick_off_flow(
    _: object,
    flow: Any,
    inputs: Any = None,
    input_files: Any = None,
    from_checkpoint: Any = None,
    *args: Any,
    **kwargs: Any,
) -> Steps:
    if is_users_flow(flow) and not getattr(from_checkpoint, "restore_from", None):
        yield from _follow_flow(flow, inputs)
    else:
        yield


@_flow_tap(compat.RESUME_FLOW)
def resume_flow(_: object, flow: Any, /, *args: Any, **kwargs: Any) -> Steps:
    yield from _follow_flow(flow, None)


def _follow_flow(flow: Any, inputs: Any) -> Steps:
    outer, step = place_in_flow(scope := current_scope())
    is_rehearsal = scope is not None and scope.log.is_rehearsal
    listeners = () if is_rehearsal else tuple(each for each in _listeners_for(scope, outer) if each.whole_flows)
    if getattr(flow, "stream", False) or (is_rehearsal and outer is None) or is_before(compat.OLDEST_FOR_FLOWS):
        yield
    elif listeners:
        if outer is not None:
            outer.note("A Flow that a step recorded for itself is in a run of its own, and not in this one.")
        log = FlowLog(flow, inputs, is_rehearsal=False)
        log.listeners = listeners
        log.open(flow, inputs, None)
        # A step that has lost a race may still be at work when the Flow ends, so these last as long as the listener.
        switchboard.hold(listeners[0], FLOW_CAPTURE)
        yield from _under(_announced(log, listeners))
    elif outer is not None:
        outer.open(flow, inputs, step)
        with entering(Scope(outer, step=step)):
            yield
    else:
        stale = left_over(flow, read_flow_outline(flow), inputs) if compat.FLOW_RUN_COUNTS.of(flow) else {}
        found = (LeftOver(f"state.{name}", text) for name, texts in stale.items() for text in texts)
        token = _left_over.set((*_left_over.get(), *found))
        try:
            yield
        finally:
            _left_over.reset(token)


@_stray_tap(*compat.CALL_MODEL, subclasses=True)
def stray_call(_: object, /, *args: Any, **kwargs: Any) -> Steps:
    for listener in _current_listeners():
        if listener.on_stray_call is not None:
            listener.on_stray_call()
    token = _in_a_stray_call.set(True)  # A model may only wrap another.
    try:
        yield
    finally:
        _in_a_stray_call.reset(token)


def _listeners_for(scope: Scope | None, flow: FlowLog | None) -> tuple[_Listener, ...]:
    """Those who have the whole of a Flow want no log of its parts."""
    listeners = _current_listeners()
    if listeners or not (scope and scope.log.status == "running" and scope.log in _logs_of_this_process):
        listeners += tuple(_process_listeners)
    return listeners if flow is None else tuple(each for each in listeners if each not in flow.listeners)


def _under(log: KickoffLog) -> Steps:
    try:
        with entering(Scope(log)):
            log.finish((yield))
    except BaseException as error:
        log.finish(error=error)
        raise


def _announced(log: _Log, listeners: tuple[_Listener, ...]) -> _Log:
    told = (log.on_change, *(listener.on_change for listener in listeners))

    def tell_listeners(log: KickoffLog) -> None:
        for tell in told:
            tell(log)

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
FLOW_CAPTURE = (*CAPTURE, *_flow_tap, *flow_taps.tap)
"""In this order, so that a call which a step makes itself has its log before it is written down."""
