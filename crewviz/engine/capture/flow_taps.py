"""Watches a Flow's steps."""

from __future__ import annotations

import asyncio
import enum
from contextvars import ContextVar
from typing import Any

from crewviz.engine import compat
from crewviz.engine.capture.flow_log import FlowKickoff, FlowLog, located
from crewviz.engine.capture.scope import Scope, current_scope, entering, report_fault
from crewviz.engine.patching.switchboard import Layer
from crewviz.engine.patching.taps import Steps, Taps
from crewviz.model.flow_capture import StepEnded

# A listener runs in the context of the step that set it off, so this holds the steps that led to it.
_finished: ContextVar[tuple[tuple[FlowKickoff, int, str | None], ...]] = ContextVar("crewviz_steps", default=())


def _in_a_steps_own_code() -> Scope | None:
    return scope if (scope := current_scope()) and isinstance(scope.log, FlowLog) else None


tap = Taps(_in_a_steps_own_code, report_fault, Layer.CAPTURE)


def flow_log(scope: Scope) -> FlowLog:
    assert isinstance(scope.log, FlowLog)
    return scope.log


def trigger_of(log: FlowLog, opening: FlowKickoff, name: str) -> int | None:
    triggers = opening.outline.step(name).triggers
    earlier = ((step, route) for whose, step, route in reversed(_finished.get()) if whose is opening)
    return next((step for step, route in earlier if route in triggers or log.steps[step].name in triggers), None)


@tap(compat.RUN_STEP)
def run_step(scope: Scope, flow: Any, name: str, method: Any, /, *args: Any, **kwargs: Any) -> Steps:
    log = flow_log(scope)
    if (opening := log.opening_of(flow)) is None:
        yield
        return
    log.raise_if_stopping()
    step = log.start_step(opening, str(name), trigger_of(log, opening, name), args)
    try:
        with entering(Scope(log, step=step)):
            returned = yield
    except BaseException as error:
        if isinstance(error, compat.AWAITS_FEEDBACK.get(())):
            log.note(f"The Flow paused at {name} to wait for a person. What follows their answer is another run.")
            log.end_step(step, StepEnded(step, "completed"))
        elif isinstance(error, asyncio.CancelledError):
            log.end_step(step, StepEnded(step, "cancelled"))
        else:
            log.end_step(step, StepEnded(step, "failed", error=located(error)))
        raise
    result, route = returned[0] if compat.steps_return_an_event() else returned, None
    if opening.outline.step(name).is_router and result is not None:
        route = str(result.value if isinstance(result, enum.Enum) else result)
        opening.routes.setdefault(name, []).append(route)
    _finished.set((*_finished.get(), (opening, step, route)))
    log.end_step(step, StepEnded(step, "completed", route), result if route is None else None)
