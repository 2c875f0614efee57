"""Puts back a file that the project had emptied for the kickoff's result, which a load never gets."""

from __future__ import annotations

import builtins
import io
import os
import pathlib
import shutil
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from crewviz.engine.patching.wrappers import caller
from crewviz.loading.attempt import Attempt


def spare_open_files(attempt: Attempt) -> None:
    """A file that was written and closed before the stop is the project's own set-up, and stays as written."""
    real_open = io.open
    emptied: dict[Path, tuple[IO[bytes], weakref.ref[IO[Any]]]] = {}

    def open_(attempt: Attempt, real: object, /, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if not _empties_a_file(file, mode) or not _called_by_project(attempt):
            return real_open(file, mode, *args, **kwargs)
        path = Path(os.fsdecode(file)).absolute()
        backup = attempt.cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 (lives as long as the load)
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
                attempt.cleanup.callback(restore, path, backup, handle)

    attempt.on_halt.append(at_the_stop)
    # Python 3.10's pathlib keeps its own reference.
    for holder in filter(None, (builtins, io, getattr(pathlib, "_NormalAccessor", None))):
        attempt.intercept((holder, "open"), open_)


def _empties_a_file(file: object, mode: str) -> bool:
    return "w" in mode and isinstance(file, str | os.PathLike) and Path(file).is_file() and os.access(file, os.R_OK)


def _called_by_project(attempt: Attempt) -> bool:
    frame = caller()
    while frame and frame.f_globals.get("__name__", "").startswith("pathlib"):
        frame = frame.f_back
    return attempt.project.acts_in(frame)
