"""Turns whatever the user passed as `crew` into a `Crew` or a Flow."""

from __future__ import annotations

import inspect
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from crewai import Crew

from crewviz.engine.capture.kickoff_log import KickoffLog
from crewviz.engine.crewai_version import require_crewai
from crewviz.engine.crews import checked_crew, home_of
from crewviz.engine.flows.outline import as_instance, is_flow, read_flow_outline
from crewviz.loading.find.pins import version_caveat
from crewviz.loading.process.interpreter import projects_python
from crewviz.model.capture import VersionDiffers
from crewviz.model.errors import CrewvizError, InputError

_ACCEPTED = "Pass a Crew, a Flow, a @CrewBase class or instance, a function that returns one, or a project's path."


@contextmanager
def open_crew(
    source: object, inputs: dict[str, Any] | None = None, *, for_real: bool = False
) -> Iterator[tuple[Any, dict[str, Any] | None]]:
    """Yield the crew with its inputs. A crew from disk is inside its project for the length of the block.

    There its changes to files are held back, unless it is opened `for_real`.
    """
    if not isinstance(source, Crew):
        from crewviz.loading.flow_loader import load_crew_or_flow
        from crewviz.loading.loaded import Loaded

        if isinstance(source, str | os.PathLike):
            source = load_crew_or_flow(source)
        if isinstance(source, Loaded):
            inputs = {**source.inputs, **(inputs or {})} or None
            source = source._subject
    crew = source if isinstance(source, Crew) or is_flow(source) else _build(source)
    if isinstance(crew, Crew):
        checked_crew(crew)
    elif for_real:
        read_flow_outline(crew)  # Refuses a CrewAI that is too old, before anything is spent.
        crew = as_instance(crew)
    loaded = home_of(crew)
    with loaded._entered(looking=not for_real) if loaded else nullcontext():
        yield crew, inputs


def note_how_it_was_loaded(opened: object, log: KickoffLog) -> None:
    """From inside the block of `open_crew`: what was held back, and whether the project asks for another CrewAI."""
    if loaded := home_of(opened):
        for note in loaded._held_notes():
            log.note(note)
        folders = [loaded._environment.project.root]
        if caveat := version_caveat(folders, require_crewai(), projects_python(*folders) is not None):
            log.add(VersionDiffers(caveat))


def _build(source: object) -> Any:
    name = getattr(source, "__name__", type(source).__name__)
    built = source
    if _is_crew_base(built) if isinstance(built, type) else callable(built):
        built = _call(built, name)
    if _is_crew_base(built):
        built = _call(_crew_method(built, name), name)
    if isinstance(built, Crew) or is_flow(built):
        return built
    if built is source:
        what = f"The class {name}" if isinstance(source, type) else f"A value of type {name}"
        raise InputError(f"{what} is not a crew. {_ACCEPTED}")
    raise InputError(f"{name}() returned {type(built).__name__}, not a Crew. {_ACCEPTED}")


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
