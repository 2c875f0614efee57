"""Reads the arguments of `what_if` and `forecast_chain` into a `Change`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Set
from typing import SupportsIndex, TypeVar

from crewviz.analysis.forecast.rewiring import step_before
from crewviz.analysis.tool_use import read_tool_setting
from crewviz.model.change import Change
from crewviz.model.errors import InputError
from crewviz.model.outline import CrewOutline, NodeId

_MOST_TOKENS = 10**12
_WIRINGS = ("all_prior", "previous", "none")
_IN_WORDS = '"all_prior", "previous" or "none"'
_Value = TypeVar("_Value")


def read_change(
    outline: CrewOutline,
    find: Callable[[object], int],
    context: object,
    output_tokens: object,
    summary_after: object,
    tool_calls: object = None,
    tool_result_tokens: object = None,
) -> Change:
    """Check the arguments of a what-if, and return them as a `Change`.

    `find` turns a task, however it is named, into its position.
    """
    outside = {task.id for task in outline.outside}

    def sources(position: int, value: object) -> tuple[NodeId, ...] | None:
        if isinstance(value, str) and value in _WIRINGS:
            return {"all_prior": None, "previous": tuple(step_before(outline.tasks, position)), "none": ()}[value]
        if value is None:
            return ()
        # A Task is iterable too, over its fields.
        if isinstance(value, str | Mapping | Set) or not isinstance(value, Iterable) or hasattr(value, "description"):
            raise InputError(f"A context must be a list of tasks, [] for none, {_IN_WORDS}; got {value!r:.60}.")
        return tuple(task if isinstance(task, str) and task in outside else find(task) for task in value)

    if isinstance(context, str):
        if context not in _WIRINGS:
            raise InputError(f"context must be a dict such as {{2: [0]}}, {_IN_WORDS}; got {context!r:.60}.")
        context = {position: context for position in range(len(outline.tasks)) if step_before(outline.tasks, position)}
    wanted = _by_task("context", context, find, lambda value: value, '{"draft": ["research"]}')
    return Change(
        context={position: sources(position, value) for position, value in wanted.items()},
        output_tokens=_by_task(
            "output_tokens", output_tokens, find, lambda size: token_count("output_tokens", size), '{"research": 200}'
        ),
        summary_after=_by_task(
            "summary_after", summary_after, find, lambda size: token_count("summary_after", size, 1), '{"draft": 200}'
        ),
        tool_calls=read_tool_setting("tool_calls", tool_calls, outline, find),
        tool_result_tokens=read_tool_setting("tool_result_tokens", tool_result_tokens, outline, find),
    )


def token_count(argument: str, value: object, least: int = 0) -> int:
    """Check that an argument is a whole number of tokens, and return the number. Raises `InputError`."""
    if isinstance(value, bool) or not isinstance(value, SupportsIndex) or operator.index(value) < least:
        raise InputError(f"{argument} needs a whole number of tokens, {least} or more; got {value!r:.60}.")
    if operator.index(value) > _MOST_TOKENS:
        raise InputError(f"{argument} is beyond any model. Give at most {_MOST_TOKENS:,} tokens.")
    return operator.index(value)


def _by_task(
    argument: str, given: object, find: Callable[[object], int], read: Callable[[object], _Value], example: str
) -> dict[int, _Value]:
    """Check an argument that is a dict by task, and return its values, passed through `read`, by position."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise InputError(f"{argument} must be a dict with tasks as its keys, such as {example}; got {given!r:.60}.")
    values: dict[int, _Value] = {}
    for task, value in given.items():
        position = find(task)
        if position in values:
            raise InputError(f"{argument} names task {position + 1} twice. Keep one of the two.")
        values[position] = read(value)
    return values
