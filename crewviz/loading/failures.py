"""The loader's own errors, and the words for those that a project raises."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import yaml
from pydantic import ValidationError

from crewviz.model.errors import LoadError


class SeveralCrews(LoadError):
    """The path holds several crews, and none was named. `choices` lists the names that `load_crew` accepts."""

    def __init__(self, message: str, choices: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.choices = choices


class Refused(PermissionError):
    """A connection or a subprocess, tried while loading. An OSError, so that code which copes offline carries on."""


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, then whatever led to it."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def syntax_message(error: SyntaxError, place: str) -> str:
    line = f" in `{error.text.strip()[:120]}`" if error.text and error.text.strip() else ""
    return f"{place}: syntax error{line}: {error.msg}. Fix that line and load again."


def yaml_message(error: yaml.YAMLError, file: str) -> str:
    mark = getattr(error, "problem_mark", None)
    place = f"{file}:{mark.line + 1}" if mark else file
    problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
    return (
        f"{place}: this is not valid YAML ({problem}). Indent with spaces, and put text that has a colon or "
        "starts with a brace in quotes, or under `>`."
    )


def describe(error: BaseException) -> str:
    if isinstance(error, Refused):
        return str(error)
    if isinstance(error, SystemExit):
        return f"the program exits before it builds a crew (with {error.code!r})"
    if isinstance(error, ValidationError):
        problems = dict.fromkeys(_problem(problem) for problem in error.errors()[:3])
        return f"{error.title}(...) was refused: {'; '.join(problems)}"
    return f"{type(error).__name__}: {error}"


def _problem(problem: Any) -> str:
    message: str = problem["msg"].removeprefix("Value error, ")
    return f"`{problem['loc'][0]}`: {message}" if problem["loc"] else message
