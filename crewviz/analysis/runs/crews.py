"""Sorts runs by the crew or Flow that made them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from crewviz.model.trace import Trace

# Text that an f-string puts into a description is mostly in its middle or at its end.
_FIRST_WORDS, _LAST_WORDS = 30, 10
_MOST_COMPARED = 50


class _Unnamed(NamedTuple):
    """What an unnamed task is known by."""

    words: frozenset[str]
    frame: tuple[str, str, str]
    """Its first word, its expected output and its agent's role."""

    def is_like(self, other: _Unnamed) -> bool:
        shared, fewest = len(self.words & other.words), min(len(self.words), len(other.words))
        return self.frame == other.frame or shared > 2 / 3 * fewest


def by_crew(traces: Sequence[Trace]) -> list[list[int]]:
    """Return the indexes of each crew's runs, with the crew that has most first. Rehearsals are kept apart."""
    groups: list[list[int]] = []
    by_shape: dict[Hashable, list[tuple[list[_Unnamed], list[int]]]] = {}
    for index, trace in enumerate(traces):
        tasks, known = _unnamed_tasks(trace), by_shape.setdefault(_shape(trace), [])
        alike = (runs for first, runs in known[-_MOST_COMPARED:] if all(map(_Unnamed.is_like, first, tasks)))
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
    return is_rehearsal, crew.name, crew.process, tuple(task.named and task.name for task in crew.tasks)


def _unnamed_tasks(trace: Trace) -> list[_Unnamed]:
    tasks = []
    for position, task in enumerate(() if trace.flows else trace.outline.tasks):
        if not task.named:
            words = task.description.casefold().split()
            frame = ("".join(words[:1]), task.expected_output, trace.outline.role_of(position))
            tasks.append(_Unnamed(frozenset(words[:_FIRST_WORDS] + words[-_LAST_WORDS:]), frame))
    return tasks
