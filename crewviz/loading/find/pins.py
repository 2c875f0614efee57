"""Reads which version of CrewAI a project asks for, and words the warning when another is shown."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from crewviz.analysis import versions
from crewviz.analysis.context_rule import UNSET_MEANS, can_isolate, rule_of
from crewviz.loading.text_files import read_text
from crewviz.model.errors import LoadError

_VERSION = r"\d+(?:\.[\d*]+)*"
_CLAUSE = rf"(?:[<>=!~]=|[<>]) *{_VERSION}"
_LOCKED = rf'(?m)^name = "crewai"\nversion = "({_VERSION})'
_REQUIRED = rf"""(?im)^(?:[^#\n]*["'])? *crewai *(?:\[[\w, -]*\])? *\(?((?:{_CLAUSE} *,? *)+)"""
_POETRYS = rf"""(?im)^crewai *= *(?:{{.*?version *= *)?["']([\^~]?{_VERSION}|(?:{_CLAUSE} *,? *)+)["']"""
_IN_A_VENV = "python -m venv .venv && .venv/bin/pip install"
# In the order in which they count.
_PLACES = (
    ("uv.lock", _LOCKED, "uv sync"),
    ("poetry.lock", _LOCKED, "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install"),
    ("pyproject.toml", _POETRYS, f"{_IN_A_VENV} ."),
    ("pyproject.toml", _REQUIRED, "uv sync"),
    ("requirements.txt", _REQUIRED, f"{_IN_A_VENV} -r requirements.txt"),
)


class _Pin(NamedTuple):
    """A project's requirement on CrewAI's version, with its file and the command that installs it."""

    allowed: SpecifierSet
    version: str
    """One that it allows, as the project wrote it."""
    file: str
    command: str


def version_caveat(folders: list[Path], shown: str, has_environment: bool) -> str | None:
    """Return a warning if the project in these folders asks for a CrewAI other than the version `shown`."""
    pin = next(filter(None, (_pin_in(folder / file, *rest) for folder in folders for file, *rest in _PLACES)), None)
    if pin is None or pin.allowed.contains(shown, prereleases=True):
        return None
    if pin.version not in versions.SUPPORTED:
        cure = f"crewviz cannot show a CrewAI before {versions.SUPPORTED.since}."
    elif has_environment:
        cure = "To see the project's own, pass its path, with a working environment there."
    else:
        cure = f"To see the project's own, run `{pin.command}` in its folder, and look again."
    asked = pin.version if str(pin.allowed) == f"=={pin.version}" else str(pin.allowed)
    return (
        f"This is CrewAI {shown}, but {pin.file} asks for {asked}. {_describe_differences(pin.version, shown)} {cure}"
    )


def _pin_in(file: Path, pattern: str, command: str) -> _Pin | None:
    """Return the requirement on CrewAI that `pattern` finds in the file, if any."""
    try:
        found = re.search(pattern, read_text(file))
        written = found[1].strip(" ,") if found else ""
        return (
            _Pin(SpecifierSet(_as_specifier(written)), _version_named_in(written), file.name, command)
            if written
            else None
        )
    except (LoadError, InvalidSpecifier):
        return None


def _as_specifier(written: str) -> str:
    """Convert a bare version, or a Poetry range with `^` or `~`, to a PEP 440 specifier."""
    if written[0] not in "^~" or written.startswith("~="):
        return f"=={written}" if written[0].isdigit() else written
    # Poetry's ranges: the first two numbers stay, or with `^` only the first, unless that is 0.
    numbers = written[1:].split(".")
    kept = numbers[: 1 if written[0] == "^" and numbers[0] != "0" else 2]
    return f">={written[1:]},=={'.'.join(kept)}.*"


def _version_named_in(written: str) -> str:
    """Return one version that a requirement names, preferring its lower bound."""
    lower_bounds = re.findall(rf"(?<![<!\d.])(?<![<!]=)({_VERSION})", written.replace(" ", ""))
    return str((lower_bounds or re.findall(_VERSION, written))[0]).removesuffix(".*")


def _describe_differences(wanted: str, shown: str) -> str:
    """Return a sentence on how prompts differ in the `wanted` version of CrewAI from the one `shown`."""
    theirs, ours = rule_of(wanted), rule_of(shown)
    differences = []
    if (wanted in versions.TOOLS_AS_TEXT) != (shown in versions.TOOLS_AS_TEXT):
        size = "longer" if wanted in versions.TOOLS_AS_TEXT else "shorter"
        differences.append(f"an agent's own prompt is {size}, by up to five times")
    if UNSET_MEANS[theirs] != UNSET_MEANS[ours]:
        differences.append(f"a task with no `context` gets {UNSET_MEANS[theirs]}")
    if can_isolate(theirs) != can_isolate(ours):
        differences.append(f"`context=[]` {'isolates' if can_isolate(theirs) else 'does not isolate'} a task")
    return f"There, {'; '.join(differences)}." if differences else "Its prompts may be worded differently."
