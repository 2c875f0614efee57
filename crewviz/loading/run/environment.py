"""Switches the process into a project (folder, import path, modules, variables), and back again."""

from __future__ import annotations

import importlib
import io
import os
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType

from dotenv import dotenv_values

from crewviz.engine.stacks import in_library
from crewviz.loading.project import NEVER_SHADOWED, Project
from crewviz.loading.registrations import LogFiles, Registrations
from crewviz.loading.run.execution import run_file
from crewviz.loading.text_files import read_text

# The folder and the import path belong to the whole process.
project_lock = threading.RLock()
_inside: ContextVar[Environment | None] = ContextVar("crewviz_project", default=None)


def _module_paths(module: object) -> list[str]:
    """Return a module's file, or the folders of a namespace package."""
    names = getattr(module, "__dict__", {})
    if isinstance(names.get("__file__"), str):
        return [names["__file__"]]
    try:
        return list(names.get("__path__", ()))
    except (KeyError, TypeError):  # A namespace package whose parent is gone, or a module with a home-made path.
        return []


class Environment:
    """The process-wide state that a project's code runs in, kept from one run to the next."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.variables: dict[str, str] = {}
        self.log_files = LogFiles()
        self.scratch_folder: object = None
        """The scratch copy that the project was loaded from, if any. Holding it here keeps it from deletion."""
        self._layout = project.layout
        self._added_paths: list[str] = []
        self._callers_path: list[str] = []
        self._registrations = Registrations()

    def keep_changes(self) -> None:
        """Remember the variables, import paths and hooks that the project has set up. Call this while entered."""
        base = {**self._read_dotenv(), **self._callers_environment}
        self.variables = {name: value for name, value in os.environ.items() if base.get(name) != value}
        known = {*self._callers_path, *map(str, self._layout.import_folders)}
        self._added_paths = [str(entry) for entry in sys.path if entry not in known]
        self._registrations.adopt_new(self.project.owns)

    @property
    def is_entered(self) -> bool:
        return _inside.get() is self

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Switch the whole process into the project for the block, and restore the caller's state afterwards."""
        if self.is_entered:
            yield
            return
        with (
            project_lock,
            self._in_project_folder(),
            self._with_project_variables(),
            self._with_project_imports(),
            warnings.catch_warnings(),
        ):
            token = _inside.set(self)
            try:
                self.log_files.attach()
                with self._registrations.installed(self.project.owns):
                    yield
            finally:
                self.log_files.detach()
                _inside.reset(token)

    @contextmanager
    def _in_project_folder(self) -> Iterator[None]:
        before = Path.cwd()
        os.chdir(self._layout.existing_root())
        try:
            yield
        finally:
            os.chdir(before)

    def _read_dotenv(self) -> dict[str, str]:
        """Return the variables in the project's `.env` files."""
        values: dict[str, str] = {}
        for file in self._layout.dotenv_files():
            found = dotenv_values(stream=io.StringIO(read_text(file)))
            values.update({name: value for name, value in found.items() if value is not None and "=" not in name})
        return values

    @contextmanager
    def _with_project_variables(self) -> Iterator[None]:
        """Set the project's environment variables for the block. The caller's own win over `.env`."""
        before = self._callers_environment = dict(os.environ)
        try:
            os.environ.update({**self._read_dotenv(), **before, **self.variables})
            yield
        finally:
            for name in os.environ.keys() - before.keys():
                del os.environ[name]
            os.environ.update(before)

    @contextmanager
    def _with_project_imports(self) -> Iterator[None]:
        """Use the project's `sys.path`, `sys.argv` and modules for the block, and keep its new modules for later."""
        path, argv, no_bytecode = sys.path, sys.argv, sys.dont_write_bytecode
        self._callers_path = list(path)
        cached_folders = set(sys.path_importer_cache)
        before = sys.modules.copy()
        for name in self._shadowed_modules(before):
            del sys.modules[name]
        sys.modules.update(self.project.modules)
        first, last = ([str(folder) for folder in folders] for folders in (self._layout.first, self._layout.last))
        sys.path = [*self._added_paths, *first, *path, *last]
        sys.argv, sys.dont_write_bytecode = [str(self.project.start)], True
        importlib.invalidate_caches()
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            new = {name: module for name, module in sys.modules.copy().items() if before.get(name) is not module}
            self.project.modules.update(
                {name: module for name, module in new.items() if self._owns_module(name, module)}
            )
            for name in self.project.modules:
                sys.modules.pop(name, None)
            sys.modules.update(before)
            sys.path, sys.argv, sys.dont_write_bytecode = path, argv, no_bytecode
            for folder in set(sys.path_importer_cache) - cached_folders:
                del sys.path_importer_cache[folder]

    def _owns_module(self, name: str, module: object) -> bool:
        """Return whether all of a module's files are the project's own source."""
        places = _module_paths(module)
        return name != "__main__" and bool(places) and all(self._is_source(place) for place in places)

    def _is_source(self, filename: str) -> bool:
        """Return whether the file is inside the project, or in a folder that the project put on the import path."""
        added = [os.path.realpath(entry) + os.sep for entry in sys.path if entry not in self._callers_path]
        real = os.path.realpath(filename)
        return self.project.owns(filename) or (real.startswith(tuple(added)) and not in_library(real))

    def _shadowed_modules(self, loaded: dict[str, ModuleType]) -> list[str]:
        """Return the names of the caller's loaded modules that clash with a module of the project's."""
        tops = set()
        for folder in self._layout.import_folders:
            for entry in folder.glob("*"):
                name = entry.name.removesuffix(".py")
                if name in NEVER_SHADOWED or name not in loaded:
                    continue
                regular = entry.suffix == ".py" or (entry / "__init__.py").is_file()
                installed = any(in_library(place) for place in _module_paths(loaded[name]))
                if not installed or (regular and folder in self._layout.first):
                    tops.add(name)
        return [name for name in loaded if name.partition(".")[0] in tops]

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """Find one of the project's modules for `import`, and load it from source so that no edit is missed."""
        if name.partition(".")[0] in NEVER_SHADOWED:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin and isinstance(spec.loader, SourceFileLoader) and self._is_source(spec.origin):
            spec.loader = _ProjectModuleLoader(name, spec.origin, self.project)
            spec.cached = None
            return spec
        return None


class _ProjectModuleLoader(SourceFileLoader):
    """An import loader that runs a project's module through `run_file`, with no cached bytecode."""

    def __init__(self, name: str, path: str, project: Project) -> None:
        super().__init__(name, path)
        self._project = project

    def exec_module(self, module: ModuleType) -> None:
        # Python forgets a module that was stopped halfway, and a later import would run its kickoff for real.
        self._project.modules[self.name] = module
        try:
            run_file(self._project, Path(self.path), module)
        except Exception:
            del self._project.modules[self.name]
            raise
