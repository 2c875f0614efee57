"""Describes the user's functions without calling them."""

from __future__ import annotations

import dis
import functools
import inspect
import textwrap
from itertools import pairwise
from typing import Any

from crewviz.engine import compat
from crewviz.model.outline import Function, FunctionKind


def describe(function: Any, kind: FunctionKind) -> Function:
    """Return a record of a callback, guardrail, condition or hook: its name, source and first parameter's type."""
    if (judge := compat.JUDGE.locate()) and isinstance(function, judge[0]):
        return Function(kind, "written rule", function.description, judged_by_model=True)
    code = _underlying(function)
    name = getattr(code, "__name__", type(code).__name__)
    source, is_hook = _source(code if inspect.isroutine(code) else type(code)), kind.endswith("_kickoff")
    return Function(
        kind,
        name,
        source,
        _first_parameter_type(function),
        returns_nothing=is_hook and _returns_nothing(code),
        is_async=inspect.iscoroutinefunction(code),
    )


def _returns_nothing(function: Any) -> bool:
    """Return whether a function always returns None.

    It is read from the bytecode, since a lambda or a function typed at a prompt has no source of its own.
    """
    if not inspect.isfunction(function):
        return function is print
    instructions = list(dis.get_instructions(function))
    if (
        function.__name__ == "<lambda>"
        and next((instruction.argval for instruction in instructions if "LOAD" in instruction.opname), "") == "print"
    ):
        return not any("JUMP" in instruction.opname for instruction in instructions)
    results = [
        instruction if instruction.opname == "RETURN_CONST" else None if instruction.is_jump_target else before
        for before, instruction in pairwise(instructions)
        if instruction.opname in ("RETURN_CONST", "RETURN_VALUE")
    ]
    return bool(results) and all(each and "CONST" in each.opname and each.argval is None for each in results)


def is_users(function: Any) -> bool:
    """Return whether a function is the user's own.

    `@CrewBase` adds kickoff hooks of its own, and so does loading. They are not worth showing.
    """
    module = getattr(_underlying(function), "__module__", None) or ""
    return module.partition(".")[0] != "crewai" and not module.startswith("crewviz.loading.")


def _underlying(function: Any) -> Any:
    """Return the plain function inside any partials, bound methods and wrappers of `@CrewBase`'s decorators."""
    while True:
        if isinstance(function, functools.partial):
            function = function.func
        elif inspect.ismethod(function):
            function = function.__func__
        elif type(function).__module__.startswith("crewai.project") and compat.DECORATED_METHOD.of(function):
            function = compat.DECORATED_METHOD.of(function)
        elif getattr(function, "__qualname__", "").endswith(compat.BOUND_HOOK):
            function = inspect.getclosurevars(function).nonlocals["hook"]
        else:
            return function


def _source(code: Any) -> str | None:
    """Return the dedented source of a function or class, or None if it cannot be found."""
    try:
        return textwrap.dedent(inspect.getsource(code))
    except Exception:  # inspect raises nearly anything for code that was typed at a prompt or has since been edited
        return None


def _first_parameter_type(function: Any) -> str | None:
    """Return the annotation of a function's first parameter as text, or None."""
    try:
        first = next(iter(inspect.signature(function).parameters.values()), None)
    except (TypeError, ValueError):
        return None
    if first is None or first.annotation is first.empty:
        return None
    return first.annotation.__name__ if type(first.annotation) is type else str(first.annotation)
