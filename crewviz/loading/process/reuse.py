"""Checks whether a worker that has opened one project is clean enough to open another."""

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


def package_folder_times() -> dict[str, int]:
    """Return the modification time of each folder of installed packages, which an install or removal changes."""
    folders = (Path(folder) for folder in sys.path if in_library(f"{folder}{os.sep}"))
    return {str(folder): folder.stat().st_mtime_ns for folder in folders if folder.is_dir()}


def count_open_databases() -> int:
    """Count the files that this process has open for both reading and writing, as a database is."""
    count = 0
    for entry in Path("/dev/fd").glob("*"):
        with suppress(OSError):
            import fcntl

            descriptor = int(entry.name)
            count += stat.S_ISREG(os.fstat(descriptor).st_mode) and bool(
                fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_RDWR
            )
    return count


def has_leftovers(databases: int) -> bool:
    """Return whether the project left a thread, a subprocess, an open database or a patch on CrewAI behind.

    `databases` is how many were open before it ran.
    """
    if count_open_databases() > databases:
        gc.collect()
        if count_open_databases() > databases:
            return True
    files = {frame.f_code.co_filename for frame in frames_of_all_threads()} | set(_crewai_function_files())
    return any(not name.startswith("<") and not in_library(name) for name in files) or _has_child_processes()


def _crewai_function_files() -> Iterator[str]:
    """Yield the source file of each function and method in CrewAI's modules. A file of the user's reveals a patch."""
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "crewai":
            members = list(vars(module).values())
            own = [each for each in members if type in type(each).__mro__ and each.__module__ == name]
            for member in (*members, *(value for cls in own for value in vars(cls).values())):
                function = member.__func__ if type(member) in (staticmethod, classmethod) else member
                if inspect.isfunction(function):
                    yield function.__code__.co_filename


def _has_child_processes() -> bool:
    with suppress(ChildProcessError, AttributeError):
        os.waitpid(-1, os.WNOHANG)
        return True
    return False
