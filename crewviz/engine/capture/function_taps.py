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
from crewviz.engine.capture.scope import Scope, capture_taps, enter_scope
from crewviz.engine.crew_outline import condition_of
from crewviz.engine.crewai_version import crewai_is
from crewviz.engine.patching.taps import TapGenerator
from crewviz.engine.user_functions import describe, is_users
from crewviz.model.capture import AnswerSeen, GuardrailApplied, Invoked
from crewviz.model.outline import Function, FunctionKind
from crewviz.model.trace import Invocation

tap = capture_taps()


def _hold_back(scope: Scope, function: Function) -> Invocation | None:
    """Log and return an invocation that did not run, if a rehearsal holds this function back. Otherwise return None.

    In a replay, the invocation has the effect that it had in the earlier run.
    """
    if scope.log.runs_functions or function.judged_by_model:
        return None
    earlier = scope.log.earlier_invocation(scope.task, function) or Invocation(function)
    invocation = replace(earlier, function=function, ran=False)
    scope.log.add(Invoked(scope.task, invocation))
    return invocation


def _log_invocation(scope: Scope, invocation: Invocation, outcome: Callable[[Any], Invocation]) -> TapGenerator:
    """Let the user's function run, then log its invocation and any change that it made to a task's text.

    `outcome` turns the function's result into the finished invocation.
    """
    log = scope.log
    log.raise_if_stopping()
    log.texts.log_changes("unseen")
    by_user = not invocation.function.judged_by_model
    try:
        with enter_scope(scope._replace(in_users_code=by_user, conversation=None)):
            result = yield
        invocation = outcome(result)
    except BaseException as error:
        invocation = replace(invocation, error=error_text(error))
        raise
    finally:
        log.add(Invoked(scope.task, invocation))
        log.texts.log_changes("function", function=invocation.function, owner=scope.task)


def _text(value: Any) -> str:
    """Return a string as it is, an output's raw text, or any other value's repr."""
    return value if isinstance(value, str) else str(getattr(value, "raw", None) or repr(value))


def _typed_parts(output: Any) -> str:
    """Return the repr of an output's pydantic and JSON parts, for noticing whether a function edits them."""
    return repr((getattr(output, "pydantic", None), getattr(output, "json_dict", None)))


@tap(compat.RUN_GUARDRAIL)
def guardrail(scope: Scope, /, output: Any, guardrail: Any, *args: Any, **kwargs: Any) -> TapGenerator:
    """Log a guardrail that CrewAI runs, or answer in its place if the rehearsal holds it back."""

    def verdict(passed: bool, value: Any) -> Any:
        return compat.GUARDRAIL_RESULT.get()(success=passed, **{"result" if passed else "error": value})

    return (yield from _run_guardrail(guardrail, verdict, scope, output))


def _wrap_inline_guardrail(scope: Scope, task: Any, read: Callable[[], Any]) -> Any:
    """Return the task's guardrail wrapped in a tap, when CrewAI reads the attribute in order to call it.

    The first versions with guardrails have no function that runs one.
    """
    if not read() or scope.task is None or scope.in_users_code:
        return read()
    return tap.tapped(read(), lambda scope, output: _run_guardrail(read(), lambda *verdict: verdict, scope, output))


if crewai_is(versions.GUARDRAILS_RUN_INLINE) and not compat.RUN_GUARDRAIL:
    tap.reading(compat.GUARDRAIL)(_wrap_inline_guardrail)


def _run_guardrail(guardrail: Any, as_verdict: Callable[[bool, Any], Any], scope: Scope, output: Any) -> TapGenerator:
    """Log a guardrail's verdict and its edits to `output`. If it is held back, return a verdict without running it.

    `as_verdict` builds a verdict in the form that this version of CrewAI expects.
    """
    function = describe(guardrail, "guardrail")
    if scope.activity is not None:  # a task of some other crew
        yield
        return None
    if held := _hold_back(scope, function):
        if held.passed is False:
            return as_verdict(False, held.feedback or "refused")
        return as_verdict(True, output if held.after in (None, held.before) else held.after)
    invocation, typed = Invocation(function, before=output.raw), _typed_parts(output)
    if scope.task is not None:
        scope.log.add(AnswerSeen(scope.task, output.raw))

    def outcome(verdict: Any) -> Invocation:
        """Return the invocation with the guardrail's verdict and its edits filled in."""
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
            invocation,
            after=after,
            passed=verdict.success,
            feedback=feedback,
            object_edited=_typed_parts(output) != typed,
        )

    yield from _log_invocation(scope, invocation, outcome)
    return None


@tap(*compat.APPLY_GUARDRAIL)
def log_guarded_answer(scope: Scope, /, *args: Any, **kwargs: Any) -> TapGenerator:
    """Log a task's answer as it stands after a guardrail has been applied."""
    output = yield
    if scope.activity is None and scope.task is not None:
        scope.log.add(GuardrailApplied(scope.task, output.raw))


@tap((ConditionalTask, "should_execute"), subclasses=True)
def log_condition(scope: Scope, /, task: Any, context: Any) -> TapGenerator:
    """Log whether a conditional task's condition passed. If it is held back, pass it unless a replay says not to."""
    log = scope.log
    if (position := log.next_position_of(task)) is None or scope.task == position:
        yield
        return None
    invocation = Invocation(condition_of(task), before=context.raw)
    if not log.runs_functions:
        earlier = log.earlier_invocation(position, invocation.function) or invocation
        log.add(Invoked(position, replace(invocation, ran=False, passed=earlier.passed)))
        return earlier.passed is not False
    yield from _log_invocation(
        scope._replace(task=position), invocation, lambda runs: replace(invocation, passed=bool(runs))
    )
    return None


@tap((ConditionalTask, "get_skipped_task_output"), subclasses=True)
def log_skipped_task(scope: Scope, task: Any) -> TapGenerator:
    """Log a conditional task as skipped."""
    position = scope.log.next_position_of(task)
    output = yield
    if position is not None:
        scope.log.task_changed(position, "skipped", output)


class _LoggedFunction:
    """A wrapper that logs a callback or kickoff hook as CrewAI calls it, or holds it back.

    It is handed out when the attribute is read, and is never stored.
    """

    def __init__(self, function: Callable[..., Any], kind: FunctionKind) -> None:
        self._function = function
        self._kind = kind

    def __eq__(self, other: object) -> bool:
        return bool(self._function == getattr(other, "_function", other))

    def __hash__(self) -> int:
        return hash(self._function)

    def __call__(self, argument: Any) -> Any:
        return tap.tapped(self._function, self._invoke)(argument)

    def _invoke(self, scope: Scope, argument: Any) -> TapGenerator:
        """Log what the function did to its argument. If it is held back, repeat its edit from the replayed run."""
        function = describe(self._function, self._kind)
        is_hook = self._kind in ("before_kickoff", "after_kickoff")
        if held := _hold_back(scope, function):
            if held.after not in (None, held.before) and not is_hook:
                argument.raw = held.after
            return argument if is_hook else None
        invocation, typed = Invocation(function, before=getattr(argument, "raw", None)), _typed_parts(argument)

        def outcome(returned: Any) -> Invocation:
            """Return the invocation with the function's edits and return value filled in."""
            if is_hook:
                return replace(invocation, after=getattr(returned, "raw", None), returned_none=returned is None)
            ignored = None if returned is None or inspect.isawaitable(returned) else _text(returned)
            return replace(
                invocation, after=argument.raw, ignored_return=ignored, object_edited=_typed_parts(argument) != typed
            )

        yield from _log_invocation(scope, invocation, outcome)
        return None


def _wrap_callback(scope: Scope, callback: Any, kind: FunctionKind) -> Any:
    """Wrap a callback for logging if CrewAI itself is reading it: in a task of this crew, outside the user's code."""
    if not callback or scope.task is None or scope.activity is not None or scope.in_users_code:
        return callback
    return _LoggedFunction(callback, kind)


@tap.reading((Task, "callback"))
def wrap_task_callback(scope: Scope, task: Any, read: Callable[[], Any]) -> Any:
    """Return a task's `callback`, wrapped so that its invocation is logged."""
    from_crew = (callback := read()) == vars(scope.log.crew)["task_callback"]
    return _wrap_callback(scope, callback, "task_callback" if from_crew else "callback")


@tap.reading((Crew, "task_callback"))
def wrap_crew_callback(scope: Scope, crew: Any, read: Callable[[], Any]) -> Any:
    """Return the crew's `wrap_task_callback`, wrapped so that its invocation is logged."""
    return _wrap_callback(scope, read(), "task_callback")


def _watch_hooks(name: str, kind: FunctionKind) -> None:
    """Declare a tap that wraps each of the user's hooks in the crew's list `name` whenever CrewAI reads that list."""

    @tap.reading((Crew, name))
    def hooks(scope: Scope, crew: Any, read: Callable[[], Any]) -> Any:
        if crew is not scope.log.crew or scope.in_users_code:
            return read()
        # CrewAI's own hook closes MCP connections, which the next real kickoff needs open.
        kept = (hook for hook in read() if is_users(hook) or not scope.log.is_rehearsal)
        return [_LoggedFunction(hook, kind) if is_users(hook) else hook for hook in kept]


_watch_hooks("before_kickoff_callbacks", "before_kickoff")
_watch_hooks("after_kickoff_callbacks", "after_kickoff")
