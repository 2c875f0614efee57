"""Gets a `Crew` or a Flow from a function or a `@CrewBase` class."""

from __future__ import annotations

import inspect
from typing import Any

from crewai import Crew

from crewviz.engine.crews import checked_crew
from crewviz.engine.flows.outline import is_flow
from crewviz.model.errors import CrewvizError, InputError

_ACCEPTED = "Pass a Crew, a Flow, a @CrewBase class or instance, a function that returns one, or a project's path."


def needs_building(source: object) -> bool:
    """Whether the user's code has to run before there is a crew to look at."""
    return not (isinstance(source, Crew) or is_flow(source)) and (callable(source) or _is_crew_base(source))


def built(source: object) -> Any:
    """A crew or a Flow is returned as it is."""
    made = source if isinstance(source, Crew) or is_flow(source) else _build(source)
    return checked_crew(made) if isinstance(made, Crew) else made


def _build(source: object) -> Any:
    name = getattr(source, "__name__", type(source).__name__)
    made = source
    if _is_crew_base(made) if isinstance(made, type) else callable(made):
        made = _call(made, name)
    if _is_crew_base(made):
        made = _call(_crew_method(made, name), name)
    if isinstance(made, Crew) or is_flow(made):
        return made
    if made is source:
        what = f"The class {name}" if isinstance(source, type) else f"A value of type {name}"
        raise InputError(f"{what} is not a crew. {_ACCEPTED}")
    raise InputError(f"{name}() returned {type(made).__name__}, not a Crew. {_ACCEPTED}")


def _is_crew_base(value: object) -> bool:
    return getattr(value, "is_crew_class", False) is True


def _crew_method(instance: object, name: str) -> object:
    if callable(method := getattr(instance, "crew", None)):
        return method
    for method_name, function in inspect.getmembers(type(instance), inspect.isfunction):
        if inspect.signature(function).return_annotation in (Crew, "Crew"):
            return getattr(instance, method_name)
    raise InputError(f"{name} has no crew() method. Call the method that builds the crew, and pass its result.")


def _call(factory: Any, name: str) -> object:
    try:
        return factory()
    except CrewvizError:
        raise
    except Exception as error:
        raise InputError(
            f"Calling {name}() to build the crew failed with {type(error).__name__}: {error}\n"
            "Build the crew yourself and pass it, or pass the project's path so that what is missing is stood in for."
        ) from error
