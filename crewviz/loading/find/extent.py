"""Finds the folders and files that a project's scratch copy needs, without running the project."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from crewviz.loading.find.flows import declaration_at
from crewviz.loading.find.layout import find_root
from crewviz.loading.find.survey import Survey
from crewviz.model.errors import LoadError


class Extent(NamedTuple):
    """The folders and source files that a project takes up on disk."""

    folders: list[Path]
    """The project's root, then the folders from there up to the one that was named."""
    sources: list[Path]
    """The files in which its crews were found."""

    @property
    def top(self) -> Path:
        """The outermost folder, which is the one that the sandbox copies."""
        return self.folders[-1]


def extent_of(path: Path, name: str | None) -> Extent:
    """Find the project's folders and source files for a path and a crew's name, without running any code."""
    base = path if path.is_dir() else path.parent
    root, sources = find_root(declaration_at(path) or (base / "main.py"), path), [path]
    with suppress(LoadError):  # The project's own Python has the last word on its syntax, and on any other error.
        survey = Survey(path)
        sources += [each.file for each in survey.python_files] + [each.file for each in survey.definitions]
        root = survey.plan(name).root
    return Extent([root, *(folder for folder in root.parents if folder.is_relative_to(base))], sources)
