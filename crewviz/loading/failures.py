"""The loader's own errors, and the words for those that a project raises."""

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
    """The error, then whatever led to it."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def syntax_message(error: SyntaxError, place: str) -> str:
    line = f" in `{error.text.strip()[:120]}`" if error.text and error.text.strip() else ""
    return f"{place}: syntax error{line}: {error.msg}. Fix that line and load again."


def yaml_message(error: yaml.YAMLError, file: str, text: str = "") -> str:
    mark = getattr(error, "problem_mark", None)
    place = f"{file}:{mark.line + 1}" if mark else file
    problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
    # Text pasted from a web page has these, and they look like the spaces that YAML needs.
    if pasted := re.search(r"^ *(?:-|[\w-]+:)?\xa0", text, re.MULTILINE):
        line = text.count("\n", 0, pasted.start()) + 1
        return f"{place}: this is not valid YAML ({problem}). Replace the no-break space on line {line} with a space."
    return (
        f"{place}: this is not valid YAML ({problem}). Indent with spaces, and put text that has a colon or "
        "starts with a brace in quotes, or under `>`."
    )


def describe(error: BaseException) -> str:
    if isinstance(error, Refused):
        return f"A change to {error.filename} was refused: {error.strerror}" if error.filename else str(error)
    if isinstance(error, SystemExit):
        return f"the program exits before it builds a crew (with {error.code!r})"
    if isinstance(error, ValidationError):
        return f"{error.title}(...) was refused: {problems_in(error.errors())}"
    return f"{type(error).__name__}: {error}"


def problems_in(problems: Sequence[Any]) -> str:
    """A value that may take several forms is refused once for each. Only the form that it was meant as matters."""
    tags = [each for each in problems if each["type"] == "literal_error" and len(each["loc"]) == _TAG_DEPTH]
    ruled_out = {each["loc"][:2] for each in tags}
    # Beside forms that a key such as `provider` tells apart, those that pydantic spells `Kind[...]` take objects.
    meant = [each for each in problems if each["loc"][:2] not in ruled_out and not (tags and "[" in str(each["loc"]))]
    if meant:
        return "; ".join(list(dict.fromkeys(map(_problem, meant)))[:3])
    choices = [each["ctx"]["expected"] for each in tags if each["loc"][2:] == tags[0]["loc"][2:]]
    return f"`{_path(tags[0])}`: {tags[0]['input']!r} is not one of {', '.join(dict.fromkeys(choices))}"


def _path(problem: Any) -> str:
    """Without the names that pydantic gives to the forms."""
    first, *rest = problem["loc"]
    return ".".join([str(first), *(part for part in rest[1:] if isinstance(part, str) and part.isidentifier())])


def _problem(problem: Any) -> str:
    message: str = problem["msg"].removeprefix("Value error, ")
    return f"`{_path(problem)}`: {message}" if problem["loc"] else message
