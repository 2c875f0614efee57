"""Turns whatever went wrong in a project into one message: file, line, cause and cure."""

from __future__ import annotations

import traceback
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import yaml
from pydantic import ValidationError

from crewviz.analysis.wording import listed
from crewviz.model.errors import LoadError

if TYPE_CHECKING:
    from crewviz.loading.attempt import Attempt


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


def explain(error: BaseException, attempt: Attempt) -> LoadError:
    chain = list(causes(error))
    for cause in chain:
        if isinstance(cause, LoadError):
            return cause
    project = attempt.project
    for cause in chain:
        if isinstance(cause, SyntaxError) and cause.filename and project.owns(cause.filename):
            return LoadError(syntax_message(cause, project.place(cause.filename, cause.lineno)))
        if isinstance(cause, yaml.MarkedYAMLError) and cause.problem_mark and attempt.yaml_files:
            return LoadError(yaml_message(cause, project.place(attempt.yaml_files[-1])))
    # `except Exception as e: raise Exception(...)` is common: the first error in the user's code says more.
    place, first = project.place(project.start), error
    for cause in chain:
        frames = [frame for frame in traceback.extract_tb(cause.__traceback__) if project.owns(frame.filename)]
        if frames:
            place, first = project.place(frames[-1].filename, frames[-1].lineno), cause
    refusal = next((cause for cause in chain if isinstance(cause, Refused)), None)
    return LoadError(f"{place}: {describe(refusal or first).rstrip('. ')}. {_cure(refusal or first, attempt)}")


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


def _cure(error: BaseException, attempt: Attempt) -> str:
    if isinstance(error, Refused):
        return "Move that call into a tool or a kickoff hook, or build the crew yourself and pass the Crew object."
    if isinstance(error, FileNotFoundError):
        return f"Add the file, or correct its path: relative paths start at {attempt.project.root}."
    if isinstance(error, ImportError):
        return "Correct the import, or install the version of the package that has it."
    if isinstance(error, KeyError) and attempt.yaml_files:
        return f"Check that name against {listed(dict.fromkeys(map(attempt.project.place, attempt.yaml_files)))}."
    cure = "Fix that and load again, or build the crew yourself and pass the Crew object."
    return f"{cure} A stand-in may be the cause: {listed(attempt.stand_ins)}." if attempt.stand_ins else cure
