"""`Edits`: a change that is built up one edit at a time, and that outlives the run which it was made on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from crewviz.analysis.forecast.result import Forecast
from crewviz.model.change import Change
from crewviz.model.errors import InputError
from crewviz.model.outline import NodeId
from crewviz.model.sizes import RunSize
from crewviz.model.trace import Trace


class TaskKey(NamedTuple):
    """What a task is known by in any run. In a Flow it stands for every kickoff of the task."""

    name: str
    namesakes_before: int
    """How many earlier tasks of its crew have the same name. -1 for a task outside the crew."""
    crew: tuple[str, ...]
    """In a Flow, the names of its crew's tasks."""


class TaskKeys:
    """The keys of one run's tasks."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._keys: dict[NodeId, TaskKey] = {}
        self._places: dict[TaskKey, dict[int, NodeId]] = {}
        for kickoff in trace.kickoffs:
            tasks, seen = [trace.outline.tasks[position] for position in kickoff.positions], Counter[str]()
            crew = tuple(task.name for task in tasks) if trace.flows else ()
            for position, task in zip(kickoff.positions, tasks, strict=True):
                self._add(position, TaskKey(task.name, seen[task.name], crew), kickoff.first_task)
                seen[task.name] += 1
                for node in (node for node in task.context if isinstance(node, str)):
                    self._add(node, TaskKey(trace.outline.node_name(node), -1, crew), kickoff.first_task)

    def _add(self, node: NodeId, key: TaskKey, crew_start: int) -> None:
        self._keys[node] = key
        self._places.setdefault(key, {})[crew_start] = node

    def of(self, node: NodeId) -> TaskKey:
        return self._keys[node]

    def positions(self, key: TaskKey) -> list[int]:
        """Return the positions of a task in this run: none, one, or one for each kickoff."""
        return [node for node in self._places.get(key, {}).values() if isinstance(node, int)]

    def beside(self, position: int, key: TaskKey) -> NodeId | None:
        """Return the task with this key in the kickoff of another task, or None."""
        return self._places.get(key, {}).get(self._trace.outline.tasks[position].crew_start)


@dataclass(frozen=True)
class Edits:
    """The value that each keyword of `what_if` is given for each task. A context is a tuple of keys, or None."""

    values: dict[tuple[str, TaskKey], Any] = field(default_factory=dict)

    def with_value(self, keyword: str, task: TaskKey, value: object) -> Edits:
        return Edits({**self.values, (keyword, task): value})

    def without(self, keyword: str, task: TaskKey) -> Edits:
        return Edits({edit: value for edit, value in self.values.items() if edit != (keyword, task)})

    def as_change(self, keys: TaskKeys) -> Change:
        """Return the edits as a change to one run, without those whose tasks that run lacks."""
        change = Change()
        for (keyword, task), value in self.values.items():
            getattr(change, keyword).update(_by_position(keys, keyword, task, value))
        return change

    def that_fit(self, sizes: RunSize, keys: TaskKeys) -> Edits:
        """Return the edits that apply to a run. It may lack their tasks, or be wired so that CrewAI refuses them."""
        known = Edits({edit: value for edit, value in self.values.items() if any(_by_position(keys, *edit, value))})
        if known._is_accepted(sizes, keys):
            return known
        fitting = Edits()
        for edit, value in known.values.items():
            if (more := fitting.with_value(*edit, value))._is_accepted(sizes, keys):
                fitting = more
        return fitting

    def _is_accepted(self, sizes: RunSize, keys: TaskKeys) -> bool:
        try:
            Forecast.of_change(sizes, self.as_change(keys))
        except InputError:
            return False
        return True

    def with_cure(self, cure: Change, keys: TaskKeys, declared: dict[int, tuple[NodeId, ...]]) -> Edits:
        """Return the edits with a finding's cure added. `declared` has the sources that its tasks have in the run.

        Where a task is rewired already, the cure adds and removes what it would have, and leaves the rest.
        """
        edits = self
        for keyword, by_task in _settings(replace(cure, context={})):
            for position, value in by_task.items():
                earlier = self.values.get((keyword, keys.of(position)), value)
                kept = min(value, earlier) if keyword == "max_tool_result" else value
                edits = edits.with_value(keyword, keys.of(position), kept)
        for position, sources in cure.context.items():
            task = keys.of(position)
            wanted = None if sources is None else tuple(map(keys.of, sources))
            if wanted is not None and (own := self.values.get(("context", task))) is not None:
                was = set(map(keys.of, declared[position]))
                kept = (each for each in own if each in wanted or each not in was)
                wanted = tuple(dict.fromkeys((*kept, *(each for each in wanted if each not in was))))
            edits = edits.with_value("context", task, wanted)
        return edits


def _settings(change: Change) -> Iterator[tuple[str, dict[int, Any]]]:
    """Yield each keyword of a change with its values by position."""
    return ((keyword, getattr(change, keyword)) for keyword in change.__dataclass_fields__ if keyword != "keywords")


def _by_position(keys: TaskKeys, keyword: str, task: TaskKey, value: Any) -> Iterator[tuple[int, Any]]:
    """Yield each position that an edit applies to, with its value there."""
    for position in keys.positions(task):
        if keyword != "context" or value is None:
            yield position, value
        elif None not in (sources := tuple(keys.beside(position, source) for source in value)):
            yield position, sources
