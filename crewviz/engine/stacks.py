"""What every thread is running at this moment."""

from __future__ import annotations

import gc
import sys
import traceback
from types import FrameType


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
