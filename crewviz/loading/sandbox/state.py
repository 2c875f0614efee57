"""`Sandbox`: the threads that are in one, and what their code has changed or been refused."""

from __future__ import annotations

import gc
import os
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from crewviz.analysis.wording import listing
from crewviz.engine.patching.patch_registry import patch_registry
from crewviz.engine.patching.threads import FOLLOW_THREADS, InheritedVar
from crewviz.engine.stacks import in_library
from crewviz.loading.sandbox.scratch import Scratch, is_outside_sandbox, outside_sandbox

_CACHES = {".cache", "Caches", "__pycache__"}


class Refused(PermissionError):
    """The error for a write, connection or subprocess that the sandbox does not allow.

    It is an OSError, so that code which copes offline carries on.
    """


class Sandbox:
    """A project's scratch copy and confinement, with a record of what its code changed or was refused."""

    def __init__(self, root: Path, scratch: Scratch | None, *, is_confined: bool = False) -> None:
        """Create a sandbox for the folder `root`. With no `scratch`, code runs there and its changes are refused."""
        self.root, self.scratch, self.is_confined = root, scratch, is_confined
        self.temp = Path(tempfile.gettempdir()).resolve()
        self.has_ended = self.may_connect = self.runs_steps = False
        self.effects: dict[str, None] = {}
        """All that the code has changed or been refused, each as the end of a sentence about it."""
        self.changed: list[Path] = []
        self.written: dict[Path, None] = {}
        """The paths that the project's Python has written since the last notes. `refused` has those it could not."""
        self.refused: dict[Path, None] = {}
        self.housekeeping: set[Path] = set()
        """What CrewAI, a cache or a library's import has written for itself."""

    def with_real_paths(self, text: str) -> str:
        """Return the text with each path in the scratch copy replaced by the real path."""
        return self.scratch.with_real_paths(text) if self.scratch else text

    @contextmanager
    def entered(self, *, is_whole_process: bool = False) -> Iterator[None]:
        """Put the calling thread and the threads that it starts in this sandbox, or else the whole process for good."""
        _whole_process[:] = [self] if is_whole_process else _whole_process
        self.has_ended = False
        try:
            with patch_registry.holding(FOLLOW_THREADS), _sandbox.set_for_block(self):
                yield
        finally:
            self.has_ended = True

    @contextmanager
    def in_the_copy(self, *, with_homes: bool = True) -> Iterator[None]:
        """Point the working folder, home, temporary folder and import path at the scratch copy for the block."""
        assert self.scratch is not None
        folder, variables, path, temp = Path.cwd(), dict(os.environ), list(sys.path), tempfile.tempdir
        moved = self.scratch.variables(with_homes=with_homes)
        try:
            os.environ.update(moved)
            tempfile.tempdir = moved.get("TMPDIR", temp)
            sys.path[:] = [each if in_library(f"{each}{os.sep}") else self.scratch.redirect(str(each)) for each in path]
            os.chdir(self.scratch.copy_of(self.root))
            yield
        finally:
            os.chdir(folder)
            sys.path[:], tempfile.tempdir = path, temp
            for name in moved:
                os.environ.pop(name, None)
            os.environ.update({name: variables[name] for name in moved if name in variables})

    def reset_copy(self) -> None:
        """Refill the scratch copy if it was changed, to undo an attempt that failed."""
        if self.scratch is not None and self.changed:
            folder = Path.cwd()
            gc.collect()  # Its open databases must be closed before their files are made anew.
            with outside_sandbox():
                self.scratch.refill()
            os.chdir(folder)

    def take_notes(self, doer: str) -> list[str]:
        """Return notes on the files that were changed or refused since the last call. `doer` is their subject."""
        paths = self._take_changes()
        self.changed += [*paths, *self.refused]
        changed, refused = self._list_paths(paths), self._list_paths(list(self.refused))
        self.refused, notes = {}, []
        if changed and self.is_confined:
            notes.append(f"{doer} held back the project's changes to {changed}, so your files are as they were.")
        elif changed:
            notes.append(
                f"{doer} made the project's changes to {changed} in a scratch copy. The operating system did not "
                "confine it, so compiled code could still have reached your files."
            )
        if refused:
            notes.append(f"{doer} refused the project's changes to {refused}, which is outside the scratch copy.")
        for verb, names in (("changed", changed), ("was refused a change to", refused)):
            if names:
                self.effects[f"{verb} {names}"] = None
        return notes

    def _take_changes(self) -> list[Path]:
        """Return the real paths whose copies the project changed since the last call, leaving out housekeeping."""
        if self.scratch is None:
            return []
        written, self.written = self.written, {}
        seen = [path for path in self.scratch.take_changes() if not self._is_housekeeping(path)]
        # A file that is open for writing may get its text only later.
        opened = [path for path in written if self.is_in_project(path) or self.scratch.copy_of(path).exists()]
        return list(dict.fromkeys([*opened, *seen]))

    def is_in_project(self, path: Path) -> bool:
        """Return whether the path is under the project's root, and not in a hidden entry at its top."""
        return path.is_relative_to(self.root) and not path.relative_to(self.root).as_posix().startswith(".")

    def _is_housekeeping(self, path: Path) -> bool:
        """Return whether a changed path is a cache or a library's own file, which the notes leave out."""
        is_librarys = not self.housekeeping.isdisjoint((path, *path.parents)) and not self.is_in_project(path)
        return is_librarys or is_cache(path, self.root) or path.parent == Path(path.anchor)

    def _list_paths(self, paths: list[Path]) -> str:
        """Format the paths as a list for a note, leaving out those inside a folder that is listed."""
        known = set(paths)
        outermost = (path for path in paths if known.isdisjoint(path.parents))
        names = (path.relative_to(self.root) if path.is_relative_to(self.root) else path for path in outermost)
        return self.with_real_paths(listing(map(str, names)))


def is_cache(path: Path, root: Path) -> bool:
    """Return whether the path is in a cache folder, such as `.cache` or `__pycache__`."""
    return not _CACHES.isdisjoint((path.relative_to(root) if path.is_relative_to(root) else path).parts)


def _applies_to_this_thread(sandbox: Sandbox) -> bool:
    """Return whether the sandbox is still open, or the calling thread is still running the project's code.

    A thread or a pool job that outlives its sandbox still may not change files for the project.
    """
    roots = (f"{sandbox.root}{os.sep}", *(sandbox.scratch.prefixes if sandbox.scratch else ()))
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(None))
    return not sandbox.has_ended or any(name.startswith(roots) and not in_library(name) for name in files)


_sandbox = InheritedVar[Sandbox]("crewviz_sandbox", _applies_to_this_thread)
_whole_process: list[Sandbox] = []


def current_sandbox() -> Sandbox | None:
    """Return the sandbox that the calling thread is in, if any."""
    if is_outside_sandbox():
        return None
    return _whole_process[0] if _whole_process else _sandbox.get()


def whole_process_is_sandboxed() -> bool:
    """Return whether every thread of this process is in a sandbox, as in a worker or a fork."""
    return bool(_whole_process)
