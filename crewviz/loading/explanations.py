"""Turns whatever went wrong in a project into one message: file, line, cause and fix."""

from __future__ import annotations

import difflib
import re
import sys
import traceback
from contextlib import suppress

import yaml

from crewviz.analysis.wording import did_you_mean, listed, listing
from crewviz.engine.crewai_version import require_crewai
from crewviz.loading.attempt import Attempt
from crewviz.loading.failures import describe_error, syntax_message, yaml_message
from crewviz.loading.sandbox.state import Refused
from crewviz.loading.stand_ins.blame import stand_ins_behind
from crewviz.loading.text_files import read_text
from crewviz.model.errors import LoadError

_CORRECT_THE_IMPORT = "Correct the import, or install the version of the package that has it."


def explain(error: BaseException, attempt: Attempt) -> LoadError:
    """Turn an error from the project's code into a `LoadError` that gives its file, line, cause and fix."""
    chain = attempt.causes(error)
    for cause in chain:
        if isinstance(cause, LoadError):
            return cause
    project = attempt.project
    for cause in chain:
        if isinstance(cause, SyntaxError) and cause.filename and project.owns(cause.filename):
            return LoadError(syntax_message(cause, project.place(cause.filename, cause.lineno)))
        if isinstance(cause, yaml.MarkedYAMLError) and cause.problem_mark and attempt.yaml_files:
            file = attempt.yaml_files[-1]
            return LoadError(yaml_message(cause, project.place(file), read_text(file) if file.is_file() else ""))
    # `except Exception as e: raise Exception(...)` is common: the first error in the user's code says more.
    place, first = project.place(project.start), error
    for cause in chain:
        if own_place := project.place_of(cause):
            place, first = own_place, cause
    if refusal := attempt.refusal_behind(error):
        first = refusal
    elif isinstance(first, KeyError | TypeError) and (message := _missing_yaml_entry_message(first, place, attempt)):
        return LoadError(message)
    return LoadError(f"{place}: {describe_error(first).rstrip('.: ')}. {_suggest_fix(first, attempt)}")


def _missing_yaml_entry_message(error: KeyError | TypeError, place: str, attempt: Attempt) -> str | None:
    """Return a message if the error comes from looking up an entry that a YAML file lacks, and otherwise None.

    An empty file reads as None, which gives a TypeError.
    """
    if isinstance(error, TypeError) and "NoneType" not in str(error):
        return None
    wanted = f"`{error.args[0]}`" if isinstance(error, KeyError) and error.args else "an entry"
    absent = dict.fromkeys(attempt.project.place(file) for file in attempt.yaml_files if not file.is_file())
    # A @CrewBase class may do without its YAML, so long as it takes nothing from there.
    if absent and re.search("(agents|tasks)_config", traceback.extract_tb(error.__traceback__)[-1].line or ""):
        return f"{place}: {wanted} is looked up, but there is no {listing(absent)}. Add that, or correct the path."
    names: list[str] = []
    for file in reversed(dict.fromkeys(attempt.yaml_files)):
        shown = attempt.project.place(file)
        with suppress(LoadError, yaml.YAMLError):
            entries = yaml.safe_load(read_text(file))
            if not entries:
                return f"{shown}:1: the file has no entries, and {place} needs {wanted}. Add it to the file."
            names += map(str, entries if isinstance(entries, dict) else ())
    if not names or not isinstance(error, KeyError) or stand_ins_behind(error, attempt):
        return None
    files = listed(dict.fromkeys(map(attempt.project.place, attempt.yaml_files)))
    return f"{place}: {describe_error(error)}. {did_you_mean(wanted.strip('`'), names)}Check that name against {files}."


def _suggest_fix(error: BaseException, attempt: Attempt) -> str:
    """Return a sentence that tells the user how to get past the error."""
    if isinstance(error, Refused) and error.filename:
        return "Give the file's path from the project's folder, or move that change into a tool or a kickoff hook."
    if isinstance(error, Refused):
        return "Move that call into a tool or a kickoff hook, or build the crew yourself and pass the Crew object."
    if culprits := stand_ins_behind(error, attempt):
        if variables := re.findall(r"<(\w+) stand-in>", " ".join(culprits)):
            return f"Set {listing(sorted(variables))} in the environment or in .env: a stand-in will not do here."
        if failed := [sentence for name, sentence in attempt.failed_imports.items() if name in " ".join(culprits)]:
            return f"That code got a stand-in. {' '.join(failed)} {_CORRECT_THE_IMPORT}"
        return (
            f"That code got the stand-in {listing(culprits)}. Supply the real thing and load again, or build the "
            "crew yourself and pass the Crew object."
        )
    if isinstance(error, FileNotFoundError):
        return f"Add the file, or correct its path: relative paths start at {attempt.project.root}."
    if isinstance(error, ImportError):
        return _crewai_import_hint(error) or _CORRECT_THE_IMPORT
    if isinstance(error, AttributeError) and (hint := _crewai_attribute_hint(error)):
        return hint
    if attempt.failed_imports:
        return f"An earlier import may be the cause. {' '.join(attempt.failed_imports.values())} {_CORRECT_THE_IMPORT}"
    return "Fix that and load again, or build the crew yourself and pass the Crew object."


def _crewai_import_hint(error: ImportError) -> str | None:
    """Return advice on a failed import from CrewAI, which is a typo or a removed name. None for other packages."""
    if not error.name or error.name.partition(".")[0] != "crewai":
        return None
    named = re.match(r"cannot import name '(\w+)'", str(error))
    home, _, wanted = f"{error.name}.{named[1]}".rpartition(".") if named else error.name.rpartition(".")
    known = [each for each in dir(sys.modules.get(home)) if not each.startswith("_")]
    if difflib.get_close_matches(wanted, known, cutoff=0.85):
        return f"{did_you_mean(wanted, known)}{_CORRECT_THE_IMPORT}"
    return (
        f"CrewAI {require_crewai()} has no `{wanted}`: if this code once ran, it has been removed since. Open the "
        "project with the CrewAI that it was written for (`python=`, or `--python`), or bring the code up to date."
    )


def _crewai_attribute_hint(error: AttributeError) -> str | None:
    """Return advice on an attribute that a CrewAI class lacks, such as `Task.execute`. None for other classes."""
    owner = error.obj if isinstance(error.obj, type) else type(error.obj)
    if not any(kind.__module__.partition(".")[0] == "crewai" for kind in owner.__mro__):
        return None
    members = [name for name in (*dir(owner), *getattr(owner, "model_fields", ())) if not name.startswith("_")]
    return f"{did_you_mean(error.name, members)}Correct the name, or use the version of CrewAI that has it."
