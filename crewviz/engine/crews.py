"""Checks that a crew can be shown, lists its agents and outside tasks, and keeps how it was loaded."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crewviz.analysis.wording import quote
from crewviz.model.errors import InputError
from crewviz.model.limits import MAX_TASKS
from crewviz.model.outline import ContextPlace, DroppedArgument, MisspeltContext

if TYPE_CHECKING:
    from crewai import Crew

_LOAD = "_crewviz_load"
_LOADED_PROJECT = "_crewviz_home"


@dataclass(frozen=True)
class LoadFacts:
    """What a run needs to know of how its crew came from disk."""

    notes: tuple[str, ...] = ()
    stand_ins: tuple[str, ...] = ()
    is_partial: bool = False
    misspelt_context: tuple[MisspeltContext, ...] = ()
    computed_inputs: tuple[str, ...] = ()
    """The inputs that the project may supply as it runs, and so cannot be called missing."""
    context_places: tuple[tuple[Any, ContextPlace], ...] = ()
    """Where each task's `context` is written, paired with the `Task`, since a loaded crew's list may be edited."""
    why_not_runnable: str = ""
    """If its load changed files or was refused something: why it cannot run for real, and the remedy."""
    dropped_arguments: tuple[DroppedArgument, ...] = ()
    reads_task_outputs: bool = False


_NOT_LOADED = LoadFacts()


def remember_load(crew: Any, facts: LoadFacts) -> None:
    """Store the facts of a load on the crew or Flow itself, so that `loaded.crew` alone still has them."""
    _private_values(crew)[_LOAD] = facts


def load_facts(crew: Any) -> LoadFacts:
    """Return how a crew or Flow was loaded from disk. The facts are empty for one that was built in memory."""
    facts: LoadFacts = _private_values(crew).get(_LOAD, _NOT_LOADED)
    return facts


def _private_values(holder: Any) -> dict[str, Any]:
    """Return the dict in which crewviz keeps its own values on a crew or Flow.

    On older versions of CrewAI a Flow is no pydantic model.
    """
    if isinstance(holder, type):
        return {}
    values: dict[str, Any] = getattr(holder, "__pydantic_private__", None) or getattr(holder, "__dict__", {})
    return values


def remember_loaded_project(crew: Any, loaded: object) -> None:
    """Store a `LoadedCrew` or `LoadedFlow` on its crew, so that `loaded.crew` alone still runs inside its project."""
    _private_values(crew)[_LOADED_PROJECT] = loaded


def loaded_project_of(crew: Any) -> Any:
    """Return the `LoadedCrew` or `LoadedFlow` that holds this crew or Flow, or None."""
    return _private_values(crew).get(_LOADED_PROJECT)


def checked_crew(crew: Crew) -> Crew:
    """Return the crew, or raise `InputError` if it has no tasks, too many, or a `context` that cannot work.

    Every verb opens a crew through this, so each gives the same error.
    """
    if not crew.tasks:
        raise InputError("This crew has no tasks, so there is nothing to show. Give it some: Crew(tasks=[...]).")
    if len(crew.tasks) > MAX_TASKS:
        raise InputError(f"This crew has {len(crew.tasks):,} tasks, and the limit is {MAX_TASKS:,}. Split it up.")
    # CrewAI checks these when a task or a crew is built, but not when `context` is assigned afterwards.
    first_turns = {id(task): position for position, task in reversed(list(enumerate(crew.tasks)))}
    last_turns = {id(task): position for position, task in enumerate(crew.tasks)}
    for task in crew.tasks:
        for other in _context_tasks(task):
            if first_turns.get(id(other), 0) > last_turns[id(task)]:
                raise InputError(
                    f"The `context` of {_quoted_name(task)} lists {_quoted_name(other)}, which runs after it. "
                    "A task's `context` names the earlier tasks that it reads."
                )
    return crew


def context_fault(context: object) -> str | None:
    """Return what is wrong with a value given as `context`, as the rest of a sentence about it, or None."""
    if not (isinstance(context, Iterable | int) or callable(context)):
        return None  # It is None, or CrewAI's marker for unset.
    from crewai import Task

    if isinstance(context, Task):
        return f"must be a list, even for one task. Put {_quoted_name(context)} in square brackets."
    if not isinstance(context, list | str):
        return f"must be a list of tasks, in square brackets, and is of type {type(context).__name__}."
    for item in [context] if isinstance(context, str) else context:
        if isinstance(item, str):
            return f"must be a list of tasks, and {quote(item)} is text. List the `Task` itself, with no quotes."
        if not isinstance(item, Task):
            return f"must be a list of tasks, and holds a value of type {type(item).__name__}."
    return None


def _context_tasks(task: Any) -> list[Any]:
    """Return the tasks in a task's `context`. Raises `InputError` if it holds anything else."""
    if task.context and (fault := context_fault(task.context)):
        raise InputError(f"The `context` of {_quoted_name(task)} {fault}")
    return task.context if isinstance(task.context, list) else []


def _quoted_name(task: Any) -> str:
    return quote(str(task.name or task.description))


def agents_of(crew: Crew) -> list[Any]:
    """Return each of a crew's agents once: the listed ones, those that only a task names, and the manager."""
    agents = [*crew.agents, *(task.agent for task in crew.tasks), crew.manager_agent]
    return list({id(agent): agent for agent in agents if agent is not None}.values())


def outside_tasks(crew: Crew) -> list[Any]:
    """Return the distinct tasks that are listed as context but are not in the crew."""
    inside = {id(task) for task in crew.tasks}
    # A real kickoff gets by with a tuple, and is recorded here without having been opened by a verb.
    listed = (other for task in crew.tasks if not isinstance(task.context, tuple) for other in _context_tasks(task))
    return list({id(task): task for task in listed if id(task) not in inside}.values())


def passages_of(sources: Iterable[Any]) -> set[str]:
    """Return the passages of these knowledge sources, or none at all if any source does not keep its own."""
    chunks = [getattr(source, "chunks", None) or () for source in sources]
    return {text for each in chunks for text in each} if all(chunks) else set()


def storage_folder() -> Path:
    """Return the folder in which CrewAI keeps its stores. CrewAI's own function would create it."""
    import appdirs  # type: ignore[import-untyped]

    return Path(appdirs.user_data_dir(os.environ.get("CREWAI_STORAGE_DIR", Path.cwd().name), "CrewAI"))
