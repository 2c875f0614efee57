"""Finds the task that an argument means: by position, by name, or by the `Task` itself."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import SupportsIndex

from crewviz.model.errors import InputError
from crewviz.model.outline import CrewOutline

_MOST_CHOICES_LISTED = 40


def find_task(
    outline: CrewOutline, wanted: object, live_tasks: Sequence[object] = (), template: str | None = None
) -> int:
    """Return the task's position. `live_tasks` are the crew's own `Task` objects, where they are still known.

    `template` is the description of a `Task` as it was written, if a kickoff has filled it in since.
    """
    everyone = range(len(outline.tasks))
    if isinstance(wanted, str):
        matches = [position for position in everyone if outline.tasks[position].name == wanted]
    elif isinstance(wanted, SupportsIndex) and not isinstance(wanted, bool):
        matches = [position for position in everyone if position == operator.index(wanted)]
    elif live_tasks:
        matches = [position for position, task in enumerate(live_tasks) if task is wanted]
    else:
        matches = [position for position in everyone if _looks_like(outline, position, wanted, template)]
    if len(matches) == 1:
        return matches[0]
    shown = repr(getattr(wanted, "name", None) or getattr(wanted, "description", wanted))[:80]
    if matches:
        raise InputError(f"{shown} fits several tasks. Name one by its position: {_choices(outline, matches)}.")
    raise InputError(
        f"There is no task {shown} in this crew. Give a position or a name: {_choices(outline, everyone)}."
    )


def _looks_like(outline: CrewOutline, position: int, task: object, template: str | None) -> bool:
    """Return whether a live `Task` is the outline's task at this position, by its name or else by its text.

    A saved run has no `Task` objects to compare with.
    """
    known = outline.tasks[position]
    if name := getattr(task, "name", None):
        return bool(known.name == name)
    return known.description in (template, getattr(task, "description", None))


def _choices(outline: CrewOutline, positions: Sequence[int]) -> str:
    """List these tasks by position and name, for an error message."""
    listed = ", ".join(f"{position} {outline.tasks[position].name!r}" for position in positions[:_MOST_CHOICES_LISTED])
    more = len(positions) - _MOST_CHOICES_LISTED
    return f"{listed} and {more} more" if more > 0 else listed
