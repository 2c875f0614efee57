"""Helpers that call and inspect a learner's function."""

from __future__ import annotations

import dis
import inspect
from typing import Any

from crewviz.course.mistakes import describe_failure
from crewviz.model.errors import InputError


def call_answer(function: object, *arguments: object, about: str = "") -> Any:
    """Call a learner's function and return its result. Turn any failure into an `InputError` that explains it.

    `about` opens that error's sentence, and ends with a comma.
    """
    if not callable(function):
        raise InputError(f"Pass the function itself, without calling it. This is a {type(function).__name__}.")
    try:
        result = function(*arguments)
    except Exception as error:
        about = about or "".join(f"Given “{first}”," for first in arguments[:1])
        raise InputError(f"{about + ' your' if about else 'Your'} function {describe_failure(error)}") from error
    if inspect.iscoroutine(result):
        result.close()
        raise InputError("Write a plain `def`, with no `async`: this function is called, and not awaited.")
    return result


def assigns_attribute(function: object, name: str) -> bool:
    """Return whether a function's own code assigns to an attribute of this name."""
    instructions = dis.get_instructions(function) if inspect.isfunction(function) else ()
    return any(each.opname == "STORE_ATTR" and each.argval == name for each in instructions)
