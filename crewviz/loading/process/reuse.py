"""Whether a process that has opened one project would still show the next as a fresh one does."""

from __future__ import annotations

import gc
import inspect
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from crewviz.engine.stacks import frames_of_all_threads, in_library


def installed_state() -> dict[str, int]:
    """Changes when a package is installed or removed."""
    folders = (Path(folder) for folder in sys.path if in_library(f"{folder}{os.sep}"))
    return {str(folder): folder.stat().st_mtime_ns for folder in folders if folder.is_dir()}


def open_databases() -> int:
    """How many files are open to be both read and written."""
    count = 0
    for entry in Path("/dev/fd").glob("*"):
        with suppress(OSError):
            import fcntl

            descriptor = int(entry.name)
            count += stat.S_ISREG(os.fstat(descriptor).st_mode) and bool(
                fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_RDWR
            )
    return count


def has_left_something(databases: int) -> bool:
    """A thread, a subprocess or a database that is still open, or a function of its own put into CrewAI."""
    if open_databases() > databases:
        gc.collect()
        if open_databases() > databases:
            return True
    files = {frame.f_code.co_filename for frame in frames_of_all_threads()} | set(_files_behind_crewai())
    return any(not name.startswith("<") and not in_library(name) for name in files) or _has_children()


def _files_behind_crewai() -> Iterator[str]:
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "crewai":
            members = list(vars(module).values())
            own = [each for each in members if type in type(each).__mro__ and each.__module__ == name]
            for member in (*members, *(value for cls in own for value in vars(cls).values())):
                function = member.__func__ if type(member) in (staticmethod, classmethod) else member
                if inspect.isfunction(function):
                    yield function.__code__.co_filename


def _has_children() -> bool:
    with suppress(ChildProcessError, AttributeError):
        os.waitpid(-1, os.WNOHANG)
        return True
    return False
