"""Turns whatever went wrong in a project into one message: file, line, cause and cure."""

from __future__ import annotations

import traceback
from itertools import takewhile

import yaml

from crewviz.analysis.wording import listed
from crewviz.loading.attempt import Attempt
from crewviz.loading.failures import Refused, causes, describe, syntax_message, yaml_message
from crewviz.model.errors import LoadError


def explain(error: BaseException, attempt: Attempt) -> LoadError:
    chain = list(takewhile(lambda cause: cause is not attempt.callers_error, causes(error)))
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
