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
from crewviz.loading.stand_ins.values import StandIn, StandInText, stand_in_text

# pydantic shortens a long value with dots, which may cut into a name.
_KEY_NAME = re.compile(r"(?<!\.\.\.)\b[A-Z][A-Z_]+_API_KEY\b")


def watch_variables(attempt: Attempt) -> None:
    """Patch `os.environ` to supply variables whose absence would raise, and to list those merely looked for."""
    for name in sorted(attempt.supplied_variables):
        _supply(attempt, name)
    attempt.intercept((type(os.environ), "__getitem__"), _get_variable)
    attempt.intercept((type(os.environ), "__setitem__"), _set_variable)


def _supply(attempt: Attempt, name: str) -> StandInText:
    """Set an environment variable to a stand-in, add a note, and return the stand-in."""
    attempt.stand_in(f"variable {name}", f"The environment variable {name} is not set, so it has a stand-in.")
    os.environ[name] = "".join(_stand_in_value(name))
    return _stand_in_value(name)


def _asking_frame(attempt: Attempt) -> FrameType | None:
    """Return the frame that is reading an environment variable, if that frame is the project's."""
    frame = caller()
    while (
        frame and frame.f_code.co_name in ("get", "getenv", "__contains__") and not attempt.project.is_user_frame(frame)
    ):
        frame = frame.f_back
    return frame if frame and attempt.project.owns(frame.f_code.co_filename) else None


def _get_variable(attempt: Attempt, real: Callable[..., Any], mapping: Any, name: str) -> Any:
    """Replace `os.environ[name]`: supply a stand-in if the project demands an unset variable, or else list it."""
    if mapping is not os.environ:
        return real(mapping, name)
    try:
        value = real(mapping, name)
    except KeyError:
        if (frame := _asking_frame(attempt)) is None or (direct := caller()) is None:
            raise
        source = attempt.project.sources.get(frame.f_code.co_filename)
        if direct is frame and not (source and source.handles(KeyError, frame.f_lineno)):
            return _supply(attempt, name)
        if direct.f_locals.get("default") in (None, "") and name not in attempt.unset_variables:
            attempt.unset_variables.append(name)
        raise
    if value == "" and name not in attempt.unset_variables and _asking_frame(attempt):
        attempt.unset_variables.append(name)  # `KEY=` left blank in a copied `.env.example`.
    return _stand_in_value(name) if value == _stand_in_value(name) else value


def _set_variable(attempt: Attempt, real: Callable[..., None], mapping: Any, name: str, value: Any) -> None:
    """Replace `os.environ[name] = value`. For None or a stand-in, keep the variable's value or supply one."""
    # None comes from the common `os.environ["KEY"] = os.getenv("KEY")`.
    if not (value is None or isinstance(value, StandIn | StandInText)):
        real(mapping, name, value)
    elif not os.environ.get(name):
        _supply(attempt, name)


def _stand_in_value(name: str) -> StandInText:
    return stand_in_text(f"{name} stand-in")


def variables_to_supply(attempt: Attempt, error: BaseException) -> frozenset[str]:
    """Return the unset variables that may have caused a failed attempt. If some are secrets, return only those."""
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
    """Return whether a validation error is from a settings class, which reads environment variables."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__))
    return bool(re.search("Settings|Config", error.title)) or any(
        name.startswith("pydantic_settings") for name in modules
    )


def note_unset_keys(attempt: Attempt, wanted: list[str]) -> None:
    """Add a note for each unset secret that the project looked for or that is `wanted`: a real run may need it."""
    for name in (*filter(is_secret_name, attempt.unset_variables), *wanted):
        if not os.environ.get(name):
            attempt.note(f"{name} is not set. A rehearsal does not need it; a real run may.")
