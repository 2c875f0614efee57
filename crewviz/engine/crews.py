"""A crew that is ready to run, and the objects that belong to it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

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
    lower_bound: bool = False
    misspelt_context: tuple[MisspeltContext, ...] = ()
    computed_inputs: tuple[str, ...] = ()
    """Those that the project may supply as it runs, and so cannot be called missing."""
    context_places: tuple[tuple[Any, ContextPlace], ...] = ()
    """Each with its `Task`, since a loaded crew's list may be edited."""


def remember_load(crew: Any, facts: LoadFacts) -> None:
    """On the crew or Flow itself, so that `loaded.crew` alone still has its stand-ins known."""
    _private(crew)[_LOAD] = facts


def load_facts(crew: Any) -> LoadFacts:
    facts: LoadFacts = _private(crew).get(_LOAD) or LoadFacts()
    return facts


def _private(holder: Any) -> dict[str, Any]:
    """On older versions of CrewAI a Flow is no pydantic model."""
    return (
        {}
        if isinstance(holder, type)
        else cast("dict[str, Any]", getattr(holder, "__pydantic_private__", None) or vars(holder))
    )


def remember_home(crew: Any, loaded: object) -> None:
    """So that `loaded.crew` alone still runs inside its project."""
    _private(crew)[_HOME] = loaded


def home_of(crew: Any) -> Any:
    """The `LoadedCrew` or `LoadedFlow` that holds it, or None."""
    return _private(crew).get(_HOME)


def checked_size(crew: Crew) -> Crew:
    if not crew.tasks:
        raise InputError("This crew has no tasks, so there is nothing to show. Give it some: Crew(tasks=[...]).")
    if len(crew.tasks) > MAX_TASKS:
        raise InputError(f"This crew has {len(crew.tasks):,} tasks, and the limit is {MAX_TASKS:,}. Split it up.")
    return crew


def agents_of(crew: Crew) -> list[Any]:
    """Every agent once: the listed ones, those that only a task names, and the manager."""
    agents = [*crew.agents, *(task.agent for task in crew.tasks), crew.manager_agent]
    return list({id(agent): agent for agent in agents if agent is not None}.values())


def outside_tasks(crew: Crew) -> list[Any]:
    """The tasks that are listed as context but are not in the crew, each once."""
    inside = {id(task) for task in crew.tasks}
    listed = (other for task in crew.tasks if isinstance(task.context, list) for other in task.context)
    return list({id(task): task for task in listed if id(task) not in inside}.values())
