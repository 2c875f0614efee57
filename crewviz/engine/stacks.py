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
    return filename.startswith((*_LIBRARY_FOLDERS, "<frozen")) or f"{os.sep}site-packages{os.sep}" in filename


def place_of(error: BaseException) -> str | None:
    """The last line of the user's own that the error passed through, as `file:line`."""
    lines = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    return next((f"{_from_here(Path(name))}:{line}" for name, line in lines[::-1] if not in_library(name)), None)


def _from_here(file: Path) -> Path:
    """The working folder may be a scratch copy, whose path ends with the real one."""
    here = next((folder for folder in file.parents if folder.name and str(Path.cwd()).endswith(str(folder))), None)
    return file.relative_to(here) if here else file


def frames_of_all_threads() -> list[FrameType]:
    # Before Python 3.12, a collection can start while a frame object is being made. If a finaliser then lets the
    # frame's thread go on, that object points at freed memory.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return [frame for top in sys._current_frames().values() for frame, _ in traceback.walk_stack(top)]
    finally:
        if was_collecting:
            gc.enable()
