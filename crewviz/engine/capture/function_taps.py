"""Watches the user's callbacks, guardrails, conditions and kickoff hooks, or holds them back in a rehearsal."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from crewai.utilities.guardrail import GuardrailResult

from crewviz.analysis.secrets import error_text
from crewviz.engine.capture.scope import Place, entering
from crewviz.engine.crew_outline import condition_of
from crewviz.engine.patching.taps import Steps, Tap, TapList, wrap
from crewviz.engine.user_functions import describe, is_users
from crewviz.model.outline import Function, FunctionKind
from crewviz.model.trace import Firing

tap = TapList("watched")


def _held_back(place: Place, function: Function) -> bool:
    return place.stage is not None and not place.stage.run_callbacks and not function.judged_by_model


def _firings(place: Place) -> list[Firing]:
    return place.watch.hook_firings if place.task is None else place.watch.tasks[place.task].firings


def _fire(place: Place, firing: Firing, outcome: Callable[[Any], Firing]) -> Steps:
    """Let the function run, then log what it did to the output and to any task's text."""
    watch = place.watch
    watch.raise_if_stopping()
    watch.texts.credit_unseen_editor()
    by_user = not firing.function.judged_by_model
    try:
        with entering(place._replace(in_users_code=by_user, conversation=None)):
            result = yield
        firing = outcome(result)
    except BaseException as error:
        firing = replace(firing, error=error_text(error))
        raise
    finally:
        _firings(place).append(firing)
        watch.texts.credit_function(
            firing.function, place.task, None if place.task is None else watch.tasks[place.task].name
        )


def _text(value: Any) -> str:
    return value if isinstance(value, str) else str(getattr(value, "raw", None) or repr(value))


def _typed(output: Any) -> str:
    return repr((getattr(output, "pydantic", None), getattr(output, "json_dict", None)))


@tap("crewai.task", "process_guardrail")
def guardrail(place: Place, output: Any, guardrail: Any, *args: Any, **kwargs: Any) -> Steps:
    function = describe(guardrail, "guardrail")
    if place.purpose is not None:  # a task of some other crew
        yield
        return None
    if _held_back(place, function):
        _firings(place).append(Firing(function, ran=False))
        return GuardrailResult(success=True, result=output)
    firing, typed = Firing(function, before=output.raw), _typed(output)
    if place.task is not None:
        place.watch.tasks[place.task].answers.append(output.raw)

    def outcome(verdict: GuardrailResult) -> Firing:
        if verdict.success and isinstance(verdict.result, str) and place.task is not None:
            place.watch.tasks[place.task].answers.append(verdict.result)
        feedback = None if verdict.success else str(verdict.error)
        after = _text(verdict.result) if verdict.success and hasattr(verdict.result, "raw") else output.raw
        return replace(
            firing, after=after, passed=verdict.success, feedback=feedback, object_edited=_typed(output) != typed
        )

    yield from _fire(place, firing, outcome)
    return None


@tap("crewai.task:Task", "_invoke_guardrail_function", "_ainvoke_guardrail_function")
def guardrail_outcome(place: Place, *args: Any, **kwargs: Any) -> Steps:
    """What a passing guardrail returns becomes the output's text only here, after the verdict."""
    output = yield
    firings = _firings(place)
    if place.purpose is None and firings and firings[-1].function.kind == "guardrail" and firings[-1].passed:
        firings[-1] = replace(firings[-1], after=output.raw)


@tap("crewai.crew", "check_conditional_skip")
def condition(place: Place, crew: Any, task: Any, task_outputs: list[Any], *args: Any, **kwargs: Any) -> Steps:
    watch = place.watch
    if (position := watch.next_turn_of(task)) is None:
        yield
        return None
    place = place._replace(task=position)
    firing = Firing(condition_of(task), before=task_outputs[-1].raw if task_outputs else None)
    if _held_back(place, firing.function):
        _firings(place).append(replace(firing, ran=False))
        return None

    def outcome(skipped_output: Any) -> Firing:
        if skipped_output is not None:
            watch.produced(position, skipped_output)
            watch.tasks[position].status = "skipped"
        return replace(firing, passed=skipped_output is None)

    yield from _fire(place, firing, outcome)
    return None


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
        return wrap(Tap("", "", self._steps), self._function)(argument)

    def _steps(self, place: Place, argument: Any) -> Steps:
        function = describe(self._function, self._kind)
        is_hook = self._kind in ("before_kickoff", "after_kickoff")
        if _held_back(place, function):
            _firings(place).append(Firing(function, ran=False))
            return argument if is_hook else None
        firing, typed = Firing(function, before=getattr(argument, "raw", None)), _typed(argument)

        def outcome(returned: Any) -> Firing:
            if is_hook:
                return replace(firing, after=getattr(returned, "raw", None))
            ignored = None if returned is None or inspect.isawaitable(returned) else _text(returned)
            return replace(firing, after=argument.raw, ignored_return=ignored, object_edited=_typed(argument) != typed)

        yield from _fire(place, firing, outcome)
        return None


def _callback(place: Place, callback: Any, kind: FunctionKind) -> Any:
    """Only CrewAI's own read gets the stand-in: in a task of this crew, outside the user's code."""
    if not callback or place.task is None or place.purpose is not None or place.in_users_code:
        return callback
    return _Watched(callback, kind)


@tap("crewai.task:Task", "callback", attribute=True)
def task_callback(place: Place, task: Any, read: Callable[[], Any]) -> Any:
    from_crew = read() == vars(place.watch.crew)["task_callback"]
    return _callback(place, read(), "task_callback" if from_crew else "callback")


@tap("crewai.crew:Crew", "task_callback", attribute=True)
def crew_callback(place: Place, crew: Any, read: Callable[[], Any]) -> Any:
    return _callback(place, read(), "task_callback")


def _watch_hooks(name: str, kind: FunctionKind) -> None:
    @tap("crewai.crew:Crew", name, attribute=True)
    def hooks(place: Place, crew: Any, read: Callable[[], Any]) -> Any:
        if crew is not place.watch.crew or place.in_users_code:
            return read()
        # CrewAI's own hook closes MCP connections, which the next real kickoff needs open.
        kept = (hook for hook in read() if is_users(hook) or place.stage is None)
        return [_Watched(hook, kind) if is_users(hook) else hook for hook in kept]


_watch_hooks("before_kickoff_callbacks", "before_kickoff")
_watch_hooks("after_kickoff_callbacks", "after_kickoff")
