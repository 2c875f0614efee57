"""What every thread is running at this moment, and which of that code is the user's own."""

from __future__ import annotations

import gc
import os
import site
import sys
import sysconfig
import traceback
from pathlib import Path
from types import FrameType

_LIBRARY_FOLDERS = tuple(
    os.path.realpath(folder) + os.sep
    for folder in (
        *(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")),
        site.getusersitepackages(),
        str(Path(__file__).parents[1]),
    )
)


def in_library(filename: str) -> bool:
    """Return whether a file belongs to Python, an installed package or crewviz, and so is not the user's own."""
    return filename.startswith((*_LIBRARY_FOLDERS, "<frozen")) or f"{os.sep}site-packages{os.sep}" in filename


def user_line_of(error: BaseException) -> str | None:
    """Return the last line of the user's own code that an error passed through, as `file:line`, or None."""
    lines = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    return next((f"{_relative_path(Path(name))}:{line}" for name, line in lines[::-1] if not in_library(name)), None)


def _relative_path(file: Path) -> Path:
    """Return a file's path relative to the working folder, or unchanged if it lies outside.

    The working folder may be a scratch copy, whose path ends with the real one.
    """
    here = next((folder for folder in file.parents if folder.name and str(Path.cwd()).endswith(str(folder))), None)
    return file.relative_to(here) if here else file


def frames_of_all_threads() -> list[FrameType]:
    """Return every frame on the stack of every thread."""
    # Before Python 3.12, a collection can start while a frame object is being made. If a finaliser then lets the
    # frame's thread go on, that object points at freed memory.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return [frame for top in sys._current_frames().values() for frame, _ in traceback.walk_stack(top)]
    finally:
        if was_collecting:
            gc.enable()
