"""Takes a fingerprint of each tool's code and settings, so that a later run can tell whether the tool has changed."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterator, Mapping
from dataclasses import replace
from types import FunctionType, MethodType, ModuleType
from typing import Any

from crewai.tools import BaseTool
from pydantic import BaseModel

from crewviz.analysis.tool_use import delegates
from crewviz.engine.capture.digests import digest, read_code, value_digest
from crewviz.engine.crews import agents_of
from crewviz.engine.stacks import in_library
from crewviz.model.fingerprint import Digest, ToolFingerprint
from crewviz.model.outline import CrewOutline

_ENTRY_POINTS = ("_run", "_arun", "func")
_CALLED_UNNAMED = ("__init__", "__call__", "__post_init__", "model_post_init")
_MOST_OBJECTS = 2000

_self_changing: set[tuple[tuple[Digest, ...], str]] = set()
"""Each setting that has changed in a kickoff, with its tool's code. A cache may fill in one and rest in the next."""


class ToolWatcher:
    """A reader of a crew's tools at the start and the end of a kickoff. What differs is state, and no setting."""

    def __init__(self, crew: Any, outline: CrewOutline) -> None:
        coworkers = [tool for agent in agents_of(crew) for tool in agent.tools or ()]
        users: dict[int, tuple[Any, dict[int, None]]] = {}
        for position, task in enumerate(crew.tasks):
            own = task.tools or getattr(task.agent, "tools", None) or ()
            may_delegate = (agent := outline.tasks[position].agent) is not None and outline.agents[agent].delegates
            for tool in (*own, *(coworkers if may_delegate or delegates(outline, position) else ())):
                users.setdefault(id(tool), (tool, {}))[1][position] = None
        self._at_start = [(tool, _fingerprint(tool, tuple(tasks))) for tool, tasks in users.values()]

    def fingerprints(self) -> tuple[ToolFingerprint, ...]:
        """Return each tool's fingerprint as of the start, without the counters and caches that have changed since."""
        for tool, start in self._at_start:
            changed = set(start.settings) - set(_fingerprint(tool, ()).settings)
            _self_changing.update((start.code, each.name) for each in changed)
        return tuple(
            replace(
                start, settings=tuple(each for each in start.settings if (start.code, each.name) not in _self_changing)
            )
            for _, start in self._at_start
        )


def _fingerprint(tool: Any, tasks: tuple[int, ...]) -> ToolFingerprint:
    """Return a tool's fingerprint, which is blank for a stand-in and for a tool that cannot be read."""
    blank = ToolFingerprint(str(getattr(tool, "name", "tool")), tasks)
    if type(tool).__module__.startswith("crewviz."):
        return blank
    try:
        # Reading a function may name an attribute of an object that has been read already.
        walk = _Walk(tool, frozenset())
        while walk.names_met - walk.names:
            walk = _Walk(tool, frozenset(walk.names_met))
    except Exception:  # The user's objects may raise anything, and must not stop a real kickoff.
        return blank
    code, settings = (tuple(Digest(*each) for each in found.items()) for found in (walk.code, walk.settings))
    return replace(blank, code=code, settings=settings)


class _Walk:
    """The digests of all that a tool can reach, each under the path of names that leads to it. No code is run.

    Only the attributes in `names` are followed, so a tool that holds its crew's class does not take in the whole crew.
    """

    def __init__(self, tool: Any, names: frozenset[str]) -> None:
        self.names, self.names_met = names, set(names)
        self.code: dict[str, str] = {}
        self.settings: dict[str, str] = {}
        self._seen: dict[int, object] = {}
        self._visit("", tool)

    def _visit(self, path: str, value: Any) -> None:
        if (found := value_digest(path.rpartition(".")[2], value)) is not None:
            self.settings[path] = found
        elif id(value) not in self._seen and len(self._seen) < _MOST_OBJECTS:
            self._seen[id(value)] = value
            for name, part in list(self._parts(path, value)):
                self._visit(".".join(filter(None, [path, name])), part)

    def _parts(self, path: str, value: Any) -> Iterator[tuple[str, Any]]:
        """Yield what an object leads to, by name. A wrapper's content has no name of its own."""
        kind = type(value)
        if kind is FunctionType:
            yield from self._function_parts(path, value)
        elif kind is MethodType:
            yield from (("", value.__func__), ("self", value.__self__))
        elif kind in (staticmethod, classmethod, property, functools.cached_property):
            yield "", next(getattr(value, name) for name in ("__func__", "fget", "func") if hasattr(value, name))
        elif kind is functools.partial:
            yield from (("", value.func), ("arguments", value.args), *value.keywords.items())
        elif kind in (dict, list, tuple):
            # A dict's keys are the user's data, which no name here may hold.
            items = value.values() if kind is dict else value
            yield from ((f"[{number}]", item) for number, item in enumerate(items) if callable(item))
        elif kind is ModuleType:
            if not in_library(vars(value).get("__file__") or "<frozen>"):
                yield from self._named(vars(value))
        elif issubclass(kind, type):
            yield from self._named(_own_members(value), *_CALLED_UNNAMED)
        else:
            yield from self._object_parts(path, value)

    def _function_parts(self, path: str, function: FunctionType) -> Iterator[tuple[str, Any]]:
        """Note a function's code, and yield its defaults and the variables that it uses from outside."""
        code = function.__code__
        if in_library(code.co_filename):
            if "__wrapped__" in vars(function):
                yield "", vars(function)["__wrapped__"]
            else:
                self.code[path] = digest(function.__qualname__)
            return
        read = read_code(code)
        self.code[path + read.basis] = read.digest
        self.code.update({f"{path}.{module}": found for module, found in read.imports()})
        self.names_met |= read.attributes
        yield from zip(code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1], strict=False)
        yield from (function.__kwdefaults__ or {}).items()
        # The loader adds a name of its own to a project's functions.
        outer = (name for name in read.globals if name in function.__globals__ and not name.startswith("__"))
        yield from ((name, function.__globals__[name]) for name in outer)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if name != "__class__" and cell != type(cell)():
                yield name, cell.cell_contents

    def _object_parts(self, path: str, value: Any) -> Iterator[tuple[str, Any]]:
        """Yield an instance's methods and attributes: those that are named, and a tool's or library model's fields."""
        kind, members = type(value), _own_members(type(value))
        held = dict(vars(value)) if kind.__dictoffset__ else {}
        is_tool, is_model = issubclass(kind, BaseTool) or not path, issubclass(kind, BaseModel)
        if "__wrapped__" in held:
            yield "", held["__wrapped__"]
        elif is_tool or members or (is_model and not kind.__module__.startswith("crewai.")):
            # What the model is told of a tool is in the prompt, where a comparison measures it.
            shown = BaseTool.model_fields if is_tool else ()
            fields = [name for name in held if is_tool or not members if name not in shown and name[0] != "_"]
            if is_tool and not any(name in members or name in held for name in _ENTRY_POINTS):
                self.code[f"{path}._run".lstrip(".")] = digest(kind.__name__)
            elif is_tool and "func" in held and "_run" not in members:
                held["_run"] = held.pop("func")
            private = (value.__pydantic_private__ or {}) if is_model else {}
            always = (*_ENTRY_POINTS, *_CALLED_UNNAMED) if is_tool else ("__call__",)
            own = {name: part for name, part in {**members, **private, **held}.items() if name not in shown}
            yield from self._named(own, *fields, *always)

    def _named(self, members: Mapping[str, Any], *others: str) -> Iterator[tuple[str, Any]]:
        """Yield the members that the tool's code names, and these others."""
        return ((name, members[name]) for name in sorted(members.keys() & {*self.names, *others}))


def _own_members(kind: type) -> dict[str, Any]:
    """Return the members of a class and its bases that the user wrote. A library's class has none."""
    members: dict[str, Any] = {}
    for base in reversed(kind.__mro__):
        functions = [each for each in vars(base).values() if type(each) is FunctionType]
        file = getattr(inspect.getmodule(base), "__file__", None)
        is_own = any(not in_library(each.__code__.co_filename) for each in functions if not _is_generated(each))
        if is_own or base.__module__ == "__main__" or (file and not in_library(file)):
            members |= {name: each for name, each in vars(base).items() if not _is_generated(each)}
    return members


def _is_generated(member: object) -> bool:
    """Return whether a member is a method that a library wrote into the user's class, as `dataclass` does."""
    if type(member) is not FunctionType:
        return False
    file = inspect.unwrap(member).__code__.co_filename
    return in_library(file) or (file == "<string>" and member.__name__.startswith("__"))
