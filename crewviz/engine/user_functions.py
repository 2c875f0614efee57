"""Describes the user's functions without calling them."""

from __future__ import annotations

import functools
import inspect
import textwrap
from typing import Any

from crewviz.engine import compat
from crewviz.model.outline import Function, FunctionKind


def describe(function: Any, kind: FunctionKind) -> Function:
    if (judge := compat.JUDGE.locate()) and isinstance(function, judge[0]):
        return Function(kind, "written rule", function.description, judged_by_model=True)
    code = _underlying(function)
    name = getattr(code, "__name__", type(code).__name__)
    return Function(kind, name, _source(code if inspect.isroutine(code) else type(code)), _expects(function))


def is_users(function: Any) -> bool:
    """`@CrewBase` adds kickoff hooks of its own, and so does loading. They are not worth showing."""
    module = getattr(_underlying(function), "__module__", None) or ""
    return module.partition(".")[0] != "crewai" and not module.startswith("crewviz.loading.")


def _underlying(function: Any) -> Any:
    """Look through partials, bound methods and the wrappers of `@CrewBase`'s decorators."""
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
    try:
        return textwrap.dedent(inspect.getsource(code))
    except Exception:  # inspect raises nearly anything for code that was typed at a prompt or has since been edited
        return None


def _expects(function: Any) -> str | None:
    try:
        first = next(iter(inspect.signature(function).parameters.values()), None)
    except (TypeError, ValueError):
        return None
    if first is None or first.annotation is first.empty:
        return None
    return first.annotation.__name__ if type(first.annotation) is type else str(first.annotation)
