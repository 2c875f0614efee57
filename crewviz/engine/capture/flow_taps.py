"""Watches a Flow's steps, and gives a log to each agent, task or model that one of them uses without a crew."""

from __future__ import annotations

import asyncio
import enum
from collections.abc import Callable
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any

from crewai import Agent
from pydantic import BaseModel

from crewviz.analysis.wording import error_text
from crewviz.engine import compat
from crewviz.engine.capture.flow_log import FlowLog, Opening, StepKickoffLog, located
from crewviz.engine.capture.scope import OpenConversation, Scope, current_scope, entering, report_fault
from crewviz.engine.crewai_version import is_before
from crewviz.engine.flows.lone import LoneCrew, lone_task
from crewviz.engine.patching.switchboard import Layer
from crewviz.engine.patching.taps import Steps, Taps
from crewviz.engine.request import Request, reply_text
from crewviz.engine.worker import loop_is_running
from crewviz.model.capture import ConversationStarted
from crewviz.model.flow import KickoffKind
from crewviz.model.flow_capture import StepEnded

# A listener runs in the context of the step that set it off, so this holds the steps that led to it.
_finished: ContextVar[tuple[tuple[Opening, int, str | None], ...]] = ContextVar("crewviz_steps", default=())


def _in_a_steps_own_code() -> Scope | None:
    return scope if (scope := current_scope()) and isinstance(scope.log, FlowLog) else None


tap = Taps(_in_a_steps_own_code, report_fault, Layer.CAPTURE)


def flow_log(scope: Scope) -> FlowLog:
    assert isinstance(scope.log, FlowLog)
    return scope.log


def trigger_of(log: FlowLog, opening: Opening, name: str) -> int | None:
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


def following(log: StepKickoffLog) -> Steps:
    """Let a kickoff run under its log."""
    try:
        with log.flow.prepare(log), entering(Scope(log)):
            result = yield
    except BaseException as error:
        log.finish(error=error)
        raise
    log.finish(result)


class _LoneConversation(OpenConversation):
    """Its requests name no task, and are all its own."""

    def is_making(self, request: Request) -> bool:
        return self.agent is None or request.from_agent is not None or is_before("1.0")


def _as_one_task(scope: Scope, kind: KickoffKind, task: Any, output_of: Callable[[Any], Any]) -> Steps:
    log = flow_log(scope).start_kickoff(LoneCrew(task.name, [task], task.agent), None, kind, scope.step)
    conversation = _LoneConversation(next(log.numbers), task.agent, task)
    try:
        log.task_changed(0, "running")
        log.add(ConversationStarted(conversation.number, 0, (), "own"))
        with log.flow.prepare(log), entering(Scope(log, 0, scope.activity, conversation)):
            result = yield
    except BaseException as error:
        log.task_changed(0, "failed", error=error_text(error))
        log.finish(error=error)
        raise
    log.task_changed(0, "completed", output_of(result))
    log.finish(result)


def _step_name(scope: Scope) -> str:
    return "call" if scope.step is None else flow_log(scope).steps[scope.step].name


def _output(text: str, typed: object) -> Any:
    return SimpleNamespace(raw=text, pydantic=typed if isinstance(typed, BaseModel) else None, json_dict=None)


def _ask_agent(
    scope: Scope, agent: Any, messages: Any, response_format: Any = None, *args: Any, **kwargs: Any
) -> Steps:
    task = lone_task(" ".join(agent.role.split()), messages, response_format, agent)
    yield from _as_one_task(scope, "agent", task, lambda answer: _output(answer.raw, answer.pydantic))


@tap((Agent, "kickoff_async"))
def ask_agent_async(scope: Scope, /, *args: Any, **kwargs: Any) -> Steps:
    yield from _ask_agent(scope, *args, **kwargs)


@tap((Agent, "kickoff"))
def ask_agent(scope: Scope, /, *args: Any, **kwargs: Any) -> Steps:
    if compat.AGENT_AWAITS_IN_A_LOOP and loop_is_running():
        yield  # It only returns `kickoff_async` for the step to await.
    else:
        yield from _ask_agent(scope, *args, **kwargs)


def _ask_model(scope: Scope, request: Request) -> Steps:
    task = lone_task(_step_name(scope), request.messages, request.answer_model)
    yield from _as_one_task(scope, "call", task, lambda reply: _output(reply_text(reply), reply))


@tap(*compat.CALL_MODEL, subclasses=True)
def call_model(scope: Scope, /, *args: Any, **kwargs: Any) -> Steps:
    yield from _ask_model(scope, Request.of_call(*args, **kwargs))


@tap(compat.INSTRUCTOR_CALL)
def convert(scope: Scope, converter: Any) -> Steps:
    yield from _ask_model(scope, Request(converter.llm, converter.content, response_model=converter.model))


@tap(compat.RUN_TASK, compat.RUN_TASK_ASYNC)
def run_task_alone(scope: Scope, /, task: Any, agent: Any = None, *args: Any, **kwargs: Any) -> Steps:
    crew = LoneCrew(_step_name(scope), [task], agent or task.agent)
    yield from following(flow_log(scope).start_kickoff(crew, None, "crew", scope.step))
