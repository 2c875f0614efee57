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
from crewviz.loading.find.plan import Definition, Entry
from crewviz.loading.find.survey import sibling_yaml
from crewviz.loading.project import NEVER_SHADOWED
from crewviz.loading.run.execution import run_file
from crewviz.loading.stand_ins.values import StandIn, StandInResult, StandInState, stand_in_text
from crewviz.model.errors import LoadError

Found = tuple[Any, dict[str, Any]]
"""A crew or a Flow, and its inputs."""


class NoCrew(LoadError):
    """The code ran without an error, and did not yield the crew."""


class KickoffInTheWay(NoCrew):
    """The code was stopped at the kickoff of another crew."""


def run_entry(attempt: Attempt, layout: Layout, entry: Entry, wanted: Definition | None) -> Found:
    """Run a program to its first kickoff, and return the crew and inputs.

    Raises `NoCrew` if the program builds none, or not the one that is `wanted`.
    """
    run_to_kickoff(attempt, layout, entry)
    crews = attempt.built_at(wanted.location) if wanted and wanted.location else [each.crew for each in attempt.built]
    stop_point = attempt.stop_point
    if (
        stop_point
        and stop_point.crew is not None
        and (wanted is None or any(crew is stop_point.crew for crew in crews))
    ):
        return stop_point.crew, stop_point.inputs
    if crews and (wanted or len(crews) == 1):
        return crews[-1], {}
    raise _no_crew_error(attempt, entry.file)


def run_to_kickoff(attempt: Attempt, layout: Layout, entry: Entry) -> None:
    """Run the entry script or function until it ends or is stopped at a kickoff."""
    with suppress(Stop):
        if entry.function:
            _call_with_stand_ins(attempt, getattr(_import_file(attempt, layout, entry.file), entry.function))
        else:
            try:
                _run_as_main(attempt, layout, entry.file)
            except SystemExit as exit_:
                if exit_.code or not attempt.built:
                    raise
    attempt.join_threads()


def build_crew(attempt: Attempt, layout: Layout, definition: Definition) -> Found:
    """Get a crew and its inputs from the crew's own definition, without running the project's main program."""
    file, location = definition.file, definition.location
    if location is None:
        agents = sibling_yaml(file, "agents")
        if agents and file.suffix.lower() in (".yaml", ".yml"):
            return build_from_yaml(attempt, agents, file), {}
        return build_from_json(attempt, file)
    module = _import_file(attempt, layout, file)
    if definition.is_saved_by_notebook and not (attempt.built_at(location) or attempt.stop_point):
        file = Path(location.filename)
        module = _import_file(attempt, layout, file)
    holder = location.owner or location.function
    if not (attempt.built_at(location) or attempt.stop_point or attempt.inner_functions or holder in vars(module)):
        with suppress(Stop):
            _run_as_main(attempt, layout, file)  # The crew is written under the main guard.
        module = attempt.project.modules["crewviz_loaded"]
    returned = _call_builders(attempt, module, location)
    crews = attempt.built_at(location)
    stop_point = attempt.stop_point
    if stop_point and stop_point.crew is not None and any(crew is stop_point.crew for crew in crews):
        return stop_point.crew, stop_point.inputs
    if isinstance(returned, Crew) and not definition.reuses_name:
        return returned, {}
    if crews:
        return crews[-1], {}
    raise _no_crew_error(attempt, file)


def instantiate(attempt: Attempt, layout: Layout, file: Path, name: str) -> Any:
    """Import the file, and return an instance of its class `name`, with stand-ins for required arguments."""
    module = _import_file(attempt, layout, file)
    if name not in vars(module):
        raise _no_crew_error(attempt, file)
    attempt.stop_point = None  # The import may have ended at some kickoff.
    return _call_with_stand_ins(attempt, getattr(module, name))


def _no_crew_error(attempt: Attempt, file: Path) -> LoadError:
    """Return the error that says why running the file yielded no crew."""
    if stop_point := attempt.stop_point:
        return (NoCrew if stop_point.crew is None else KickoffInTheWay)(
            f"{stop_point.where}: the code {stop_point.what} before the crew is built, and loading stops there. "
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


def _import_file(attempt: Attempt, layout: Layout, file: Path) -> ModuleType:
    """Import a Python file or run a notebook, and return its module even if a kickoff stopped it halfway."""
    name = layout.module_name(file)
    if name is None or name.partition(".")[0] in NEVER_SHADOWED:
        with suppress(Stop):
            _run_as_module(attempt, file, "__main__" if file.suffix != ".py" else "crewviz_loaded", None)
        return attempt.project.modules["crewviz_loaded"]
    with suppress(Stop):
        return importlib.import_module(name)
    return attempt.project.modules.get(name) or ModuleType(name)


def _run_as_main(attempt: Attempt, layout: Layout, file: Path) -> None:
    """Run the file as a script, with `__name__` set to `__main__`."""
    name = layout.module_name(file)
    try:
        _run_as_module(attempt, file, "__main__", name and name.rpartition(".")[0])
    finally:
        if name and name.partition(".")[0] not in NEVER_SHADOWED:
            # A tool that imports the script by name, during a run, must not start it again.
            attempt.project.modules.setdefault(name, attempt.project.modules["crewviz_loaded"])


def _run_as_module(attempt: Attempt, file: Path, name: str, package: str | None) -> None:
    """Run a Python file or notebook in a new module with this name and package."""
    module = attempt.project.modules["crewviz_loaded"] = ModuleType(name)
    module.__package__ = package or None
    if file.suffix == ".py":
        module.__file__ = str(file)
    else:
        shell = StandIn("a notebook magic", attempt.project)
        vars(module).update(get_ipython=lambda: shell, display=lambda *args, **kwargs: None)
    before = sys.modules.get(name)
    sys.modules[name] = module
    try:
        run_file(attempt.project, file, module)
    finally:
        if before is not None:
            attempt.cleanup.callback(sys.modules.__setitem__, name, before)


def _call_builders(attempt: Attempt, module: ModuleType, location: CrewLocation) -> Any:
    """Call the function that builds the crew, then its uncalled inner functions, until the crew is built.

    Return the result of the last call.
    """
    returned = None
    if not attempt.built_at(location) and (location.owner or location.function) in vars(module):
        try:
            returned = _call_until_stopped(attempt, partial(_call_builder, attempt, module, location))
        except (Exception, SystemExit):
            if not attempt.inner_functions or attempt.built_at(location):
                raise
            # An app defines its handlers, and then fails to start its server.
    while attempt.inner_functions and not attempt.built_at(location):
        returned = _call_until_stopped(attempt, partial(_call_with_stand_ins, attempt, attempt.inner_functions.pop(0)))
    return returned


def _call_until_stopped(attempt: Attempt, call: Callable[[], Any]) -> Any:
    """Clear any earlier stop and make the call. Return its result, or None if it was stopped at a kickoff."""
    attempt.stop_point = None  # A kickoff of some other crew may have ended the import.
    attempt.inputs_are_uncertain = True  # The project's own callers may pass other arguments.
    with suppress(Stop):
        return call()
    return None


def _call_builder(attempt: Attempt, module: ModuleType, location: CrewLocation) -> Any:
    """Call the function or method at `location`, first constructing its class if it needs an instance."""
    assert location.function is not None
    if location.owner is None:
        return _call_with_stand_ins(attempt, getattr(module, location.function))
    owner = getattr(module, location.owner)
    if isinstance(inspect.getattr_static(owner, location.function, None), classmethod):
        return _call_with_stand_ins(attempt, getattr(owner, location.function))
    instance = _call_with_stand_ins(attempt, owner)
    if location.function == "__init__" or attempt.built_at(location):
        return instance
    if isinstance(instance, Flow) and type(state := compat.FLOW_STATE.of(instance)) is dict:
        compat.FLOW_STATE.set(instance, StandInState(state, partial(_state_stand_in, attempt)))
    member = getattr(instance, location.function)
    return _call_with_stand_ins(attempt, member) if callable(member) else member


def _state_stand_in(attempt: Attempt, key: str) -> StandInResult:
    """Return a stand-in for a key that a Flow's state lacks, and add a note."""
    attempt.stand_in(f"state {key}", f"The Flow was not run, so `{key}` in its state is a stand-in.")
    return StandInResult(str(key), attempt.project)


def _call_with_stand_ins(attempt: Attempt, function: Callable[..., Any]) -> Any:
    """Call a function with a stand-in for each required argument, and return its result.

    A coroutine is run, and a generator is read up to its first crew.
    """
    function = function.callback if isinstance(function, click.Command) and function.callback else function
    args, kwargs = [], {}
    for parameter in _parameters(attempt, function):
        if parameter.default is parameter.empty and parameter.kind not in (
            parameter.VAR_POSITIONAL,
            parameter.VAR_KEYWORD,
        ):
            value = _argument_stand_in(attempt, parameter)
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
    """Return the parameters, without `self`, of a function or of a constructor that the project wrote."""
    if inspect.isclass(function):
        owner = next(each for each in function.__mro__ if "__init__" in vars(each))
        if owner is not function and owner.__module__ not in ("__main__", *attempt.project.modules):
            return []
        return list(inspect.signature(vars(owner)["__init__"]).parameters.values())[1:]
    # A Flow's steps are bound, and still list `self`.
    return [each for each in inspect.signature(function).parameters.values() if each.name != "self"]


def _argument_stand_in(attempt: Attempt, parameter: inspect.Parameter) -> Any:
    """Return a stand-in value for a parameter that suits its type annotation."""
    annotation = parameter.annotation
    kind = (annotation if isinstance(annotation, str) else getattr(annotation, "__name__", "")).lower()
    simple = {"int": 1, "float": 1.0, "bool": False, "str": stand_in_text(parameter.name)}
    if kind in simple:
        return simple[kind]
    return StandInResult(parameter.name, attempt.project)
