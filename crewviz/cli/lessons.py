"""Writes the notebooks that `crewviz lab` opens. An existing file is never replaced."""

from __future__ import annotations

import itertools
import json
import os
import re
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
_IN_WHEEL = _PACKAGE / "notebooks"
_IN_CHECKOUT = _PACKAGE.parent / "notebooks"
_COPY_NAME = "crewviz-lessons"
_OWN_NOTEBOOK_PREFIX = "explore_"
_LESSON_REPORT = "newsletter_report.html"
_YOUR_CREW = "# Your crew\n\nRun the cell below with Shift+Enter. It needs no API key."

TOUR = "00_tour.ipynb"


def prepare_lessons(folder: Path | None) -> Path:
    """Return a writable folder that holds the lessons, copying in those that it lacks."""
    originals = _IN_WHEEL if _IN_WHEEL.is_dir() else _IN_CHECKOUT
    folder = (folder or _default_folder(originals)).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    for original in sorted(originals.rglob("*")):
        name = original.relative_to(originals)
        copy = folder / name
        if original.is_file() and _is_lesson_material(name) and not os.path.lexists(copy):
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(original.read_bytes())
    return folder


def _default_folder(originals: Path) -> Path:
    """Return where the lessons go without `--dir`: a checkout's own folder, or else `crewviz-lessons`."""
    here = Path.cwd()
    if originals == _IN_CHECKOUT and os.access(originals, os.W_OK):
        return originals
    if here.name == _COPY_NAME:
        return here
    return (here if os.access(here, os.W_OK) else Path.home()) / _COPY_NAME


def _is_lesson_material(name: Path) -> bool:
    """Return whether a file belongs to the lessons, and is not hidden, generated or the user's own notebook."""
    is_private = any(part.startswith((".", "__pycache__", _OWN_NOTEBOOK_PREFIX)) for part in name.parts)
    return not is_private and name.name != _LESSON_REPORT


def notebook_for(folder: Path, subject: str, code: str, heading: str = _YOUR_CREW) -> Path:
    """Return the path of a notebook that runs `code`, named after `subject`, and create the notebook if need be.

    A notebook that was made for the same code is used again, however it has been edited since.
    """
    import nbformat

    stem = _OWN_NOTEBOOK_PREFIX + (re.sub(r"\W+", "_", subject).strip("_")[:50] or "crew")
    names = (f"{stem}.ipynb" if number == 1 else f"{stem}_{number}.ipynb" for number in itertools.count(1))
    path = next(folder / name for name in names if _is_free_or_made_for(folder / name, code))
    if not path.exists():
        notebook = nbformat.v4.new_notebook(
            cells=[
                nbformat.v4.new_markdown_cell(heading),
                nbformat.v4.new_code_cell(code),
            ],
            metadata={
                "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
                "crewviz": {"made_for": code},
            },
        )
        nbformat.write(notebook, path)
    return path


def _is_free_or_made_for(path: Path, code: str) -> bool:
    """Return whether nothing is at `path`, or the notebook there was created for this code."""
    if not os.path.lexists(path):
        return True
    try:
        return bool(json.loads(path.read_bytes())["metadata"]["crewviz"]["made_for"] == code)
    except (OSError, ValueError, LookupError, TypeError):
        return False
