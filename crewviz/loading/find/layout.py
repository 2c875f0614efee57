"""Finds a project's root, its import folders and its `.env` files."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from crewviz.loading.find.dependencies import local_packages
from crewviz.model.errors import LoadError

_ROOT_MARKS = ("pyproject.toml", "requirements.txt", ".env", "main.py", "crew.jsonc")
_RELATIVE_IMPORT = re.compile(rb"^[ \t]*from +(\.+)[\w. ]*import\b", re.MULTILINE)


def _is_package(folder: Path) -> bool:
    return (folder / "__init__.py").is_file()


def _root_above(folder: Path) -> Path:
    """Return the root of the project that a folder belongs to: above `src`, a package or `config`."""
    for candidate in (folder, *folder.parents[:5]):
        if (candidate / "pyproject.toml").is_file():
            below = folder.relative_to(candidate).parts[:1]
            if not below or below[0] in ("src", "config") or _is_package(candidate / below[0]):
                return candidate
            break
    top = folder.parent if folder.name == "config" else folder
    while _is_package(top) and _is_package(top.parent):
        top = top.parent
    if top.parent.name == "src" and (_is_package(top) or not (top / ".env").is_file()):
        return top.parent.parent
    if top.name == "src":
        return top.parent
    return top.parent if _is_package(top) and any((top.parent / mark).is_file() for mark in _ROOT_MARKS) else top


def find_root(file: Path, opened: Path) -> Path:
    """Return the folder that `file` expects to be run from. `opened` is the folder or file that the user named."""
    root = _root_above(file.parent)
    if root.is_relative_to(package := _outermost_package(file)):  # Its relative imports climb above that.
        root = package
    if not opened.is_dir() or not root.is_relative_to(opened):
        return root
    while root != opened and not any((root / mark).is_file() for mark in _ROOT_MARKS):
        root = root.parent
    return root


def _outermost_package(file: Path) -> Path:
    """Return the highest folder that relative imports near the file treat as a package, or else the file itself."""
    if file.suffix != ".py" or _relative_import_top(file) == file:
        return file
    return min(map(_relative_import_top, file.parent.rglob("*.py")), key=lambda each: len(each.parts), default=file)


def _relative_import_top(file: Path) -> Path:
    """Return the highest folder that the file's relative imports reach, or the file itself if it has none."""
    with suppress(OSError, ValueError, IndexError):
        return file.parents[max(map(len, _RELATIVE_IMPORT.findall(file.read_bytes()))) - 1]
    return file


@dataclass(frozen=True)
class Layout:
    """A project's root and import folders. `home` is the folder of the file that is run.

    `first` goes before the caller's import path. `last` goes after it, and has packages and local dependencies.
    """

    root: Path
    home: Path
    first: tuple[Path, ...]
    last: tuple[Path, ...]

    @classmethod
    def around(cls, root: Path, *files: Path) -> Layout:
        """Work out the layout for running the first of `files`, which may import the others."""
        folders: list[Path] = []
        for file in files:
            folders += [file.parent, *(up for up in file.parent.parents if up.is_relative_to(root))]
        root_is_package = _is_package(root) or any(root.is_relative_to(_outermost_package(file)) for file in files)
        folders += [root / "src", root]
        folders = [folder for folder in dict.fromkeys(folders) if folder.is_dir()]
        last = [folder for folder in folders if folder != root and _is_package(folder)]
        if root_is_package:
            last.append(root.parent)
        last += filter(Path.is_dir, local_packages(root))
        return cls(root, files[0].parent, tuple(folder for folder in folders if folder not in last), tuple(last))

    @property
    def import_folders(self) -> tuple[Path, ...]:
        return self.first + self.last

    def existing_root(self) -> Path:
        """Return the project's root, or raise `LoadError` if it has been moved or deleted."""
        if not self.root.is_dir():
            raise LoadError(f"{self.root} is no longer there. Load the crew again from where it is now.")
        return self.root

    def dotenv_files(self) -> list[Path]:
        """Return the `.env` files from the root down to `home`. The nearest comes last, and wins."""
        folders = [up for up in (self.home, *self.home.parents) if up.is_relative_to(self.root)] or [self.root]
        return [folder / ".env" for folder in reversed(folders) if (folder / ".env").is_file()]

    def module_name(self, file: Path) -> str | None:
        """Return the dotted name that the project's other files would import this one by, if it has one."""
        top = file.parent
        while _is_package(top):
            top = top.parent
        if file.is_relative_to(self.root / "src"):
            top = self.root / "src"
        while top.is_relative_to(self.root) and top != top.parent and not self._can_import_from(top, file):
            top = top.parent
        parts = file.relative_to(top).with_suffix("").parts
        parts = parts[:-1] if parts[-1] == "__init__" else parts
        return ".".join(parts) if file.suffix == ".py" and all("." not in part for part in parts) else None

    def _can_import_from(self, top: Path, file: Path) -> bool:
        """Return whether a module name that starts in `top` leads to this file, and allows its relative imports."""
        if top.is_relative_to(_outermost_package(file)):
            return False
        package = top / file.relative_to(top).parts[0]
        if package == file or _is_package(package):
            return True
        # A folder with no `__init__.py` loses to any module of its name on the import path.
        return not any((folder / f"{package.name}.py").is_file() for folder in self.import_folders)
