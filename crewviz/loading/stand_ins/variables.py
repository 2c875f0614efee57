"""Stands in for environment variables and keys that the project cannot do without."""

from __future__ import annotations

import os
import re
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any

from pydantic import ValidationError

from crewviz.analysis.secret_rules import is_secret_name
from crewviz.engine.patching.wrappers import caller
from crewviz.loading.attempt import Attempt
from crewviz.loading.stand_ins.placeholders import Blank, Placeholder, blank

# pydantic shortens a long value with dots, which may cut into a name.
_KEY_NAME = re.compile(r"(?<!\.\.\.)\b[A-Z][A-Z_]+_API_KEY\b")


def watch_variables(attempt: Attempt) -> None:
    """Supply the variables whose absence raises, and list the ones that are merely looked for."""
    for name in sorted(attempt.supplied_variables):
        _supply(attempt, name)
    attempt.intercept((type(os.environ), "__getitem__"), _get)
    attempt.intercept((type(os.environ), "__setitem__"), _set)


def _supply(attempt: Attempt, name: str) -> Blank:
    attempt.stand_in(f"variable {name}", f"The environment variable {name} is not set, so it has a stand-in.")
    os.environ[name] = "".join(_stand_in(name))
    return _stand_in(name)


def _asker(attempt: Attempt) -> FrameType | None:
    """The frame that asks for a variable, if it is the project's."""
    frame = caller()
    while frame and frame.f_code.co_name in ("get", "getenv", "__contains__") and not attempt.project.acts_in(frame):
        frame = frame.f_back
    return frame if frame and attempt.project.owns(frame.f_code.co_filename) else None


def _get(attempt: Attempt, real: Callable[..., Any], mapping: Any, name: str) -> Any:
    if mapping is not os.environ:
        return real(mapping, name)
    try:
        value = real(mapping, name)
    except KeyError:
        if (frame := _asker(attempt)) is None or (direct := caller()) is None:
            raise
        source = attempt.project.sources.get(frame.f_code.co_filename)
        if direct is frame and not (source and source.copes_with(KeyError, frame.f_lineno)):
            return _supply(attempt, name)
        if direct.f_locals.get("default") in (None, "") and name not in attempt.unset_variables:
            attempt.unset_variables.append(name)
        raise
    if value == "" and name not in attempt.unset_variables and _asker(attempt):
        attempt.unset_variables.append(name)  # `KEY=` left blank in a copied `.env.example`.
    return _stand_in(name) if value == _stand_in(name) else value


def _set(attempt: Attempt, real: Callable[..., None], mapping: Any, name: str, value: Any) -> None:
    # None comes from the common `os.environ["KEY"] = os.getenv("KEY")`.
    if not (value is None or isinstance(value, Placeholder | Blank)):
        real(mapping, name, value)
    elif not os.environ.get(name):
        _supply(attempt, name)


def _stand_in(name: str) -> Blank:
    return blank(f"{name} stand-in")


def worth_supplying(attempt: Attempt, error: BaseException) -> frozenset[str]:
    """After a failed attempt: the unset variables that might be the cause, keys first."""
    names = list(attempt.unset_variables)
    for cause in attempt.causes(error):
        if isinstance(cause, ValidationError) and _came_from_settings(cause):
            names += [str(each["loc"][0]).upper() for each in cause.errors() if each["type"] == "missing"]
        elif not isinstance(cause, SyntaxError) and type(cause).__module__.partition(".")[0] != "crewviz":
            # Clients that want their key at construction name it, as `OpenAI()` does.
            names += [name for name in _KEY_NAME.findall(str(cause)) if name not in os.environ]
    new = frozenset(names) - attempt.supplied_variables
    return frozenset(filter(is_secret_name, new)) or new


def _came_from_settings(error: ValidationError) -> bool:
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__))
    return bool(re.search("Settings|Config", error.title)) or any(
        name.startswith("pydantic_settings") for name in modules
    )


def note_unset_keys(attempt: Attempt, wanted: list[str]) -> None:
    """List the keys that nothing needed while loading, and that a real run may."""
    for name in (*filter(is_secret_name, attempt.unset_variables), *wanted):
        if not os.environ.get(name):
            attempt.note(f"{name} is not set. A rehearsal does not need it; a real run may.")
