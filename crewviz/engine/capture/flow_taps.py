"""Logs the start and end of each step of a Flow."""

from __future__ import annotations

import asyncio
import enum
from contextvars import ContextVar
from typing import Any

from crewviz.engine import compat
from crewviz.engine.capture.flow_log import FlowKickoff, FlowLog, error_with_line
from crewviz.engine.capture.scope import Scope, current_scope, enter_scope, report_fault
from crewviz.engine.patching.patch_registry import Layer
from crewviz.engine.patching.taps import TapGenerator, Taps
from crewviz.model.flow_capture import StepEnded

# A listener runs in the context of the step that set it off, so this holds the steps that led to it.
_finished: ContextVar[tuple[tuple[FlowKickoff, int, str | None], ...]] = ContextVar("crewviz_steps", default=())


def _flow_scope() -> Scope | None:
    """Return the current scope if the running code is in a Flow and in none of its kickoffs, or else None."""
    return scope if (scope := current_scope()) and isinstance(scope.log, FlowLog) else None


tap = Taps(_flow_scope, report_fault, Layer.CAPTURE)


def flow_log(scope: Scope) -> FlowLog:
    """Return the scope's log, which must be a `FlowLog`."""
    assert isinstance(scope.log, FlowLog)
    return scope.log


def trigger_of(log: FlowLog, flow_kickoff: FlowKickoff, name: str) -> int | None:
    """Return the index of the finished step whose name or route triggered step `name`, or None."""
    triggers = flow_kickoff.outline.step(name).triggers
    earlier = ((step, route) for owner, step, route in reversed(_finished.get()) if owner is flow_kickoff)
    return next((step for step, route in earlier if route in triggers or log.steps[step].name in triggers), None)


@tap(compat.RUN_STEP)
def log_step(scope: Scope, flow: Any, name: str, method: Any, /, *args: Any, **kwargs: Any) -> TapGenerator:
    """Log a visit to a step: its start, then its result or route, or how it paused, failed or was cancelled."""
    log = flow_log(scope)
    if (flow_kickoff := log.kickoff_of(flow)) is None:
        yield
        return
    log.raise_if_stopping()
    step = log.start_step(flow_kickoff, str(name), trigger_of(log, flow_kickoff, name), args)
    try:
        with enter_scope(Scope(log, step=step)):
            returned = yield
    except BaseException as error:
        if isinstance(error, compat.AWAITS_FEEDBACK.get(())):
            log.note(f"The Flow paused at {name} to wait for a person. What follows their answer is another run.")
            log.end_step(step, StepEnded(step, "completed"))
        elif isinstance(error, asyncio.CancelledError):
            log.end_step(step, StepEnded(step, "cancelled"))
        else:
            log.end_step(step, StepEnded(step, "failed", error=error_with_line(error)))
        raise
    result, route = returned[0] if compat.steps_return_an_event() else returned, None
    if flow_kickoff.outline.step(name).is_router and result is not None:
        route = str(result.value if isinstance(result, enum.Enum) else result)
        flow_kickoff.routes.setdefault(name, []).append(route)
    _finished.set((*_finished.get(), (flow_kickoff, step, route)))
    log.end_step(step, StepEnded(step, "completed", route), result if route is None else None)
