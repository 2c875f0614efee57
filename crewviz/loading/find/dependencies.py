"""The packages that a project installs from folders on disk, not from an index."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from crewviz.loading.texts import read_text
from crewviz.model.errors import LoadError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_LOCAL_REQUIREMENT = re.compile(r"^\s*(?:(?:-e|--editable)[ =]*)?(\.[^\s\[]*)", re.MULTILINE)


def local_packages(root: Path) -> list[Path]:
    """The folders to import them from, with those of their own such dependencies."""
    projects = [root]
    for project in projects:
        for folder in map(Path.resolve, _declared_in(project)):
            if folder not in projects and folder.is_dir():
                projects.append(folder)
    return [folder for project in projects[1:] for folder in (project / "src", project)]


def pyproject_notes(root: Path) -> list[str]:
    """Without this, a local package would only be said to be not installed."""
    try:
        if (root / "pyproject.toml").is_file():
            tomllib.loads(read_text(root / "pyproject.toml"))
    except (LoadError, tomllib.TOMLDecodeError) as error:
        return [f"pyproject.toml cannot be read, so its local dependencies were not looked for: {error}"]
    return []


def _declared_in(project: Path) -> Iterator[Path]:
    tool = _table(_pyproject(project), "tool")
    sources = (*_table(tool, "uv", "sources").values(), *_table(tool, "poetry", "dependencies").values())
    for source in sources:
        for choice in map(_table, source if isinstance(source, list) else [source]):
            if isinstance(choice.get("path"), str):
                yield project / choice["path"]
            elif choice.get("workspace"):
                yield from _workspace_members(project)
    with suppress(LoadError):
        yield from (project / path for path in _LOCAL_REQUIREMENT.findall(read_text(project / "requirements.txt")))


def _workspace_members(project: Path) -> list[Path]:
    for folder in (project, *project.parents):
        if members := _table(_pyproject(folder), "tool", "uv", "workspace").get("members"):
            patterns = [each for each in members if Path(str(each)).parts and not Path(str(each)).is_absolute()]
            return [folder, *(member for pattern in patterns for member in folder.glob(str(pattern)))]
    return []


def _pyproject(folder: Path) -> dict[str, Any]:
    """A crew loads without this file, so one that is missing or broken only leaves its packages to stand-ins."""
    try:
        return tomllib.loads(read_text(folder / "pyproject.toml"))
    except (LoadError, tomllib.TOMLDecodeError):
        return {}


def _table(value: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        value = _table(value).get(key)
    return value if isinstance(value, dict) else {}
