"""Reads the arguments of `what_if` and `forecast_chain` into a `Change`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any, SupportsIndex, TypeVar

from crewviz.analysis.forecast.rewiring import step_before
from crewviz.analysis.tool_use import read_tool_setting, uses_tools
from crewviz.analysis.wording import quote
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
    context: object = None,
    output_tokens: object = None,
    summary_after: object = None,
    tool_calls: object = None,
    tool_result_tokens: object = None,
    model: object = None,
    max_tool_result: object = None,
) -> Change:
    """Check the arguments of a what-if, and return them as a `Change`.

    `find` turns a task, however it is named, into its position.
    """
    reader, everyone = _Reader(outline, find), range(len(outline.tasks))
    wirings = reader.one_or_by_task(
        "context", context, [position for position in everyone if step_before(outline.tasks, position)], _wiring
    )
    limits = reader.one_or_by_task(
        "max_tool_result",
        max_tool_result,
        [position for position in everyone if uses_tools(outline, position)],
        lambda size: token_count("max_tool_result", size, 1),
    )
    for position in limits:
        if not uses_tools(outline, position):
            name = quote(outline.tasks[position].name)
            raise InputError(f"max_tool_result names {name}, which has no tools. Leave it out.")
    return Change(
        context={position: reader.sources(position, wiring) for position, wiring in wirings.items()},
        output_tokens=reader.by_task("output_tokens", output_tokens, lambda size: token_count("output_tokens", size)),
        summary_after=reader.by_task(
            "summary_after", summary_after, lambda size: token_count("summary_after", size, 1)
        ),
        tool_calls=reader.tool_setting("tool_calls", tool_calls),
        tool_result_tokens=reader.tool_setting("tool_result_tokens", tool_result_tokens),
        model=reader.one_or_by_task("model", model, everyone, model_name),
        max_tool_result=limits,
        keywords=reader.keywords,
    )


def token_count(argument: str, value: object, least: int = 0) -> int:
    """Check that an argument is a whole number of tokens, and return the number. Raises `InputError`."""
    if isinstance(value, bool) or not isinstance(value, SupportsIndex) or operator.index(value) < least:
        raise InputError(f"{argument} needs a whole number of tokens, {least} or more; got {value!r:.60}.")
    if operator.index(value) > _MOST_TOKENS:
        raise InputError(f"{argument} is beyond any model. Give at most {_MOST_TOKENS:,} tokens.")
    return operator.index(value)


def model_name(value: object) -> str:
    """Check that an argument is a model's name, and return the name. Raises `InputError`."""
    if not isinstance(value, str) or len(value.split()) != 1 or not value.strip().isprintable():
        raise InputError(
            f'model needs a name as CrewAI takes it, such as "gpt-4o-mini" or "anthropic/claude-haiku-4-5"; '
            f"got {value!r:.60}."
        )
    return value.strip()


def _wiring(value: Any) -> str | list[object]:
    """Check what a task is given as its context, and return one of the words, or a list of tasks."""
    if value is None or (isinstance(value, str) and value in _WIRINGS):
        return value or "none"
    # A Task is iterable too, over its fields.
    if isinstance(value, str | Mapping | Set) or not isinstance(value, Iterable) or hasattr(value, "description"):
        raise InputError(f"A context must be a list of tasks, [] for none, {_IN_WORDS}; got {value!r:.60}.")
    return list(value)


class _Reader:
    """Turns the tasks that the arguments name into positions, and keeps each argument as plain data."""

    def __init__(self, outline: CrewOutline, find: Callable[[object], int]) -> None:
        self._outline, self._find = outline, find
        self._by_name: dict[str, list[int]] = {}
        for position, task in enumerate(outline.tasks):
            self._by_name.setdefault(task.name, []).append(position)
        self.keywords: dict[str, Any] = {}

    def one_or_by_task(
        self, argument: str, given: object, everyone: Iterable[int], read: Callable[[object], _Value]
    ) -> dict[int, _Value]:
        """Read an argument that is one value for `everyone`, or a dict by task."""
        if given is None or isinstance(given, Mapping):
            return self.by_task(argument, given, read)
        if argument == "context" and not (isinstance(given, str) and given in _WIRINGS):
            raise InputError(f"context must be a dict such as {{2: [0]}}, {_IN_WORDS}; got {given!r:.60}.")
        value = self.keywords[argument] = read(given)
        return dict.fromkeys(everyone, value)

    def by_task(self, argument: str, given: object, read: Callable[[object], _Value]) -> dict[int, _Value]:
        """Check an argument that is a dict by task, and return its values, passed through `read`, by position."""
        if given is None:
            return {}
        if not isinstance(given, Mapping):
            raise InputError(
                f'{argument} must be a dict with tasks as its keys, such as {{"research": 200}}; got {given!r:.60}.'
            )
        values: dict[int, _Value] = {}
        for task, unchecked in given.items():
            positions, value = self._positions(task), read(unchecked)
            if twice := [position for position in positions if position in values]:
                raise InputError(f"{argument} names task {twice[0] + 1} twice. Keep one of the two.")
            values |= dict.fromkeys(positions, value)
            plain = list(map(self._plain, value)) if isinstance(value, list) else value
            self.keywords.setdefault(argument, {})[self._plain(task)] = plain
        return values

    def tool_setting(self, argument: str, given: object) -> dict[int, int]:
        """Read `tool_calls` or `tool_result_tokens`."""
        if isinstance(given, Mapping):
            given = self.by_task(argument, given, lambda value: value)
        elif given is not None:
            self.keywords[argument] = given
        return read_tool_setting(argument, given, self._outline, self._find)

    def sources(self, position: int, wiring: str | list[object]) -> tuple[NodeId, ...] | None:
        """Return the tasks that a wiring lists for the task at this position, or None for every earlier output."""
        if isinstance(wiring, str):
            previous = tuple(step_before(self._outline.tasks, position))
            return {"all_prior": None, "previous": previous, "none": ()}[wiring]
        return tuple(self._source(task, self._outline.tasks[position].crew_start) for task in wiring)

    def _source(self, task: object, crew_start: int) -> NodeId:
        """Return the task that is meant as a source, preferring the one in the reader's own kickoff."""
        if self._is_outside(task):
            return str(task)
        positions = self._positions(task)
        return next((each for each in positions if self._outline.tasks[each].crew_start == crew_start), positions[0])

    def _positions(self, task: object) -> list[int]:
        """Return the positions that a key means: one, or for a name in a Flow, one in each kickoff that has it."""
        name = task if isinstance(task, str) else getattr(task, "name", None)
        named = self._by_name.get(name, []) if isinstance(name, str) else []
        if 1 < len(named) == len({self._outline.tasks[position].crew_start for position in named}):
            return named
        return [self._find(task)]

    def _plain(self, task: object) -> NodeId:
        """Return a task as it was named, with a `Task` replaced by its position, or by its name if it has several."""
        if isinstance(task, str):
            return task
        first, *others = self._positions(task)
        return self._outline.tasks[first].name if others else first

    def _is_outside(self, task: object) -> bool:
        return isinstance(task, str) and any(task == outside.id for outside in self._outline.outside)
