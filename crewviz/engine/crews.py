"""A crew that is ready to run, and the objects that belong to it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from crewviz.analysis.wording import quote
from crewviz.model.errors import InputError
from crewviz.model.limits import MAX_TASKS
from crewviz.model.outline import ContextPlace, MisspeltContext

if TYPE_CHECKING:
    from crewai import Crew

_LOAD = "_crewviz_load"
_HOME = "_crewviz_home"


@dataclass(frozen=True)
class LoadFacts:
    """What a run needs to know of how its crew came from disk."""

    notes: tuple[str, ...] = ()
    stand_ins: tuple[str, ...] = ()
    is_partial: bool = False
    misspelt_context: tuple[MisspeltContext, ...] = ()
    computed_inputs: tuple[str, ...] = ()
    """Those that the project may supply as it runs, and so cannot be called missing."""
    context_places: tuple[tuple[Any, ContextPlace], ...] = ()
    """Each with its `Task`, since a loaded crew's list may be edited."""
    half_done: str = ""
    """If its load changed files or was refused something: why it cannot run for real, and the remedy."""


_NOT_LOADED = LoadFacts()


def remember_load(crew: Any, facts: LoadFacts) -> None:
    """On the crew or Flow itself, so that `loaded.crew` alone still has its stand-ins known."""
    _private(crew)[_LOAD] = facts


def load_facts(crew: Any) -> LoadFacts:
    facts: LoadFacts = _private(crew).get(_LOAD, _NOT_LOADED)
    return facts


def _private(holder: Any) -> dict[str, Any]:
    """On older versions of CrewAI a Flow is no pydantic model."""
    if isinstance(holder, type):
        return {}
    values: dict[str, Any] = getattr(holder, "__pydantic_private__", None) or getattr(holder, "__dict__", {})
    return values


def remember_home(crew: Any, loaded: object) -> None:
    """So that `loaded.crew` alone still runs inside its project."""
    _private(crew)[_HOME] = loaded


def home_of(crew: Any) -> Any:
    """The `LoadedCrew` or `LoadedFlow` that holds it, or None."""
    return _private(crew).get(_HOME)


def checked_crew(crew: Crew) -> Crew:
    """Every verb opens a crew through this, so each gives the same error for one that cannot be shown."""
    if not crew.tasks:
        raise InputError("This crew has no tasks, so there is nothing to show. Give it some: Crew(tasks=[...]).")
    if len(crew.tasks) > MAX_TASKS:
        raise InputError(f"This crew has {len(crew.tasks):,} tasks, and the limit is {MAX_TASKS:,}. Split it up.")
    # CrewAI checks these when a task or a crew is built, but not when `context` is assigned afterwards.
    first_turns = {id(task): position for position, task in reversed(list(enumerate(crew.tasks)))}
    last_turns = {id(task): position for position, task in enumerate(crew.tasks)}
    for task in crew.tasks:
        for other in _listed(task):
            if first_turns.get(id(other), 0) > last_turns[id(task)]:
                raise InputError(
                    f"The `context` of {_named(task)} lists {_named(other)}, which runs after it. "
                    "A task's `context` names the earlier tasks that it reads."
                )
    return crew


def context_fault(context: object) -> str | None:
    """What is wrong with a value given as `context`, as the rest of a sentence about it."""
    if not (isinstance(context, Iterable | int) or callable(context)):
        return None  # It is None, or CrewAI's marker for unset.
    from crewai import Task

    if isinstance(context, Task):
        return f"must be a list, even for one task. Put {_named(context)} in square brackets."
    if not isinstance(context, list | str):
        return f"must be a list of tasks, in square brackets, and is of type {type(context).__name__}."
    for item in [context] if isinstance(context, str) else context:
        if isinstance(item, str):
            return f"must be a list of tasks, and {quote(item)} is text. List the `Task` itself, with no quotes."
        if not isinstance(item, Task):
            return f"must be a list of tasks, and holds a value of type {type(item).__name__}."
    return None


def _listed(task: Any) -> list[Any]:
    if task.context and (fault := context_fault(task.context)):
        raise InputError(f"The `context` of {_named(task)} {fault}")
    return task.context if isinstance(task.context, list) else []


def _named(task: Any) -> str:
    return quote(str(task.name or task.description))


def agents_of(crew: Crew) -> list[Any]:
    """Every agent once: the listed ones, those that only a task names, and the manager."""
    agents = [*crew.agents, *(task.agent for task in crew.tasks), crew.manager_agent]
    return list({id(agent): agent for agent in agents if agent is not None}.values())


def outside_tasks(crew: Crew) -> list[Any]:
    """The tasks that are listed as context but are not in the crew, each once."""
    inside = {id(task) for task in crew.tasks}
    # A real kickoff gets by with a tuple, and is recorded here without having been opened by a verb.
    listed = (other for task in crew.tasks if not isinstance(task.context, tuple) for other in _listed(task))
    return list({id(task): task for task in listed if id(task) not in inside}.values())
