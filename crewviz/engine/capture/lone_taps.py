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
from crewviz.engine.capture.listeners import Listener, attach_listeners, listeners_for
from crewviz.engine.capture.lone_crew import LoneCrew, lone_task
from crewviz.engine.capture.scope import OpenConversation, Scope, current_scope, enter_scope, report_fault
from crewviz.engine.crewai_version import crewai_is
from crewviz.engine.job_thread import loop_is_running
from crewviz.engine.patching.patch_registry import Layer
from crewviz.engine.patching.taps import TapGenerator, Taps
from crewviz.engine.request import Request, reply_text
from crewviz.model.capture import ConversationStarted
from crewviz.model.flow import KickoffKind


class LoneCaller(NamedTuple):
    """Code that uses an agent, task or model outside any crew: a Flow's step, or with no `scope`, any other code."""

    scope: Scope | None
    listeners: tuple[Listener, ...] = ()

    @property
    def name(self) -> str:
        """The name for a task made here: that of the Flow's step, or else "call"."""
        if self.scope is None or self.scope.step is None:
            return "call"
        return cast(FlowLog, self.scope.log).steps[self.scope.step].name

    def start_log(self, crew: LoneCrew, kind: KickoffKind) -> KickoffLog:
        """Create and return a log for this crew: within the Flow's log, or a new one for the listeners."""
        if self.scope is None:
            return attach_listeners(KickoffLog(cast(Crew, crew), None, is_rehearsal=False), self.listeners)
        return cast(FlowLog, self.scope.log).start_kickoff(crew, None, kind, self.scope.step)


def current_lone_caller() -> LoneCaller | None:
    """Describe the running code as a lone caller. Return None if it is inside a crew, or nobody is listening."""
    if scope := current_scope():
        return LoneCaller(scope) if isinstance(scope.log, FlowLog) else None
    listeners = tuple(each for each in listeners_for(None, None) if not each.once)
    return LoneCaller(None, listeners) if listeners else None


tap = Taps(current_lone_caller, report_fault, Layer.CAPTURE)


def follow_kickoff(log: KickoffLog) -> TapGenerator:
    """Run the tapped kickoff with its log in scope, then finish the log with the result or the error."""
    try:
        with _rehearsal_context(log), enter_scope(Scope(log)):
            result = yield
    except BaseException as error:
        log.finish(error=error)
        raise
    log.finish(result)


def _rehearsal_context(log: KickoffLog) -> AbstractContextManager[object]:
    """Return the context manager in which a Flow's rehearsal runs this kickoff, or one that does nothing."""
    return log.flow.prepare(log) if isinstance(log, StepKickoffLog) else nullcontext()


class _LoneConversation(OpenConversation):
    """The conversation of an agent or model used without a crew, whose requests name no task."""

    def owns_request(self, request: Request) -> bool:
        """Return whether a request is the lone agent's or model's own, and not a side call."""
        return self.agent is None or request.from_agent is not None or crewai_is(versions.LITELLM_ONLY)


class LoneTask:
    """A question to an agent or a model, logged as a crew of one task. Constructing one logs its start."""

    def __init__(self, caller: LoneCaller, kind: KickoffKind, task: Any) -> None:
        log = caller.start_log(LoneCrew(task.name, [task], task.agent), kind)
        conversation = _LoneConversation(next(log.numbers), task.agent, task)
        self.scope = Scope(log, 0, caller.scope.activity if caller.scope else None, conversation)
        log.task_changed(0, "running")
        log.add(ConversationStarted(conversation.number, 0, (), "own"))

    def complete(self, result: object, text: str, typed: object = None) -> None:
        """Log the task as completed with this text and pydantic object, and finish the log."""
        output = SimpleNamespace(raw=text, pydantic=typed if isinstance(typed, BaseModel) else None, json_dict=None)
        self.scope.log.task_changed(0, "completed", output)
        self.scope.log.finish(result)

    def fail(self, error: BaseException) -> None:
        """Log the task as failed, and finish the log."""
        self.scope.log.task_changed(0, "failed", error=error_text(error))
        self.scope.log.finish(error=error)

    def follow(self, read: Callable[[Any], tuple[str, object]]) -> TapGenerator:
        """Run the tapped function as this task. `read` takes the answer's text and object from its result."""
        try:
            with _rehearsal_context(self.scope.log), enter_scope(self.scope):
                result = yield
        except BaseException as error:
            self.fail(error)
            raise
        self.complete(result, *read(result))


def _log_agent_question(
    caller: LoneCaller, agent: Any, messages: Any, response_format: Any = None, *args: Any, **kwargs: Any
) -> TapGenerator:
    """Log a question to an agent as a crew of one task."""
    task = lone_task(" ".join(agent.role.split()), messages, response_format, agent)
    yield from LoneTask(caller, "agent", task).follow(lambda answer: (answer.raw, answer.pydantic))


@tap((Agent, "kickoff_async"))
def log_agent_kickoff_async(caller: LoneCaller, /, *args: Any, **kwargs: Any) -> TapGenerator:
    """Log `Agent.kickoff_async` as a crew of one task."""
    yield from _log_agent_question(caller, *args, **kwargs)


@tap((Agent, "kickoff"))
def log_agent_kickoff(caller: LoneCaller, /, *args: Any, **kwargs: Any) -> TapGenerator:
    """Log `Agent.kickoff` as a crew of one task."""
    if compat.AGENT_AWAITS_IN_A_LOOP and loop_is_running():
        yield  # It only returns `kickoff_async` for the caller to await.
    else:
        yield from _log_agent_question(caller, *args, **kwargs)


def _log_model_question(caller: LoneCaller, request: Request) -> TapGenerator:
    """Log a request to a model as a crew of one task."""
    task = lone_task(caller.name, request.messages, request.answer_model)
    yield from LoneTask(caller, "call", task).follow(lambda reply: (reply_text(reply), reply))


@tap(*compat.CALL_MODEL, subclasses=True)
def log_lone_call(caller: LoneCaller, /, *args: Any, **kwargs: Any) -> TapGenerator:
    """Log a model call outside any crew as a crew of one task."""
    yield from _log_model_question(caller, Request.of_call(*args, **kwargs))


@tap(compat.INSTRUCTOR_CALL)
def log_lone_conversion(caller: LoneCaller, converter: Any) -> TapGenerator:
    """Log a conversion through the instructor library, outside any crew, as a crew of one task."""
    yield from _log_model_question(caller, Request(converter.llm, converter.content, response_model=converter.model))


@tap(compat.RUN_TASK, compat.RUN_TASK_ASYNC)
def log_lone_task(caller: LoneCaller, /, task: Any, agent: Any = None, *args: Any, **kwargs: Any) -> TapGenerator:
    """Log a task that is executed without a crew as a crew of one task."""
    yield from follow_kickoff(caller.start_log(LoneCrew(caller.name, [task], agent or task.agent), "crew"))
