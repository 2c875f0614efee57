"""Stands in for packages that the project imports and this machine lacks.

Stand-ins are handed to the project's own `import` statements and never enter `sys.modules`, so CrewAI and other
libraries go on seeing that the package is missing.
"""

from __future__ import annotations

import builtins
import importlib
import sqlite3
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType, ModuleType, SimpleNamespace
from typing import Any

from crewviz.analysis.wording import did_you_mean
from crewviz.engine.patching.patch_registry import Layer, Target, patch_registry
from crewviz.engine.patching.wrappers import Body, around, caller
from crewviz.loading.attempt import current_attempt
from crewviz.loading.project import Project
from crewviz.loading.stand_ins.values import StandIn
from crewviz.model.errors import LoadError

_UNIFIED_MEMORY = "CrewAI now has one `Memory` class: use `Crew(memory=True)`, or `Crew(memory=Memory(...))`"
_MEMORY_STORAGE = "Use `Memory(storage=..., embedder=...)`, with `from crewai import Memory`"
_REMOVED = {
    **dict.fromkeys(
        ("LongTermMemory", "ShortTermMemory", "EntityMemory", "ExternalMemory", "UserMemory", "ContextualMemory"),
        _UNIFIED_MEMORY,
    ),
    **dict.fromkeys(("LongTermMemoryItem", "ShortTermMemoryItem", "EntityMemoryItem"), "Use `Memory.remember(...)`"),
    **dict.fromkeys(("ChromaDBStorage", "RAGStorage", "LTMSQLiteStorage", "Mem0Storage"), _MEMORY_STORAGE),
    **dict.fromkeys(("Pipeline", "PipelineBase", "PipelineOutput", "Router"), "Chain crews with a `Flow`"),
}
_REMOVED_MODULES = ("long_term", "short_term", "entity", "external", "user", "contextual")

# Old home: (new home, the names that moved or None for all).
_MOVED: dict[str, tuple[str, tuple[str, ...] | None]] = {
    "crewai_tools": ("crewai.tools", ("BaseTool", "tool")),
    "crewai_tools.tools.base_tool": ("crewai.tools", ("BaseTool", "tool")),
    "crewai": ("crewai.tools", ("BaseTool", "tool")),
    "crewai.utilities.events": ("crewai.events", None),
    "crewai.utilities.events.base_event_listener": ("crewai.events", None),
    "langchain.pydantic_v1": ("pydantic", None),
    "langchain_core.pydantic_v1": ("pydantic", None),
}


@contextmanager
def standing_in_for_packages(project: Project) -> Iterator[None]:
    """Patch imports for the block, so that the project's imports of missing packages get stand-ins."""
    # The project may keep a reference to one of these functions, and a later real run has to fail as it would.
    inside: list[Project | None] = [project]
    bodies: dict[Target, Body] = {(builtins, "__import__"): _import, (importlib, "import_module"): _import_module}
    try:
        with patch_registry.holding(
            around(target, lambda: inside[0], body, Layer.LOADING) for target, body in bodies.items()
        ):
            yield
    finally:
        inside[0] = None


def _import(
    project: Project,
    real_import: Callable[..., ModuleType],
    /,
    name: str,
    globals: Any = None,
    locals: Any = None,
    fromlist: Any = (),
    level: int = 0,
) -> Any:
    """Replace `__import__`: give the project a stand-in for a missing module or name, or a moved name's new value."""
    if level or (frame := caller()) is None or not project.is_user_frame(frame):
        return real_import(name, globals, locals, fromlist, level)
    wanted = [each for each in fromlist or () if each != "*"]
    try:
        module = real_import(name, globals, locals, fromlist, level)
    except ImportError as error:
        if not _wants_stand_in(name, error, project, frame):
            raise
        if name == "pysqlite3":
            return _sqlite_as_pysqlite3()
        _refuse_removed(name, wanted)
        moved = _moved_names(name, wanted)
        if name.partition(".")[0] == "crewai" and not fromlist:
            raise
        if project.for_real and (not moved or len(moved) < len(fromlist)):
            raise
        return _stand_in_module(project, name, fromlist, moved, error)
    missing = [each for each in wanted if not hasattr(module, each)]
    if not missing or _is_project_or_stdlib(name, project) or _handles_import_error(project, frame):
        return module
    return _fill_missing_names(project, module, wanted, missing)


def _import_module(project: Project, real: Callable[..., ModuleType], /, name: str, package: str | None = None) -> Any:
    """Replace `importlib.import_module`: give the project a stand-in for a missing module."""
    try:
        return real(name, package)
    except ImportError as error:
        if (frame := caller()) is None or not project.is_user_frame(frame) or name.partition(".")[0] in ("", "crewai"):
            raise
        if project.for_real or not _wants_stand_in(name, error, project, frame):
            raise
        return _stand_in_module(project, name, [name], {}, error)


def _wants_stand_in(name: str, error: ImportError, project: Project, frame: FrameType) -> bool:
    """Return whether a failed import gets a stand-in: it is not the project's own, and has no fallback in the code."""
    is_foreign = not _is_project_or_stdlib(name, project) or _is_missing_stdlib_module(name.partition(".")[0], error)
    return is_foreign and not _handles_import_error(project, frame)


def _sqlite_as_pysqlite3() -> ModuleType:
    """Register Python's sqlite3 under the name pysqlite3, and return it.

    Hosted apps swap pysqlite3 for sqlite3 in `sys.modules`, so it has to be there, and to work.
    """
    if attempt := current_attempt():
        attempt.note("The package pysqlite3 is not installed, so Python's own sqlite3 was used.")
        sys.modules["pysqlite3"] = sqlite3
        attempt.cleanup.callback(sys.modules.pop, "pysqlite3", None)
    return sqlite3


def _is_project_or_stdlib(name: str, project: Project) -> bool:
    top = name.partition(".")[0]
    return top in sys.stdlib_module_names or top in project.modules or project.provides(top)


def _is_missing_stdlib_module(top: str, error: ImportError) -> bool:
    """Return whether the import failed on a standard module that this platform lacks, such as `winsound`."""
    return top in sys.stdlib_module_names and error.name in (top, f"_{top}") and top not in sys.modules


def _handles_import_error(project: Project, frame: FrameType) -> bool:
    """Return whether the frame's current line is in a `try` that carries on without a missing module."""
    source = project.sources.get(frame.f_code.co_filename)
    return source is not None and source.handles(ModuleNotFoundError, frame.f_lineno)


def _refuse_removed(module: str, names: Sequence[str]) -> None:
    """Raise `LoadError`, naming the replacement, if the import asks for something that CrewAI has removed."""
    attempt, parts = current_attempt(), module.split(".")
    if parts[0] != "crewai" or attempt is None:
        return
    gone = [(name, _REMOVED[name]) for name in names if name in _REMOVED]
    if parts[1:2] == ["memory"] and parts[2:] and parts[2] in _REMOVED_MODULES:
        gone.append((module, _UNIFIED_MEMORY))
    if gone:
        raise LoadError(f"{attempt.where()}: `{gone[0][0]}` has been removed from CrewAI. {gone[0][1]}.")


def _moved_names(module: str, names: Sequence[str]) -> dict[str, Any]:
    """Return the values of those names that have moved out of `module`, and add a note for each."""
    homes = {name: home for name in names if (home := _new_home(module, name))}
    if attempt := current_attempt():
        for name, home in homes.items():
            attempt.note(f"`{module}.{name}` is an old spelling. Write `from {home.__name__} import {name}`.")
    return {name: getattr(home, name) for name, home in homes.items()}


def _new_home(module: str, name: str) -> ModuleType | None:
    """Return the module that a name has moved to from `module`, or None if no move is known."""
    if module in _MOVED:
        new_home, only = _MOVED[module]
        if (only is None or name in only) and hasattr(home := importlib.import_module(new_home), name):
            return home
    return None


def _stand_in_module(project: Project, name: str, fromlist: Any, moved: dict[str, Any], error: ImportError) -> Any:
    """Return a stand-in for a module that cannot be imported, holding the real values of its `moved` names."""
    top = name.partition(".")[0]
    attempt = current_attempt()
    if attempt and (not fromlist or len(moved) < len(fromlist)):
        absent = isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}.")
        package, state = (error.name, "is not installed") if absent else (top, f"cannot be imported ({error})")
        state = "is not in this version of CrewAI" if absent and top == "crewai" else state
        attempt.stand_in(f"package {package}", f"The package {package} {state}, so a stand-in took its place.")
    module = StandIn(name if fromlist else top, project)
    vars(module).update(moved)
    if not fromlist and top in sys.modules:  # `import google.generativeai`, where only `google` is there.
        vars(module).update({key: value for key, value in vars(sys.modules[top]).items() if key[0] != "_"})
    if fromlist and "*" in fromlist and (importer := caller()):
        source = project.sources.get(importer.f_code.co_filename)
        unbound = source.unbound_names() if source else []
        vars(module)["__all__"] = [each for each in unbound if each not in importer.f_globals]
    return module


def _fill_missing_names(project: Project, module: ModuleType, wanted: list[str], missing: list[str]) -> Any:
    """Return an installed module's `wanted` names, with moved values or stand-ins for those that are `missing`."""
    name = module.__name__
    _refuse_removed(name, missing)
    names = {each: getattr(module, each) for each in wanted if each not in missing} | _moved_names(name, missing)
    lacking = [each for each in wanted if each not in names]
    if lacking and (name == "crewai" or project.for_real):
        return module  # A crew is built of these names, so a stand-in would only hide the mistake.
    whole = StandIn(name, project)
    vars(whole).update(names)
    if attempt := current_attempt():
        for each in lacking:
            guess = did_you_mean(each, (known for known in dir(module) if not known.startswith("_")))
            lack = f"The installed {name} has no `{each}`"
            attempt.stand_in(f"{name}.{each}", f"{lack}, so a stand-in took its place. {guess}".strip())
            attempt.failed_imports[each] = f"{lack}, which {attempt.where()} imports. {guess}".strip()
    return whole if lacking else SimpleNamespace(**names)
