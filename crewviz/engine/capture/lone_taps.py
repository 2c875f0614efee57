"""Gives a log to each agent, task or model that is used without a crew: in a Flow's step, or outside any kickoff."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace
from typing import Any, NamedTuple, cast

from crewai import Agent, Crew
from pydantic import BaseModel

from crewviz.analysis import versions
from crewviz.analysis.wording import error_text
from crewviz.engine import compat
from crewviz.engine.capture.flow_log import FlowLog, StepKickoffLog
from crewviz.engine.capture.kickoff_log import KickoffLog
from crewviz.engine.capture.listeners import Listener, announced, listeners_for
from crewviz.engine.capture.scope import OpenConversation, Scope, current_scope, entering, report_fault
from crewviz.engine.crewai_version import crewai_is
from crewviz.engine.flows.lone import LoneCrew, lone_task
from crewviz.engine.patching.switchboard import Layer
from crewviz.engine.patching.taps import Steps, Taps
from crewviz.engine.request import Request, reply_text
from crewviz.engine.worker import loop_is_running
from crewviz.model.capture import ConversationStarted
from crewviz.model.flow import KickoffKind


class Place(NamedTuple):
    """Where code runs that is in no crew. With no `scope`, that is outside any kickoff."""

    scope: Scope | None
    listeners: tuple[Listener, ...] = ()

    @property
    def name(self) -> str:
        if self.scope is None or self.scope.step is None:
            return "call"
        return cast(FlowLog, self.scope.log).steps[self.scope.step].name

    def start(self, crew: LoneCrew, kind: KickoffKind) -> KickoffLog:
        if self.scope is None:
            return announced(KickoffLog(cast(Crew, crew), None, is_rehearsal=False), self.listeners)
        return cast(FlowLog, self.scope.log).start_kickoff(crew, None, kind, self.scope.step)


def current_place() -> Place | None:
    if scope := current_scope():
        return Place(scope) if isinstance(scope.log, FlowLog) else None
    listeners = tuple(each for each in listeners_for(None, None) if not each.once)
    return Place(None, listeners) if listeners else None


tap = Taps(current_place, report_fault, Layer.CAPTURE)


def following(log: KickoffLog) -> Steps:
    """Let a kickoff run under its log."""
    try:
        with _prepared(log), entering(Scope(log)):
            result = yield
    except BaseException as error:
        log.finish(error=error)
        raise
    log.finish(result)


def _prepared(log: KickoffLog) -> AbstractContextManager[object]:
    return log.flow.prepare(log) if isinstance(log, StepKickoffLog) else nullcontext()


class _LoneConversation(OpenConversation):
    """Its requests name no task, and are all its own."""

    def is_making(self, request: Request) -> bool:
        return self.agent is None or request.from_agent is not None or crewai_is(versions.LITELLM_ONLY)


class LoneTask:
    """A question to an agent or a model, followed as a crew of one task."""

    def __init__(self, place: Place, kind: KickoffKind, task: Any) -> None:
        log = place.start(LoneCrew(task.name, [task], task.agent), kind)
        conversation = _LoneConversation(next(log.numbers), task.agent, task)
        self.scope = Scope(log, 0, place.scope.activity if place.scope else None, conversation)
        log.task_changed(0, "running")
        log.add(ConversationStarted(conversation.number, 0, (), "own"))

    def answered(self, result: object, text: str, typed: object = None) -> None:
        output = SimpleNamespace(raw=text, pydantic=typed if isinstance(typed, BaseModel) else None, json_dict=None)
        self.scope.log.task_changed(0, "completed", output)
        self.scope.log.finish(result)

    def failed(self, error: BaseException) -> None:
        self.scope.log.task_changed(0, "failed", error=error_text(error))
        self.scope.log.finish(error=error)

    def following(self, read: Callable[[Any], tuple[str, object]]) -> Steps:
        try:
            with _prepared(self.scope.log), entering(self.scope):
                result = yield
        except BaseException as error:
            self.failed(error)
            raise
        self.answered(result, *read(result))


def _ask_agent(
    place: Place, agent: Any, messages: Any, response_format: Any = None, *args: Any, **kwargs: Any
) -> Steps:
    task = lone_task(" ".join(agent.role.split()), messages, response_format, agent)
    yield from LoneTask(place, "agent", task).following(lambda answer: (answer.raw, answer.pydantic))


@tap((Agent, "kickoff_async"))
def ask_agent_async(place: Place, /, *args: Any, **kwargs: Any) -> Steps:
    yield from _ask_agent(place, *args, **kwargs)


@tap((Agent, "kickoff"))
def ask_agent(place: Place, /, *args: Any, **kwargs: Any) -> Steps:
    if compat.AGENT_AWAITS_IN_A_LOOP and loop_is_running():
        yield  # It only returns `kickoff_async` for the caller to await.
    else:
        yield from _ask_agent(place, *args, **kwargs)


def _ask_model(place: Place, request: Request) -> Steps:
    task = lone_task(place.name, request.messages, request.answer_model)
    yield from LoneTask(place, "call", task).following(lambda reply: (reply_text(reply), reply))


@tap(*compat.CALL_MODEL, subclasses=True)
def call_model(place: Place, /, *args: Any, **kwargs: Any) -> Steps:
    yield from _ask_model(place, Request.of_call(*args, **kwargs))


@tap(compat.INSTRUCTOR_CALL)
def convert(place: Place, converter: Any) -> Steps:
    yield from _ask_model(place, Request(converter.llm, converter.content, response_model=converter.model))


@tap(compat.RUN_TASK, compat.RUN_TASK_ASYNC)
def run_task_alone(place: Place, /, task: Any, agent: Any = None, *args: Any, **kwargs: Any) -> Steps:
    yield from following(place.start(LoneCrew(place.name, [task], agent or task.agent), "crew"))
