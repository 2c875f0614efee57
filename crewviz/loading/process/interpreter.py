"""Chooses the Python interpreter that opens a project."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path

from crewviz.model.errors import InputError

OWN_PYTHON = Path(sys.executable)
_ENVIRONMENTS = (".venv", "venv")


def find_project_python(*folders: Path) -> Path | None:
    """Return the interpreter of the first `.venv` or `venv` in these folders, whether or not it works."""
    environments = (folder / name for folder in folders for name in _ENVIRONMENTS)
    return next((_python_in(each) for each in environments if _is_environment(each)), None)


def resolve_python(python: object) -> Path:
    """Resolve the user's `python` argument (an interpreter, an environment's folder or a command) to a path."""
    if isinstance(python, str | os.PathLike):
        # Not resolved: an environment's interpreter is a link, and is known by where the link is.
        path = Path(os.path.expanduser(python)).absolute()  # noqa: PTH111
        if found := shutil.which(_python_in(path) if path.is_dir() else path) or shutil.which(python):
            return Path(found).absolute()
    raise InputError(
        f"python={python!r:.200} is not a Python interpreter. Give one such as .venv/bin/python, or its folder."
    )


def _is_environment(folder: Path) -> bool:
    """Return whether the folder is a virtual or conda environment."""
    return (folder / "pyvenv.cfg").is_file() or (folder / "conda-meta").is_dir()


def _python_in(environment: Path) -> Path:
    """Return the path of an environment's interpreter."""
    if environment.resolve() == Path(sys.prefix).resolve():
        return OWN_PYTHON
    if os.name != "nt":
        return environment / "bin" / "python"
    return environment / ("python.exe" if (environment / "conda-meta").is_dir() else "Scripts/python.exe")
