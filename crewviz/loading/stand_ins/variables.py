"""Stands in for environment variables and keys that the project cannot do without."""

from __future__ import annotations

import os
import re
import sys
import traceback
from types import FrameType
from typing import Any

from pydantic import ValidationError

from crewviz.loading.attempt import Attempt, current
from crewviz.loading.failures import causes
from crewviz.loading.stand_ins.placeholders import Blank, Placeholder, blank

_SECRET = re.compile(r"KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)


def watch_variables(attempt: Attempt) -> None:
    """Supply the variables whose absence raises, and list the ones that are merely looked for."""
    environ: Any = type(os.environ)
    real_get, real_set = environ.__getitem__, environ.__setitem__

    def asker() -> FrameType | None:
        frame = sys._getframe(2)
        while frame.f_back and frame.f_code.co_name in ("get", "getenv", "__contains__") and not _owns(frame):
            frame = frame.f_back
        return frame if current() is attempt and _owns(frame) else None

    def _owns(frame: FrameType) -> bool:
        return attempt.project.owns(frame.f_code.co_filename)

    def supply(name: str) -> Blank:
        attempt.stand_in(f"variable {name}", f"The environment variable {name} is not set, so it has a stand-in.")
        real_set(os.environ, name, _stand_in(name))
        return _stand_in(name)

    def get(mapping: Any, name: str) -> Any:
        try:
            value = real_get(mapping, name)
        except KeyError:
            frame = asker() if mapping is os.environ else None
            if frame is None:
                raise
            caller = sys._getframe(1)
            source = attempt.project.sources.get(frame.f_code.co_filename)
            if caller is frame and not (source and source.copes_with(KeyError, frame.f_lineno)):
                return supply(name)
            if caller.f_locals.get("default") in (None, "") and name not in attempt.unset_variables:
                attempt.unset_variables.append(name)
            raise
        if mapping is os.environ and value == "" and name not in attempt.unset_variables and asker():
            attempt.unset_variables.append(name)  # `KEY=` left blank in a copied `.env.example`.
        return _stand_in(name) if mapping is os.environ and value == _stand_in(name) else value

    def set_(mapping: Any, name: str, value: Any) -> None:
        # None comes from the common `os.environ["KEY"] = os.getenv("KEY")`.
        if current() is not attempt or not (value is None or isinstance(value, Placeholder | Blank)):
            real_set(mapping, name, value)
        elif not os.environ.get(name):
            supply(name)

    for name in sorted(attempt.supplied_variables):
        supply(name)
    attempt.patch(environ, "__getitem__", get)
    attempt.patch(environ, "__setitem__", set_)


class _Key(Blank):
    """Passes the test that a key starts as its provider's do."""

    def startswith(self, *args: Any) -> bool:
        attempt = current()
        return bool(attempt and attempt.project.owns(sys._getframe(1).f_code.co_filename)) or super().startswith(*args)


def _stand_in(name: str) -> Blank:
    text = blank(f"{name} stand-in")
    return _Key(text) if _SECRET.search(name) else text


def worth_supplying(attempt: Attempt, error: BaseException) -> frozenset[str]:
    """After a failed attempt: the unset variables that might be the cause, keys first."""
    names = list(attempt.unset_variables)
    for cause in causes(error):
        if isinstance(cause, ValidationError) and _came_from_settings(cause):
            names += [str(each["loc"][0]).upper() for each in cause.errors() if each["type"] == "missing"]
        elif not isinstance(cause, SyntaxError) and type(cause).__module__.partition(".")[0] != "crewviz":
            # Clients that want their key at construction name it, as `OpenAI()` does.
            names += [name for name in re.findall(r"\b[A-Z][A-Z_]+_API_KEY\b", str(cause)) if name not in os.environ]
    new = frozenset(names) - attempt.supplied_variables
    return frozenset(filter(_SECRET.search, new)) or new


def _came_from_settings(error: ValidationError) -> bool:
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__))
    return bool(re.search("Settings|Config", error.title)) or any(
        name.startswith("pydantic_settings") for name in modules
    )


def note_unset_keys(attempt: Attempt, wanted: list[str]) -> None:
    """List the keys that nothing needed while loading, and that a real run may."""
    for name in (*filter(_SECRET.search, attempt.unset_variables), *wanted):
        if not os.environ.get(name):
            attempt.note(f"{name} is not set. A rehearsal does not need it; a real run may.")
