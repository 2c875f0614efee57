"""Tells a project's own code from the libraries that it uses."""

from __future__ import annotations

import linecache
import os
import sys
import traceback
from pathlib import Path
from types import FrameType, ModuleType

from crewviz.engine import compat
from crewviz.engine.stacks import in_library
from crewviz.loading.find.layout import Layout
from crewviz.loading.find.sources import Source

NEVER_SHADOWED = sys.stdlib_module_names | {"__main__", "crewai", "crewviz", "pydantic"}


class Project:
    """A project on disk, with the sources and modules of its own that have been run so far."""

    def __init__(self, layout: Layout, start: Path, *, for_real: bool = False) -> None:
        self.for_real = for_real
        """Whether the project's code runs as it would by itself, with nothing refused or stood in for."""
        self.layout = layout
        self.root = layout.root
        self.start = start
        self.sources: dict[str, Source] = {}
        self.modules: dict[str, ModuleType] = {}
        self._code = (0, "")
        """The text of its imported modules, and how many modules there were in all when that was read."""

    def owns(self, filename: str) -> bool:
        """Return whether code from this file is the user's own, and not a library's."""
        return filename in self.sources or (filename.startswith(f"{self.root}{os.sep}") and not in_library(filename))

    def is_user_frame(self, frame: FrameType | None) -> bool:
        """Return whether a frame runs the user's code, or CrewAI's import of crewai_tools on the user's behalf."""
        return frame is not None and (
            self.owns(frame.f_code.co_filename) or frame.f_code.co_name == compat.MCP_TOOLS_METHOD
        )

    def provides(self, module_name: str) -> bool:
        """Return whether the project has a Python file or package with this top-level name."""
        for folder in self.layout.import_folders:
            if (folder / f"{module_name}.py").is_file() or next((folder / module_name).glob("**/*.py"), None):
                return True
        return False

    def code(self) -> str:
        """Return all of the project's Python that has been run so far, as one text."""
        if self._code[0] != len(sys.modules):
            files = (vars(each).get("__file__") for each in list(sys.modules.values()) if type(each) is ModuleType)
            own = [file for file in files if isinstance(file, str) and self.owns(file)]
            self._code = len(sys.modules), "".join(line for file in own for line in linecache.updatecache(file))
        return "\n".join([self._code[1], *(source.text for source in self.sources.values())])

    def place(self, filename: str | Path, line: int | None = None) -> str:
        """Format a file and line as `file:line`, with the file relative to the project's root."""
        name = str(filename).removeprefix(f"{self.root}{os.sep}")
        if line is None:
            return name
        return f"{name}, line {line}" if ".ipynb, cell " in name else f"{name}:{line}"

    def place_of(self, error: BaseException) -> str | None:
        """Return the last `file:line` of the project's own in the error's traceback, if there is one."""
        frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
        return next((self.place(filename, line) for filename, line in reversed(frames) if self.owns(filename)), None)


class LiveProject(Project):
    """The project of a Flow or function that the caller imported itself. It owns all code outside libraries."""

    def __init__(self, root: Path, home: Path | None) -> None:
        """Create the project. `home` is the file of the class or function, which may be in an installed package."""
        super().__init__(Layout(root, root, (), ()), home or root)
        self._package = f"{home.parent}{os.sep}" if home and (home.parent / "__init__.py").is_file() else None

    def owns(self, filename: str) -> bool:
        return not in_library(filename) or (self._package is not None and filename.startswith(self._package))
