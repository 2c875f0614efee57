"""Checks a @CrewBase class's YAML files as it reads them. CrewAI's own errors there are bare KeyErrors."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from crewai.project import CrewBase

from crewviz.engine import compat
from crewviz.loading.attempt import Attempt
from crewviz.loading.config.yaml_config import YamlConfig

# Some versions of CrewAI keep an instance's agents and tasks by its id, and would give them to the next that has it.
_instances: list[object] = []


def check_crew_classes(attempt: Attempt) -> None:
    """Patch @CrewBase for this attempt, so that its YAML is checked and `super()` works in its classes."""
    attempt.intercept(compat.INITIALISE_CREW_CLASS, _initialise_checked)
    if isinstance(CrewBase, type):
        attempt.intercept((type(CrewBase), "__call__"), _decorate_keeping_super)


def _decorate_keeping_super(attempt: Attempt, decorate: Callable[..., Any], decorator: Any, written: type) -> Any:
    """Apply @CrewBase, and repair `super()` in the methods of the class.

    @CrewBase returns a copy of the class, while `super()` in its methods still means the original.
    """
    copy = decorate(decorator, written)
    for method in filter(inspect.isfunction, vars(written).values()):
        cells = dict(zip(method.__code__.co_freevars, method.__closure__ or (), strict=True))
        if "__class__" in cells and not issubclass(copy, cells["__class__"].cell_contents):
            cells["__class__"].cell_contents = copy
            attempt.note(f"In this CrewAI, `super()` fails inside a @CrewBase class. Remove it from {copy.__name__}.")
    return copy


def _initialise_checked(attempt: Attempt, initialise: Callable[..., None], instance: Any, cls: Any) -> None:
    """Initialise a @CrewBase instance, raising `LoadError` with the line for any mistake in its YAML."""
    _instances.append(instance)
    read: dict[Path, YamlConfig] = {}
    usual_load, map_agents = instance.load_yaml, instance.map_all_agent_variables

    def load_yaml(file: Path) -> dict[Any, Any]:
        if not file.exists():
            attempt.note(f"{cls.__name__} looks for {attempt.project.place(file)}, which does not exist.")
            attempt.yaml_files.append(file)
            return dict(usual_load(file))
        read[file] = YamlConfig.read(attempt, file)
        return YamlConfig.read(attempt, file).entries  # A copy of its own: CrewAI writes into it.

    def config_at(path: object) -> YamlConfig | None:
        return read.get(cls.base_directory / path) if isinstance(path, str) else None

    def check_then_map() -> None:
        _check_class(instance, config_at(cls.original_agents_config_path), config_at(cls.original_tasks_config_path))
        map_agents()

    vars(instance).update(load_yaml=load_yaml, map_all_agent_variables=check_then_map)
    try:
        return initialise(instance, cls)
    except AttributeError:
        # CrewAI resolves names in the file's order, so it builds a later task before that task's are resolved.
        if tasks := config_at(cls.original_tasks_config_path):
            tasks.refuse_later_context(list(tasks.entries))
        raise
    finally:
        del instance.load_yaml, instance.map_all_agent_variables


def _check_class(instance: Any, agents: YamlConfig | None, tasks: YamlConfig | None) -> None:
    """Raise `LoadError` if the YAML names a tool, task, agent or output class that the @CrewBase class lacks."""
    if (known := compat.CREW_CLASS_METHODS.of(instance)) is None:
        return

    def methods(mark: str) -> list[str]:
        """Return the names of the class's members that have the decorator `@mark`, in written order."""
        in_order = dict.fromkeys([*vars(type(instance)), *known])
        return [name for name in in_order if hasattr(known.get(name), f"is_{mark}")]

    owner = type(instance).__name__
    for config in filter(None, (agents, tasks)):
        config.check_shape()
        if all(isinstance(body.get("tools") or [], list) for body in config.entries.values()):
            config.check_names("tools", methods("tool"), f"@tool method in {owner}")
    if tasks:
        tasks.check_context(methods("task"), f"@task method in {owner}")
        tasks.check_names("agent", methods("agent"), f"@agent method in {owner}")
        for key in ("output_json", "output_pydantic"):
            tasks.check_names(key, methods(key), f"@{key} class in {owner}")
