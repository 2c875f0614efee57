"""Watches Python's own changes to files: those inside the scratch copy go ahead, and the rest are refused."""

from __future__ import annotations

import errno
import functools
import os
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from crewviz.engine.stacks import in_library
from crewviz.loading.sandbox.scratch import outside_sandbox
from crewviz.loading.sandbox.state import (
    Refused,
    Sandbox,
    current_sandbox,
    is_cache,
    whole_process_is_sandboxed,
)

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_Places = list[tuple[int, int | None]]
"""The positions in an audit event of each path, and of the descriptor of the folder that it starts from."""
_OF_CONTENTS: dict[str, _Places] = {
    **dict.fromkeys(("open", "sqlite3.connect", "shutil.rmtree", "os.truncate", "os.chflags"), [(0, None)]),  # noqa: RUF024
    **dict.fromkeys(("os.setxattr", "os.removexattr"), [(0, None)]),  # noqa: RUF024
    "os.chmod": [(0, 2)],
    "os.chown": [(0, 3)],
    "os.utime": [(0, 3)],
}
# These act on a link itself, and not on what it leads to.
_OF_ENTRIES: dict[str, _Places] = {
    "os.mkdir": [(0, 2)],
    "os.remove": [(0, 1)],
    "os.rmdir": [(0, 1)],
    "os.rename": [(0, 2), (1, 3)],
    "os.link": [(0, 2), (1, 3)],
    "os.symlink": [(1, 2)],
}
_EVENTS = _OF_CONTENTS | _OF_ENTRIES


@functools.cache
def watch_writes() -> None:
    """Install the audit hook that checks changes to files.

    Python cannot remove an audit hook, so this one is added once and is idle outside a sandbox.
    """
    sys.addaudithook(_audit)


def _audit(event: str, args: tuple[Any, ...]) -> None:
    """Check each path that an audit event would change, if the calling thread is in a sandbox."""
    if event in _EVENTS and (event != "open" or args[2] & _WRITING) and (sandbox := current_sandbox()):
        with outside_sandbox():
            for path in _paths_changed_by(event, args):
                _check_write(sandbox, event, path, is_emptied=event == "open" and bool(args[2] & os.O_TRUNC))


def _paths_changed_by(event: str, args: tuple[Any, ...]) -> Iterator[Path]:
    """Yield the absolute paths that an audit event would change."""
    for position, start in _EVENTS[event]:
        if isinstance(args[position], int):  # What is open was checked when it was opened.
            continue
        name = os.fsdecode(args[position])
        if event == "sqlite3.connect" and not (name := _database_file(name)):
            continue
        has_start = start is not None and args[start] not in (None, -1) and not Path(name).is_absolute()
        yield _folder_of(args[start]) / name if start and has_start else Path(name).absolute()


def _database_file(name: str) -> str:
    """Return the file that an SQLite name or URI may write to, or "" for one in memory or read-only."""
    if not name.startswith("file:"):
        return "" if name == ":memory:" else name
    parts = urlsplit(name)
    is_harmless = parts.path == ":memory:" or "mode=ro" in parts.query or "mode=memory" in parts.query
    return "" if is_harmless else unquote(parts.path)


def _folder_of(descriptor: int) -> Path:
    """Return the path of the folder that a descriptor has open."""
    if sys.platform == "darwin":
        import fcntl

        return Path(os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).partition(b"\0")[0]))
    return Path(f"/proc/self/fd/{descriptor}").readlink()


def _check_write(sandbox: Sandbox, event: str, path: Path, *, is_emptied: bool) -> None:
    """Prepare and record a change inside the scratch copy, or raise `Refused` for a forbidden one outside it."""
    scratch, is_entry = sandbox.scratch, event in _OF_ENTRIES
    if _changes_nothing(event, path):
        return
    if scratch is not None and path.is_relative_to(scratch.folder):
        # SQLite opens its write-ahead log by itself.
        beside = [Path(f"{path}-{ending}") for ending in ("wal", "shm") if event == "sqlite3.connect"]
        for each in (path.parent if is_entry else path, *beside):
            scratch.make_writable(Path(os.path.normpath(each)), keeps_contents=not is_emptied)
    real = path.parent.resolve() / path.name if is_entry else path.resolve()
    is_inside = scratch is not None and real.is_relative_to(scratch.folder)
    shown = scratch.original_of(real) if scratch and is_inside else real
    is_projects = _is_requested_by_project() and not is_cache(shown, sandbox.root)
    if is_inside:
        if not is_projects:
            sandbox.housekeeping.add(shown)
        elif event != "sqlite3.connect":  # It may only read. If not, the copy shows it.
            sandbox.written[shown] = None
    elif not _may_change_outside(sandbox, event, real, is_projects):
        if is_projects:
            sandbox.refused[shown] = None
        raise Refused(errno.EACCES, "crewviz only looks, so it allows no change outside its scratch copy", str(shown))


def _changes_nothing(event: str, path: Path) -> bool:
    """Return whether the event leaves files as they are, as making a folder that exists does."""
    if event == "os.mkdir":
        return path.exists()
    if event in ("os.remove", "os.rmdir", "shutil.rmtree"):
        return not os.path.lexists(path)
    return str(path) == os.devnull or (path.parts[1:2] == ("dev",) and not path.is_relative_to("/dev/shm"))


def _may_change_outside(sandbox: Sandbox, event: str, path: Path, is_projects: bool) -> bool:
    """Return whether to allow a change outside the scratch copy. `is_projects` says that the project asked for it."""
    if event == "sqlite3.connect" and path.exists() and (sandbox.is_confined or sandbox.scratch is None):
        return True  # The system lets it only read, or a trial has shown that it only reads.
    if whole_process_is_sandboxed() or path.is_relative_to(sandbox.root):
        return not is_projects and is_cache(path, sandbox.root) and not whole_process_is_sandboxed()
    # In the kernel a library keeps house as it would for any import, and a clean load may use a temporary file.
    return not is_projects or (sandbox.scratch is None and path.is_relative_to(sandbox.temp))


def _is_requested_by_project() -> bool:
    """Return whether the running write is made by or for the project, and not by CrewAI or a library's import."""
    for frame, _ in traceback.walk_stack(None):
        if not in_library(frame.f_code.co_filename):
            return True
        if frame.f_code.co_name == "<module>" or str(frame.f_globals.get("__name__")).startswith("crewai"):
            break
    return False
