"""Calls a learner's function, and looks at what it is made of."""

from __future__ import annotations

import dis
import inspect
from typing import Any

from crewviz.course.mistakes import raised
from crewviz.model.errors import InputError

_ONLY_RETURNS = {"RESUME", "NOP", "LOAD_CONST", "RETURN_VALUE", "RETURN_CONST"}


def call(function: object, *arguments: object, about: str = "") -> Any:
    """`about` opens the sentence that reports an error, and ends with a comma."""
    if not callable(function):
        raise InputError(f"Pass the function itself, without calling it. This is a {type(function).__name__}.")
    try:
        result = function(*arguments)
    except Exception as error:
        about = about or "".join(f"Given “{first}”," for first in arguments[:1])
        raise InputError(f"{about + ' your' if about else 'Your'} function {raised(error)}") from error
    if inspect.iscoroutine(result):
        result.close()
        raise InputError("Write a plain `def`, with no `async`: this function is called, and not awaited.")
    return result


def is_blank(function: object) -> bool:
    """Whether its whole body is `pass`, or the return of a constant."""
    return inspect.isfunction(function) and all(each.opname in _ONLY_RETURNS for each in dis.get_instructions(function))
