"""Finds the task that an argument means: by position, by name, by the title on its card, or by the `Task` itself."""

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
        matches = matches or [position for position in everyone if _title(outline, position) == wanted]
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
        raise InputError(f"{shown} fits several tasks. Name one as its card does: {task_choices(outline, matches)}.")
    raise InputError(
        f"There is no task {'at position ' * isinstance(wanted, int)}{shown} in this crew. "
        f"Its tasks are {task_choices(outline, everyone)}. Give a name, with or without its number, "
        "or a position counted from 0."
    )


def _looks_like(outline: CrewOutline, position: int, task: object, template: str | None) -> bool:
    """Return whether a live `Task` is the outline's task at this position, by its name or else by its text.

    A saved run has no `Task` objects to compare with.
    """
    known = outline.tasks[position]
    if name := getattr(task, "name", None):
        return bool(known.name == name)
    return known.description in (template, getattr(task, "description", None))


def _title(outline: CrewOutline, position: int) -> str:
    """Return a task's number and name as its card shows them, such as "2 draft"."""
    return f"{position + 1} {outline.tasks[position].name}"


def task_choices(outline: CrewOutline, positions: Sequence[int]) -> str:
    """List these tasks by their titles, for an error message."""
    listed = ", ".join(repr(_title(outline, position)) for position in positions[:_MOST_CHOICES_LISTED])
    more = len(positions) - _MOST_CHOICES_LISTED
    return f"{listed} and {more} more" if more > 0 else listed
