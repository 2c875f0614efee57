"""Tells which tasks are one piece of code, run more than once: in one Flow, or in several runs of one crew."""

from __future__ import annotations

from collections.abc import Hashable

from crewviz.model.outline import CrewOutline
from crewviz.model.trace import Trace

TaskKind = Hashable


def task_kinds(trace: Trace) -> list[TaskKind]:
    """Return a key for each task, which is equal for tasks that are the same piece of code."""
    return [_kind_of(trace, position) for position in range(len(trace.tasks))]


def first_positions(trace: Trace) -> dict[TaskKind, int]:
    """Return the position of the first task of each kind, in run order."""
    positions: dict[TaskKind, int] = {}
    for position, kind in enumerate(task_kinds(trace)):
        positions.setdefault(kind, position)
    return positions


def crew_shape(crew: CrewOutline) -> Hashable:
    """Return what stays the same in each kickoff of one crew, even if a step writes its state into the texts."""
    return tuple(
        (task.name, task.context_mode, task.context, task.context_place, crew.role_of(at))
        for at, task in enumerate(crew.tasks)
    )


def _kind_of(trace: Trace, position: int) -> TaskKind:
    run, task = trace.tasks[position], trace.outline.tasks[position]
    if run.step is None:
        return position
    kickoff, step = trace.kickoffs[run.kickoff], trace.steps[run.step]
    # A task with no name goes by its description, which may differ at each kickoff.
    return step.name, kickoff.kind, kickoff.outline.name, position - kickoff.first_task, task.named and task.name
