"""Watches the user's callbacks, guardrails, conditions and kickoff hooks, or holds them back in a rehearsal."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from crewai import Crew, Task
from crewai.tasks.conditional_task import ConditionalTask

from crewviz.analysis import versions
from crewviz.analysis.wording import error_text
from crewviz.engine import compat
from crewviz.engine.capture.scope import Scope, capture_taps, entering
from crewviz.engine.crew_outline import condition_of
from crewviz.engine.crewai_version import crewai_is
from crewviz.engine.patching.taps import Steps
from crewviz.engine.user_functions import describe, is_users
from crewviz.model.capture import AnswerSeen, GuardrailApplied, Invoked
from crewviz.model.outline import Function, FunctionKind
from crewviz.model.trace import Invocation

tap = capture_taps()


def _held_back(scope: Scope, function: Function) -> Invocation | None:
    """If a rehearsal keeps this function from running: its invocation, which in a replay has the effect that it had."""
    if scope.log.runs_functions or function.judged_by_model:
        return None
    earlier = scope.log.earlier_invocation(scope.task, function) or Invocation(function)
    invocation = replace(earlier, function=function, ran=False)
    scope.log.add(Invoked(scope.task, invocation))
    return invocation


def _fire(scope: Scope, invocation: Invocation, outcome: Callable[[Any], Invocation]) -> Steps:
    """Let the function run, then log what it did to the output and to any task's text."""
    log = scope.log
    log.raise_if_stopping()
    log.texts.look("unseen")
    by_user = not invocation.function.judged_by_model
    try:
        with entering(scope._replace(in_users_code=by_user, conversation=None)):
            result = yield
        invocation = outcome(result)
    except BaseException as error:
        invocation = replace(invocation, error=error_text(error))
        raise
    finally:
        log.add(Invoked(scope.task, invocation))
        log.texts.look("function", function=invocation.function, owner=scope.task)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else str(getattr(value, "raw", None) or repr(value))


def _typed(output: Any) -> str:
    return repr((getattr(output, "pydantic", None), getattr(output, "json_dict", None)))


@tap(compat.RUN_GUARDRAIL)
def guardrail(scope: Scope, /, output: Any, guardrail: Any, *args: Any, **kwargs: Any) -> Steps:
    def verdict(passed: bool, value: Any) -> Any:
        return compat.GUARDRAIL_RESULT.get()(success=passed, **{"result" if passed else "error": value})

    return (yield from _guard(guardrail, verdict, scope, output))


def _called_directly(scope: Scope, task: Any, read: Callable[[], Any]) -> Any:
    """The first versions with guardrails have no function that runs one."""
    if not read() or scope.task is None or scope.in_users_code:
        return read()
    return tap.tapped(read(), lambda scope, output: _guard(read(), lambda *verdict: verdict, scope, output))


if crewai_is(versions.GUARDRAILS_RUN_INLINE) and not compat.RUN_GUARDRAIL:
    tap.reading(compat.GUARDRAIL)(_called_directly)


def _guard(guardrail: Any, as_verdict: Callable[[bool, Any], Any], scope: Scope, output: Any) -> Steps:
    function = describe(guardrail, "guardrail")
    if scope.activity is not None:  # a task of some other crew
        yield
        return None
    if held := _held_back(scope, function):
        if held.passed is False:
            return as_verdict(False, held.feedback or "refused")
        return as_verdict(True, output if held.after in (None, held.before) else held.after)
    invocation, typed = Invocation(function, before=output.raw), _typed(output)
    if scope.task is not None:
        scope.log.add(AnswerSeen(scope.task, output.raw))

    def outcome(verdict: Any) -> Invocation:
        if isinstance(verdict, tuple):
            verdict = SimpleNamespace(success=verdict[0], result=verdict[1], error=verdict[1])
        if verdict.success and isinstance(verdict.result, str) and scope.task is not None:
            scope.log.add(AnswerSeen(scope.task, verdict.result))
        feedback = None if verdict.success else str(verdict.error)
        after = (
            _text(verdict.result)
            if verdict.success and (isinstance(verdict.result, str) or hasattr(verdict.result, "raw"))
            else output.raw
        )
        return replace(
            invocation, after=after, passed=verdict.success, feedback=feedback, object_edited=_typed(output) != typed
        )

    yield from _fire(scope, invocation, outcome)
    return None


@tap(*compat.APPLY_GUARDRAIL)
def guardrail_outcome(scope: Scope, /, *args: Any, **kwargs: Any) -> Steps:
    output = yield
    if scope.activity is None and scope.task is not None:
        scope.log.add(GuardrailApplied(scope.task, output.raw))


@tap((ConditionalTask, "should_execute"), subclasses=True)
def condition(scope: Scope, /, task: Any, context: Any) -> Steps:
    log = scope.log
    if (position := log.next_turn_of(task)) is None or scope.task == position:
        yield
        return None
    invocation = Invocation(condition_of(task), before=context.raw)
    if not log.runs_functions:
        earlier = log.earlier_invocation(position, invocation.function) or invocation
        log.add(Invoked(position, replace(invocation, ran=False, passed=earlier.passed)))
        return earlier.passed is not False
    yield from _fire(scope._replace(task=position), invocation, lambda runs: replace(invocation, passed=bool(runs)))
    return None


@tap((ConditionalTask, "get_skipped_task_output"), subclasses=True)
def skip_task(scope: Scope, task: Any) -> Steps:
    position = scope.log.next_turn_of(task)
    output = yield
    if position is not None:
        scope.log.task_changed(position, "skipped", output)


class _Watched:
    """Stands for a callback or a hook while CrewAI calls it. It is handed out on reading and never stored."""

    def __init__(self, function: Callable[..., Any], kind: FunctionKind) -> None:
        self._function = function
        self._kind = kind

    def __eq__(self, other: object) -> bool:
        return bool(self._function == getattr(other, "_function", other))

    def __hash__(self) -> int:
        return hash(self._function)

    def __call__(self, argument: Any) -> Any:
        return tap.tapped(self._function, self._steps)(argument)

    def _steps(self, scope: Scope, argument: Any) -> Steps:
        function = describe(self._function, self._kind)
        is_hook = self._kind in ("before_kickoff", "after_kickoff")
        if held := _held_back(scope, function):
            if held.after not in (None, held.before) and not is_hook:
                argument.raw = held.after
            return argument if is_hook else None
        invocation, typed = Invocation(function, before=getattr(argument, "raw", None)), _typed(argument)

        def outcome(returned: Any) -> Invocation:
            if is_hook:
                return replace(invocation, after=getattr(returned, "raw", None), returned_none=returned is None)
            ignored = None if returned is None or inspect.isawaitable(returned) else _text(returned)
            return replace(
                invocation, after=argument.raw, ignored_return=ignored, object_edited=_typed(argument) != typed
            )

        yield from _fire(scope, invocation, outcome)
        return None


def _callback(scope: Scope, callback: Any, kind: FunctionKind) -> Any:
    """Only CrewAI's own read gets the stand-in: in a task of this crew, outside the user's code."""
    if not callback or scope.task is None or scope.activity is not None or scope.in_users_code:
        return callback
    return _Watched(callback, kind)


@tap.reading((Task, "callback"))
def task_callback(scope: Scope, task: Any, read: Callable[[], Any]) -> Any:
    from_crew = (callback := read()) == vars(scope.log.crew)["task_callback"]
    return _callback(scope, callback, "task_callback" if from_crew else "callback")


@tap.reading((Crew, "task_callback"))
def crew_callback(scope: Scope, crew: Any, read: Callable[[], Any]) -> Any:
    return _callback(scope, read(), "task_callback")


def _watch_hooks(name: str, kind: FunctionKind) -> None:
    @tap.reading((Crew, name))
    def hooks(scope: Scope, crew: Any, read: Callable[[], Any]) -> Any:
        if crew is not scope.log.crew or scope.in_users_code:
            return read()
        # CrewAI's own hook closes MCP connections, which the next real kickoff needs open.
        kept = (hook for hook in read() if is_users(hook) or not scope.log.is_rehearsal)
        return [_Watched(hook, kind) if is_users(hook) else hook for hook in kept]


_watch_hooks("before_kickoff_callbacks", "before_kickoff")
_watch_hooks("after_kickoff_callbacks", "after_kickoff")
