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

from crewviz.engine.loading.discovery import Definition, Entry, sibling
from crewviz.engine.loading.failures import explain
from crewviz.engine.loading.json_config import build_from_json
from crewviz.engine.loading.layout import Layout
from crewviz.engine.loading.outline import Site
from crewviz.engine.loading.placeholders import Placeholder, PlaceholderState, PlaceholderText, blank
from crewviz.engine.loading.project import NEVER_SHADOWED
from crewviz.engine.loading.session import Session, Stop
from crewviz.engine.loading.yaml_config import build_from_yaml
from crewviz.model.errors import LoadError

Found = tuple[Crew, dict[str, Any]]


class NoCrew(LoadError):
    """The code ran without an error, and did not yield the crew."""


def run_entry(session: Session, layout: Layout, entry: Entry, wanted: Definition | None) -> Found:
    """Run a program to its first kickoff. With `wanted`, only a crew from that definition will do."""
    with suppress(Stop):
        if entry.function:
            _call(session, getattr(_import(session, layout, entry.file), entry.function))
        else:
            try:
                _run_as_main(session, layout, entry.file)
            except SystemExit as exit_:
                if exit_.code or not session.built:
                    raise
    session.join_threads()
    crews = session.built_at(wanted.site) if wanted and wanted.site else [each.crew for each in session.built]
    halt = session.halt
    if halt and halt.crew is not None and (wanted is None or any(crew is halt.crew for crew in crews)):
        return halt.crew, halt.inputs
    if crews and (wanted or len(crews) == 1):
        return crews[-1], {}
    raise _no_crew(session, entry.file)


def build(session: Session, layout: Layout, definition: Definition) -> Found:
    """Get a crew from its own definition, with no help from a main program."""
    file, site = definition.file, definition.site
    if site is None:
        agents = sibling(file, "agents")
        if agents and file.suffix.lower() in (".yaml", ".yml"):
            return build_from_yaml(session, agents, file), {}
        return build_from_json(session, file)
    module = _import(session, layout, file)
    returned = None
    if not session.built_at(site) and (site.owner or site.function) in vars(module):
        session.halt = None  # A kickoff of some other crew may have ended the import.
        with suppress(Stop):
            returned = _call_site(session, module, site)
    elif not session.built_at(site) and not session.halt:
        with suppress(Stop):
            _run_as_main(session, layout, file)  # The crew is written under the main guard.
    crews = session.built_at(site)
    halt = session.halt
    if halt and halt.crew is not None and any(crew is halt.crew for crew in crews):
        return halt.crew, halt.inputs
    if isinstance(returned, Crew):
        return returned, {}
    if crews:
        return crews[-1], {}
    raise _no_crew(session, file)


def _no_crew(session: Session, file: Path) -> LoadError:
    if halt := session.halt:
        return NoCrew(
            f"{halt.where}: the code {halt.what} before the crew is built, and loading stops there. "
            "Build the crew first, or in a function of its own."
        )
    if session.swallowed:
        error = explain(session.swallowed, session)
        if error is not session.swallowed:
            error.__cause__ = session.swallowed
        return error
    stand_ins = f" It ran with stand-ins for: {', '.join(session.stand_ins)}." if session.stand_ins else ""
    return NoCrew(
        f"{session.project.place(file)}: the code ran to its end and built no crew.{stand_ins} "
        "Build the crew at the top level, or in a function of its own."
    )


def _import(session: Session, layout: Layout, file: Path) -> ModuleType:
    name = layout.module_name(file)
    if name is None or name.partition(".")[0] in NEVER_SHADOWED:
        with suppress(Stop):
            _run_as(session, file, "__main__" if file.suffix != ".py" else "crewviz_loaded", None)
        return session.project.modules["crewviz_loaded"]
    with suppress(Stop):
        return importlib.import_module(name)
    return session.project.modules.get(name) or ModuleType(name)


def _run_as_main(session: Session, layout: Layout, file: Path) -> None:
    name = layout.module_name(file)
    try:
        _run_as(session, file, "__main__", name and name.rpartition(".")[0])
    finally:
        if name and name.partition(".")[0] not in NEVER_SHADOWED:
            # A tool that imports the script by name, during a run, must not start it again.
            session.project.modules.setdefault(name, session.project.modules["crewviz_loaded"])


def _run_as(session: Session, file: Path, name: str, package: str | None) -> None:
    module = session.project.modules["crewviz_loaded"] = ModuleType(name)
    module.__package__ = package or None
    if file.suffix == ".py":
        module.__file__ = str(file)
    else:
        shell = Placeholder("a notebook magic", session.project)
        vars(module).update(get_ipython=lambda: shell, display=lambda *args, **kwargs: None)
    before = sys.modules.get(name)
    sys.modules[name] = module
    try:
        session.project.run(file, module)
    finally:
        if before is not None:
            session.patches.callback(sys.modules.__setitem__, name, before)


def _call_site(session: Session, module: ModuleType, site: Site) -> Any:
    assert site.function is not None
    if site.owner is None:
        return _call(session, getattr(module, site.function))
    instance = _call(session, getattr(module, site.owner))
    if site.function == "__init__" or session.built_at(site):
        return None
    if isinstance(instance, Flow) and type(instance._state) is dict:
        instance._state = PlaceholderState(instance._state, partial(_state_value, session))
    member = getattr(instance, site.function)
    return _call(session, member) if callable(member) else member


def _state_value(session: Session, key: str) -> PlaceholderText:
    session.stand_in(f"state {key}", f"The Flow was not run, so `{key}` in its state is a stand-in.")
    return PlaceholderText(str(key), session.project)


def _call(session: Session, function: Callable[..., Any]) -> Any:
    """Call with a visible stand-in for each argument that has no default."""
    function = function.callback if isinstance(function, click.Command) and function.callback else function
    args, kwargs = [], {}
    for parameter in _parameters(session, function):
        if parameter.default is parameter.empty and parameter.kind not in (
            parameter.VAR_POSITIONAL,
            parameter.VAR_KEYWORD,
        ):
            value = _argument(session, parameter)
            session.stand_in(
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


def _parameters(session: Session, function: Any) -> list[inspect.Parameter]:
    if inspect.isclass(function):
        owner = next(each for each in function.__mro__ if "__init__" in vars(each))
        if owner is not function and owner.__module__ not in ("__main__", *session.project.modules):
            return []
        return list(inspect.signature(vars(owner)["__init__"]).parameters.values())[1:]
    # A Flow's steps are bound, and still list `self`.
    return [each for each in inspect.signature(function).parameters.values() if each.name != "self"]


def _argument(session: Session, parameter: inspect.Parameter) -> Any:
    annotation = parameter.annotation
    kind = (annotation if isinstance(annotation, str) else getattr(annotation, "__name__", "")).lower()
    simple = {"int": 1, "float": 1.0, "bool": False, "str": blank(parameter.name)}
    if kind in simple:
        return simple[kind]
    return PlaceholderText(parameter.name, session.project)
