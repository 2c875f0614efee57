"""Puts back a file that the project had emptied for the kickoff's result, which a load never gets."""

from __future__ import annotations

import builtins
import io
import os
import pathlib
import shutil
import sys
import tempfile
import weakref
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

from crewviz.loading.attempt import Attempt, current


def spare_open_files(attempt: Attempt) -> None:
    """A file that was written and closed before the stop is the project's own set-up, and stays as written."""
    real_open = io.open
    emptied: dict[Path, tuple[IO[bytes], weakref.ref[IO[Any]]]] = {}

    def open_(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if current() is not attempt or not _empties_a_file(file, mode) or not _called_by_project(attempt):
            return real_open(file, mode, *args, **kwargs)
        path = Path(os.fsdecode(file)).absolute()
        backup = attempt.patches.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 (lives as long as the load)
        with real_open(path, "rb") as old:
            shutil.copyfileobj(old, backup)
        handle = real_open(file, mode, *args, **kwargs)
        emptied[path] = backup, weakref.ref(handle)
        return handle

    def restore(path: Path, backup: IO[bytes], handle: IO[Any]) -> None:
        with suppress(ValueError):  # It was closed on the way out.
            handle.flush()
        backup.seek(0)
        with real_open(path, "wb") as file:
            shutil.copyfileobj(backup, file)
        attempt.note(f"{attempt.project.place(path)} was open for writing at the kickoff, and was put back as it was.")

    def at_the_stop() -> None:
        for path, (backup, reference) in emptied.items():
            if (handle := reference()) is not None and not handle.closed:
                attempt.patches.callback(restore, path, backup, handle)

    attempt.on_halt.append(at_the_stop)
    # Python 3.10's pathlib keeps its own reference. Like the built-in, a partial does not become a method in a class.
    for holder in filter(None, (builtins, io, getattr(pathlib, "_NormalAccessor", None))):
        attempt.patch(holder, "open", partial(open_))


def _empties_a_file(file: object, mode: str) -> bool:
    return "w" in mode and isinstance(file, str | os.PathLike) and Path(file).is_file() and os.access(file, os.R_OK)


def _called_by_project(attempt: Attempt) -> bool:
    frame = sys._getframe(2)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("pathlib"):
        frame = frame.f_back
    return attempt.project.owns(frame.f_code.co_filename)
