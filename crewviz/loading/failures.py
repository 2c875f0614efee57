"""The error for an ambiguous path, and helpers that put Python's, YAML's and pydantic's errors into words."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

import yaml
from pydantic import ValidationError

from crewviz.loading.sandbox.state import Refused
from crewviz.model.errors import LoadError

_TAG_DEPTH = 3  # The field, the form and its key.


class SeveralCrews(LoadError):
    """The path holds several crews, and none was named. `choices` lists the names that `load_crew` accepts."""

    def __init__(self, message: str, choices: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.choices = choices


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield the error, then each exception in its chain of causes."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def syntax_message(error: SyntaxError, place: str) -> str:
    """Return the message for a Python syntax error at `place`, quoting the line."""
    line = f" in `{error.text.strip()[:120]}`" if error.text and error.text.strip() else ""
    return f"{place}: syntax error{line}: {error.msg}. Fix that line and load again."


def yaml_message(error: yaml.YAMLError, file: str, text: str = "") -> str:
    """Return the message for invalid YAML in `file`, with its line and a likely fix."""
    mark = getattr(error, "problem_mark", None)
    place = f"{file}:{mark.line + 1}" if mark else file
    problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
    # Text pasted from a web page has these, and they look like the spaces that YAML needs.
    if pasted := re.search(r"^ *(?:-|[\w-]+:)?\xa0", text, re.MULTILINE):
        line = text.count("\n", 0, pasted.start()) + 1
        return f"{place}: this is not valid YAML ({problem}). Replace the no-break space on line {line} with a space."
    # YAML takes such a line for text, and may complain only at the next one.
    for suspect in filter(None, (getattr(error, "context_mark", None), mark)):
        for number in range(suspect.line, max(suspect.line - 2, -1), -1):
            if joined := re.match(r"\s*(\w+):([^\s/].*)", "".join(text.split("\n")[number : number + 1])):
                fix = f"Write `{joined[1]}: {joined[2].strip()[:80]}`."
                return f"{file}:{number + 1}: YAML needs a space after a key's colon. {fix}"
    return (
        f"{place}: this is not valid YAML ({problem}). Indent with spaces, and put text that has a colon or "
        "starts with a brace in quotes, or under `>`."
    )


def describe_error(error: BaseException) -> str:
    """Return a short description of an error that the project's code raised."""
    if isinstance(error, Refused):
        return f"A change to {error.filename} was refused: {error.strerror}" if error.filename else str(error)
    if isinstance(error, SystemExit):
        return f"the program exits before it builds a crew (with {error.code!r})"
    if isinstance(error, ValidationError):
        return f"{error.title}(...) was refused: {describe_validation_errors(error.errors())}"
    return f"{type(error).__name__}: {error}"


def describe_validation_errors(problems: Sequence[Any]) -> str:
    """Summarise pydantic's validation errors in one line.

    A value that may take several forms is refused once for each. Only the form that it was meant as is reported.
    """
    tags = [each for each in problems if each["type"] == "literal_error" and len(each["loc"]) == _TAG_DEPTH]
    ruled_out = {each["loc"][:2] for each in tags}
    # Beside forms that a key such as `provider` tells apart, those that pydantic spells `Kind[...]` take objects.
    meant = [each for each in problems if each["loc"][:2] not in ruled_out and not (tags and "[" in str(each["loc"]))]
    if meant:
        return "; ".join(list(dict.fromkeys(map(_describe_problem, meant)))[:3])
    choices = [each["ctx"]["expected"] for each in tags if each["loc"][2:] == tags[0]["loc"][2:]]
    return f"`{_field_path(tags[0])}`: {tags[0]['input']!r} is not one of {', '.join(dict.fromkeys(choices))}"


def _field_path(problem: Any) -> str:
    """Return the dotted path of a pydantic error's field, without the names of union members."""
    first, *rest = problem["loc"]
    return ".".join([str(first), *(part for part in rest[1:] if isinstance(part, str) and part.isidentifier())])


def _describe_problem(problem: Any) -> str:
    """Format one of pydantic's validation errors as its field and message."""
    message: str = problem["msg"].removeprefix("Value error, ")
    return f"`{_field_path(problem)}`: {message}" if problem["loc"] else message
