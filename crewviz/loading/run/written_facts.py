"""What only a project's code shows of a crew: the arguments that CrewAI dropped, and where each `context` is set."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from crewai import LLM, Agent, Crew, Task

from crewviz.engine.crews import LoadFacts, agents_of
from crewviz.loading.attempt import Attempt
from crewviz.loading.config.yaml_config import context_places, locate_key
from crewviz.model.outline import READS_TASK_OUTPUTS, DroppedArgument, MisspeltContext

_OWNERS = (Agent, Task, Crew)


def dropped_arguments(attempt: Attempt, cls: Any, kwargs: dict[str, Any]) -> Iterator[DroppedArgument]:
    """Yield each argument, or key of `config=`, that this constructor of an agent, task or crew will drop."""
    owner = next((each for each in _OWNERS if each in cls.__mro__), None)
    if owner is None or _takes_arguments_itself(cls, owner):
        return
    config = kwargs["config"] if isinstance(kwargs.get("config"), dict) and owner is not Crew else {}
    for key, value in {**config, **kwargs}.items():
        if key in cls.model_fields or value is None or (key not in kwargs and _is_read_by_project(attempt, key)):
            continue
        if place := (None if key in kwargs else locate_key(attempt, config, key)) or (
            attempt.user_frame() and attempt.where()
        ):
            known_to = tuple(each.__name__ for each in (*_OWNERS, LLM) if key in getattr(each, "model_fields", ()))
            nearest = difflib.get_close_matches(str(key), cls.model_fields, n=1, cutoff=0.75)
            yield DroppedArgument(owner.__name__, str(key), place, None, known_to, "".join(nearest))


def _takes_arguments_itself(cls: Any, owner: Any) -> bool:
    """Return whether a subclass of the project's own may use arguments that are not among its fields."""
    own, usual = (
        (each.__init__, each.model_config, [*each.__pydantic_decorators__.model_validators]) for each in (cls, owner)
    )
    return own != usual and not cls.__module__.startswith("crewai.")


def _is_read_by_project(attempt: Attempt, key: object) -> bool:
    """Return whether the project's own code looks this key up, and so may give it a meaning of its own."""
    return bool(re.search(rf"""(\[|\.get\(|\.pop\()\s*["']{re.escape(str(key))}["']""", attempt.project.code()))


def written_facts(attempt: Attempt, crew: Crew) -> LoadFacts:
    """Return what was seen of a crew while its agents and tasks were constructed."""
    misspelt, dropped = [], []
    for holder in (crew, *agents_of(crew)):
        dropped += attempt.dropped.get(id(holder), (holder, []))[1]
    for position, task in enumerate(crew.tasks):
        for each in attempt.dropped.get(id(task), (task, []))[1]:
            if _looks_like_context(each.name) and not isinstance(task.context, list):
                misspelt.append(MisspeltContext(position, each.name, each.place))
            else:
                dropped.append(replace(each, task=position))
    is_wired = any(isinstance(task.context, list) for task in crew.tasks)
    return LoadFacts(
        misspelt_context=tuple(misspelt),
        dropped_arguments=tuple(dropped),
        context_places=context_places(attempt, crew),
        reads_task_outputs=is_wired and bool(READS_TASK_OUTPUTS.search(attempt.project.code())),
    )


def _looks_like_context(key: str) -> bool:
    """Return whether an unknown key is probably a misspelling of `context`."""
    word = key.lower().strip()
    return word.startswith("context") or difflib.SequenceMatcher(None, word, "context").ratio() >= 0.75
