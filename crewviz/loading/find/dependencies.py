"""The packages that a project installs from folders on disk, not from an index."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from crewviz.loading.text_files import read_text
from crewviz.model.errors import LoadError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_LOCAL_REQUIREMENT = re.compile(r"^\s*(?:(?:-e|--editable)[ =]*)?(\.[^\s\[]*)", re.MULTILINE)


def local_packages(root: Path) -> list[Path]:
    """Return the import folders of the project's local dependencies, and of their local dependencies in turn."""
    projects = [root]
    for project in projects:
        for folder in map(Path.resolve, _local_dependencies(project)):
            if folder not in projects and folder.is_dir():
                projects.append(folder)
    return [folder for project in projects[1:] for folder in (project / "src", project)]


def pyproject_notes(root: Path) -> list[str]:
    """Return a note if pyproject.toml is broken, since a local package would otherwise only seem not installed."""
    try:
        if (root / "pyproject.toml").is_file():
            tomllib.loads(read_text(root / "pyproject.toml"))
    except (LoadError, tomllib.TOMLDecodeError) as error:
        return [f"pyproject.toml cannot be read, so its local dependencies were not looked for: {error}"]
    return []


def _local_dependencies(project: Path) -> Iterator[Path]:
    """Yield the folders that a project's pyproject.toml and requirements.txt install packages from."""
    tool = _nested_table(_read_pyproject(project), "tool")
    sources = (*_nested_table(tool, "uv", "sources").values(), *_nested_table(tool, "poetry", "dependencies").values())
    for source in sources:
        for choice in map(_nested_table, source if isinstance(source, list) else [source]):
            if isinstance(choice.get("path"), str):
                yield project / choice["path"]
            elif choice.get("workspace"):
                yield from _workspace_members(project)
    with suppress(LoadError):
        yield from (project / path for path in _LOCAL_REQUIREMENT.findall(read_text(project / "requirements.txt")))


def _workspace_members(project: Path) -> list[Path]:
    """Return the root and member folders of the uv workspace that the project is in, if any."""
    for folder in (project, *project.parents):
        if members := _nested_table(_read_pyproject(folder), "tool", "uv", "workspace").get("members"):
            patterns = [each for each in members if Path(str(each)).parts and not Path(str(each)).is_absolute()]
            return [folder, *(member for pattern in patterns for member in folder.glob(str(pattern)))]
    return []


def _read_pyproject(folder: Path) -> dict[str, Any]:
    """Parse the folder's pyproject.toml, or return {} if it is missing or broken: a crew loads without it."""
    try:
        return tomllib.loads(read_text(folder / "pyproject.toml"))
    except (LoadError, tomllib.TOMLDecodeError):
        return {}


def _nested_table(value: Any, *keys: str) -> dict[str, Any]:
    """Return the TOML table that these keys lead to, or {} if there is none."""
    for key in keys:
        value = _nested_table(value).get(key)
    return value if isinstance(value, dict) else {}
