"""Starts a log at each real kickoff for whoever is listening, and gathers all the patches that capture needs."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

from crewai import Crew, Task

from crewviz.analysis import versions
from crewviz.engine import compat
from crewviz.engine.capture import (
    call_taps,
    client_taps,
    direct_taps,
    flow_taps,
    function_taps,
    lone_taps,
    reply_taps,
    task_taps,
)
from crewviz.engine.capture.flow_log import FlowLog, flow_and_step_of
from crewviz.engine.capture.kickoff_log import KickoffLog
from crewviz.engine.capture.listeners import Listener, attach_listeners, listeners_for
from crewviz.engine.capture.lone_taps import follow_kickoff
from crewviz.engine.capture.reservations import mark_running
from crewviz.engine.capture.scope import Scope, current_scope, enter_scope, report_fault
from crewviz.engine.crewai_version import crewai_is
from crewviz.engine.flows.outline import is_users_flow
from crewviz.engine.patching.patch_registry import Layer, Patch, patch_registry
from crewviz.engine.patching.taps import TapGenerator, Taps
from crewviz.engine.patching.threads import FOLLOW_THREADS, copying_context
from crewviz.engine.patching.wrappers import always

# These act for every caller, since any real kickoff may have to wait for a rehearsal of its crew.
tap = Taps(always, report_fault, Layer.CAPTURE)
_flow_tap = Taps(always, report_fault, Layer.CAPTURE)


@contextmanager
def listening(
    on_start: Callable[[KickoffLog], None], on_change: Callable[[KickoffLog], None], *, only: object = None
) -> Iterator[None]:
    """Watch every real kickoff and model call in this block. `on_change` may be called after it, by a late reply.

    With `only`, which is about to be kicked off, nothing else gets a log. A crew that it kicks off is part of it.
    """
    compat.require("record")
    listener = Listener(on_start, on_change, once=only is not None)
    with patch_registry.holding(CAPTURE if isinstance(only, Crew) else _patches_for_any_code()):
        listener.subscribe()
        try:
            yield
        finally:
            listener.unsubscribe()
            patch_registry.release(listener)


def listen_to_process(on_start: Callable[[KickoffLog], None], on_change: Callable[[KickoffLog], None]) -> None:
    """Watch every outermost real kickoff from now on, in any thread. A crew that one kicks off is part of it."""
    compat.require("record")
    listener = Listener(on_start, on_change)
    patch_registry.hold(listener, _patches_for_any_code())
    listener.subscribe_to_process()


def _patches_for_any_code() -> tuple[Patch, ...]:
    """Import the HTTP clients, and return the patches that watch crews, Flows and lone calls alike."""
    # Only a client that has been imported can be watched, and the code may import its own later.
    for client in compat.HTTP_CLIENTS:
        with suppress(ImportError):
            importlib.import_module(client)
    return (*CAPTURE, *_flow_tap, *lone_taps.tap)


@tap((Crew, "kickoff"), (Crew, "akickoff"))
def log_crew_kickoff(
    _: object, crew: Crew, inputs: Any = None, input_files: Any = None, from_checkpoint: Any = None, **others: Any
) -> TapGenerator:
    """Give a crew's kickoff a log, if someone is listening or a watched Flow's step makes it.

    A real kickoff first waits for any rehearsal of the same crew.
    """
    # Given a checkpoint to restore, a crew only hands over to the restored one.
    flow, step = flow_and_step_of(scope := current_scope())
    is_rehearsal = scope is not None and scope.log.is_rehearsal
    if (is_rehearsal and flow is None) or getattr(from_checkpoint, "restore_from", None):
        yield
        return
    listeners = () if is_rehearsal else listeners_for(scope, flow)
    with nullcontext() if is_rehearsal else mark_running(crew):
        # A streaming kickoff returns at once, and kicks off again when its stream is read.
        if not (listeners or flow) or (getattr(crew, "stream", False) and not is_rehearsal):
            yield
        elif flow is not None:
            yield from follow_kickoff(attach_listeners(flow.start_kickoff(crew, inputs, "crew", step), listeners))
        else:
            yield from follow_kickoff(attach_listeners(KickoffLog(crew, inputs, is_rehearsal=False), listeners))


@_flow_tap(compat.KICK_OFF_FLOW)
def log_flow_kickoff(
    _: object,
    flow: Any,
    inputs: Any = None,
    input_files: Any = None,
    from_checkpoint: Any = None,
    *args: Any,
    **kwargs: Any,
) -> TapGenerator:
    """Follow the kickoff of a user's Flow, unless it only hands over to one restored from a checkpoint."""
    if is_users_flow(flow) and not getattr(from_checkpoint, "restore_from", None):
        yield from _follow_flow(flow, inputs)
    else:
        yield


@_flow_tap(compat.RESUME_FLOW)
def log_resumed_flow(_: object, flow: Any, /, *args: Any, **kwargs: Any) -> TapGenerator:
    """Follow a paused Flow that is resumed, as a kickoff with no inputs."""
    yield from _follow_flow(flow, None)


def _follow_flow(flow: Any, inputs: Any) -> TapGenerator:
    """Run a Flow under a new log if someone is listening, or under the log of the watched Flow that it is in."""
    outer, step = flow_and_step_of(scope := current_scope())
    is_rehearsal = scope is not None and scope.log.is_rehearsal
    listeners = () if is_rehearsal else listeners_for(scope, outer)
    if getattr(flow, "stream", False) or (is_rehearsal and outer is None) or not crewai_is(versions.FLOWS):
        yield
    elif listeners:
        if outer is not None:
            outer.note("A Flow that a step recorded for itself is in a run of its own, and not in this one.")
        log = FlowLog(flow, inputs, is_rehearsal=False)
        log.listeners = listeners
        log.start_flow(flow, inputs, None)
        # A step that has lost a race may still be at work when the Flow ends, so these last as long as the listener.
        patch_registry.hold(listeners[0], FLOW_CAPTURE)
        yield from follow_kickoff(attach_listeners(log, listeners))
    elif outer is not None:
        outer.start_flow(flow, inputs, step)
        with enter_scope(Scope(outer, step=step)):
            yield
    else:
        yield


@tap((Task, "execute_async"))
def follow_async_task(_: object, /, *args: Any, **kwargs: Any) -> TapGenerator:
    """Carry the scope into an async task's thread, and keep the capture patches in place until that task ends."""
    # Older versions of CrewAI start its thread with no context.
    with copying_context():
        future = yield
    if scope := current_scope():
        # The task can outlive a kickoff that fails, and must not run on unwatched.
        patch_registry.hold(future, CAPTURE)
        future.add_done_callback(patch_registry.release)
        scope.log.async_tasks.append(future)


CAPTURE = (
    *call_taps.tap,
    *client_taps.tap,
    *reply_taps.call_tap,
    *reply_taps.embedding_tap,
    *direct_taps.tap,
    *task_taps.tap,
    *function_taps.tap,
    *tap,
    *FOLLOW_THREADS,
)
FLOW_CAPTURE = (*CAPTURE, *_flow_tap, *lone_taps.tap, *flow_taps.tap)
"""The patches for a Flow, ordered so that a call which a step makes itself has a log before it is logged."""
