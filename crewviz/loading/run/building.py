"""The two ways to get a crew out of Python: run the program that kicks it off, or call the code that builds it."""

from __future__ import annotations

import asyncio
import importlib
import inspect
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import click
from crewai import Crew, Flow

from crewviz.engine import compat
from crewviz.loading.attempt import Attempt, Stop
from crewviz.loading.config.json_config import build_from_json
from crewviz.loading.config.yaml_config import build_from_yaml
from crewviz.loading.explanations import explain
from crewviz.loading.find.crew_locations import CrewLocation
from crewviz.loading.find.layout import Layout
from crewviz.loading.find.survey import Definition, Entry, sibling
from crewviz.loading.project import NEVER_SHADOWED
from crewviz.loading.run.execution import run_file
from crewviz.loading.stand_ins.placeholders import Placeholder, PlaceholderState, PlaceholderText, blank
from crewviz.model.errors import LoadError

Found = tuple[Any, dict[str, Any]]
"""A crew or a Flow, and its inputs."""


class NoCrew(LoadError):
    """The code ran without an error, and did not yield the crew."""


class KickoffInTheWay(NoCrew):
    """The code was stopped at the kickoff of another crew."""


def run_entry(attempt: Attempt, layout: Layout, entry: Entry, wanted: Definition | None) -> Found:
    """Run a program to its first kickoff. With `wanted`, only a crew from that definition will do."""
    run_to_kickoff(attempt, layout, entry)
    crews = attempt.built_at(wanted.location) if wanted and wanted.location else [each.crew for each in attempt.built]
    halt = attempt.halt
    if halt and halt.crew is not None and (wanted is None or any(crew is halt.crew for crew in crews)):
        return halt.crew, halt.inputs
    if crews and (wanted or len(crews) == 1):
        return crews[-1], {}
    raise _no_crew(attempt, entry.file)


def run_to_kickoff(attempt: Attempt, layout: Layout, entry: Entry) -> None:
    with suppress(Stop):
        if entry.function:
            _call(attempt, getattr(_import(attempt, layout, entry.file), entry.function))
        else:
            try:
                _run_as_main(attempt, layout, entry.file)
            except SystemExit as exit_:
                if exit_.code or not attempt.built:
                    raise
    attempt.join_threads()


def build(attempt: Attempt, layout: Layout, definition: Definition) -> Found:
    """Get a crew from its own definition, with no help from a main program."""
    file, location = definition.file, definition.location
    if location is None:
        agents = sibling(file, "agents")
        if agents and file.suffix.lower() in (".yaml", ".yml"):
            return build_from_yaml(attempt, agents, file), {}
        return build_from_json(attempt, file)
    module = _import(attempt, layout, file)
    if definition.is_saved_by_notebook and not (attempt.built_at(location) or attempt.halt):
        file = Path(location.filename)
        module = _import(attempt, layout, file)
    holder = location.owner or location.function
    if not (attempt.built_at(location) or attempt.halt or attempt.inner_functions or holder in vars(module)):
        with suppress(Stop):
            _run_as_main(attempt, layout, file)  # The crew is written under the main guard.
        module = attempt.project.modules["crewviz_loaded"]
    returned = _call_builders(attempt, module, location)
    crews = attempt.built_at(location)
    halt = attempt.halt
    if halt and halt.crew is not None and any(crew is halt.crew for crew in crews):
        return halt.crew, halt.inputs
    if isinstance(returned, Crew) and not definition.is_sequel:
        return returned, {}
    if crews:
        return crews[-1], {}
    raise _no_crew(attempt, file)


def construct(attempt: Attempt, layout: Layout, file: Path, name: str) -> Any:
    """An object of a class in that file."""
    module = _import(attempt, layout, file)
    if name not in vars(module):
        raise _no_crew(attempt, file)
    attempt.halt = None  # The import may have ended at some kickoff.
    return _call(attempt, getattr(module, name))


def _no_crew(attempt: Attempt, file: Path) -> LoadError:
    if halt := attempt.halt:
        return (NoCrew if halt.crew is None else KickoffInTheWay)(
            f"{halt.where}: the code {halt.what} before the crew is built, and loading stops there. "
            "Build the crew first, or in a function of its own."
        )
    if attempt.swallowed:
        error = explain(attempt.swallowed, attempt)
        if error is not attempt.swallowed:
            error.__cause__ = attempt.swallowed
        return error
    stand_ins = f" It ran with stand-ins for: {', '.join(attempt.stand_ins)}." if attempt.stand_ins else ""
    return NoCrew(
        f"{attempt.project.place(file)}: the code ran to its end and built no crew.{stand_ins} "
        "Build the crew at the top level, or in a function of its own."
    )


def _import(attempt: Attempt, layout: Layout, file: Path) -> ModuleType:
    name = layout.module_name(file)
    if name is None or name.partition(".")[0] in NEVER_SHADOWED:
        with suppress(Stop):
            _run_as(attempt, file, "__main__" if file.suffix != ".py" else "crewviz_loaded", None)
        return attempt.project.modules["crewviz_loaded"]
    with suppress(Stop):
        return importlib.import_module(name)
    return attempt.project.modules.get(name) or ModuleType(name)


def _run_as_main(attempt: Attempt, layout: Layout, file: Path) -> None:
    name = layout.module_name(file)
    try:
        _run_as(attempt, file, "__main__", name and name.rpartition(".")[0])
    finally:
        if name and name.partition(".")[0] not in NEVER_SHADOWED:
            # A tool that imports the script by name, during a run, must not start it again.
            attempt.project.modules.setdefault(name, attempt.project.modules["crewviz_loaded"])


def _run_as(attempt: Attempt, file: Path, name: str, package: str | None) -> None:
    module = attempt.project.modules["crewviz_loaded"] = ModuleType(name)
    module.__package__ = package or None
    if file.suffix == ".py":
        module.__file__ = str(file)
    else:
        shell = Placeholder("a notebook magic", attempt.project)
        vars(module).update(get_ipython=lambda: shell, display=lambda *args, **kwargs: None)
    before = sys.modules.get(name)
    sys.modules[name] = module
    try:
        run_file(attempt.project, file, module)
    finally:
        if before is not None:
            attempt.cleanup.callback(sys.modules.__setitem__, name, before)


def _call_builders(attempt: Attempt, module: ModuleType, location: CrewLocation) -> Any:
    """Call the function that holds the crew, and then the inner ones that it has defined and not called."""
    returned = None
    if not attempt.built_at(location) and (location.owner or location.function) in vars(module):
        try:
            returned = _call_afresh(attempt, partial(_call_builder, attempt, module, location))
        except (Exception, SystemExit):
            if not attempt.inner_functions or attempt.built_at(location):
                raise
            # An app defines its handlers, and then fails to start its server.
    while attempt.inner_functions and not attempt.built_at(location):
        returned = _call_afresh(attempt, partial(_call, attempt, attempt.inner_functions.pop(0)))
    return returned


def _call_afresh(attempt: Attempt, call: Callable[[], Any]) -> Any:
    attempt.halt = None  # A kickoff of some other crew may have ended the import.
    attempt.guessed_keys = True  # The project's own callers may pass other arguments.
    with suppress(Stop):
        return call()
    return None


def _call_builder(attempt: Attempt, module: ModuleType, location: CrewLocation) -> Any:
    assert location.function is not None
    if location.owner is None:
        return _call(attempt, getattr(module, location.function))
    owner = getattr(module, location.owner)
    if isinstance(inspect.getattr_static(owner, location.function, None), classmethod):
        return _call(attempt, getattr(owner, location.function))
    instance = _call(attempt, owner)
    if location.function == "__init__" or attempt.built_at(location):
        return instance
    if isinstance(instance, Flow) and type(state := compat.FLOW_STATE.of(instance)) is dict:
        compat.FLOW_STATE.set(instance, PlaceholderState(state, partial(_state_value, attempt)))
    member = getattr(instance, location.function)
    return _call(attempt, member) if callable(member) else member


def _state_value(attempt: Attempt, key: str) -> PlaceholderText:
    attempt.stand_in(f"state {key}", f"The Flow was not run, so `{key}` in its state is a stand-in.")
    return PlaceholderText(str(key), attempt.project)


def _call(attempt: Attempt, function: Callable[..., Any]) -> Any:
    """Call with a visible stand-in for each argument that has no default."""
    function = function.callback if isinstance(function, click.Command) and function.callback else function
    args, kwargs = [], {}
    for parameter in _parameters(attempt, function):
        if parameter.default is parameter.empty and parameter.kind not in (
            parameter.VAR_POSITIONAL,
            parameter.VAR_KEYWORD,
        ):
            value = _argument(attempt, parameter)
            attempt.stand_in(
                f"argument {parameter.name}",
                f"Nothing was found to pass as `{parameter.name}` to {getattr(function, '__name__', 'the builder')}, "
                f"so it got the stand-in {value}.",
            )
            if parameter.kind is parameter.KEYWORD_ONLY:
                kwargs[parameter.name] = value
            else:
                args.append(value)
    result = function(*args, **kwargs)
    # A web app's handler that streams its progress does nothing until it is read.
    if inspect.isgenerator(result):
        return next((each for each in result if isinstance(each, Crew)), None)
    if inspect.isasyncgen(result):
        result = _first_crew(result)
    return asyncio.run(result) if inspect.iscoroutine(result) else result


async def _first_crew(stream: AsyncIterator[Any]) -> Crew | None:
    return await anext((each async for each in stream if isinstance(each, Crew)), None)


def _parameters(attempt: Attempt, function: Any) -> list[inspect.Parameter]:
    if inspect.isclass(function):
        owner = next(each for each in function.__mro__ if "__init__" in vars(each))
        if owner is not function and owner.__module__ not in ("__main__", *attempt.project.modules):
            return []
        return list(inspect.signature(vars(owner)["__init__"]).parameters.values())[1:]
    # A Flow's steps are bound, and still list `self`.
    return [each for each in inspect.signature(function).parameters.values() if each.name != "self"]


def _argument(attempt: Attempt, parameter: inspect.Parameter) -> Any:
    annotation = parameter.annotation
    kind = (annotation if isinstance(annotation, str) else getattr(annotation, "__name__", "")).lower()
    simple = {"int": 1, "float": 1.0, "bool": False, "str": blank(parameter.name)}
    if kind in simple:
        return simple[kind]
    return PlaceholderText(parameter.name, attempt.project)
