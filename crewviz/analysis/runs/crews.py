"""Sorts runs by the crew or Flow that made them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from crewviz.model.trace import Trace

# Text that an f-string puts into a description is mostly in its middle or at its end.
_FIRST_WORDS, _LAST_WORDS = 30, 10
_MOST_COMPARED = 50


class _Task(NamedTuple):
    """What a task is known by in every run."""

    name: str | None
    words: list[str]
    frame: tuple[str, str]
    """Its expected output and its agent's role."""

    def is_like(self, other: _Task) -> bool:
        if self.name and other.name:
            return self.name == other.name
        shares_an_end = self.words[:1] == other.words[:1] or self.words[-1:] == other.words[-1:]
        own, others = set(self.words), set(other.words)
        return (shares_an_end and self.frame == other.frame) or len(own & others) > 2 / 3 * min(len(own), len(others))


def by_crew(traces: Sequence[Trace]) -> list[list[int]]:
    """Return the indexes of each crew's runs, with the crew that has most first. Rehearsals are kept apart."""
    groups: list[list[int]] = []
    by_shape: dict[Hashable, list[tuple[list[_Task], list[int]]]] = {}
    for index, trace in enumerate(traces):
        tasks, known = _tasks_of(trace), by_shape.setdefault(_shape(trace), [])
        alike = (runs for first, runs in known[-_MOST_COMPARED:] if all(map(_Task.is_like, first, tasks)))
        if (group := next(alike, None)) is None:
            groups.append(group := [])
            known.append((tasks, group))
        group.append(index)
    return sorted(groups, key=lambda group: (traces[group[0]].origin == "rehearsal", -len(group), -group[-1]))


def _shape(trace: Trace) -> Hashable:
    """Return what every run of one crew has in common, whatever its inputs. A Flow's tasks are no part of that."""
    is_rehearsal = trace.origin == "rehearsal"
    if trace.flows:
        return is_rehearsal, trace.flows[0].name, "flow"
    crew = trace.outline
    return is_rehearsal, crew.name, crew.process, len(crew.tasks)


def _tasks_of(trace: Trace) -> list[_Task]:
    tasks = []
    for position, task in enumerate(() if trace.flows else trace.outline.tasks):
        words = task.description.casefold().split()
        frame = (task.expected_output, trace.outline.role_of(position))
        tasks.append(_Task(task.name if task.named else None, words[:_FIRST_WORDS] + words[-_LAST_WORDS:], frame))
    return tasks
