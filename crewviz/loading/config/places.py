"""Where in a project each task's `context` is written, or would be."""

from __future__ import annotations

from crewai import Crew, Task

from crewviz.loading.attempt import Attempt
from crewviz.loading.config.yaml_config import locate_key
from crewviz.model.outline import ContextPlace


def context_places(attempt: Attempt, crew: Crew) -> tuple[tuple[Task, ContextPlace], ...]:
    places = []
    for built in filter(None, (attempt.built_tasks.get(id(task)) for task in crew.tasks)):
        in_file = built.config_line or locate_key(attempt, built.config, "context")
        python_decides = built.has_context_argument or built.task.context is not built.first_context
        if built.python_line and (python_decides or not in_file):
            places.append((built.task, ContextPlace(built.python_line, in_python=True)))
        elif in_file:
            places.append((built.task, ContextPlace(in_file, in_python=False)))
    return tuple(places)
