"""Has the operating system keep a process to its scratch folder and off the network. It cannot be undone.

Linux does so with Landlock and seccomp, which bind a thread and all that it starts. macOS does so with `sandbox-exec`,
which binds a process from its start.
"""

from __future__ import annotations

import errno
import json
import os
import shutil
import struct
import sys
from contextlib import suppress
from pathlib import Path

from crewviz.loading.sandbox import syscalls

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_WRITE_FILE, _MAKE_OR_REMOVE, _MOVE, _TRUNCATE = 1 << 1, 0x1FF << 4, 1 << 13, 1 << 14
# Semaphores live in /dev/shm, and some libraries make one as they are imported.
_DEVICES = ("/dev/null", "/dev/stderr", "/dev/shm")
_MARK = "CREWVIZ_UNDER_SANDBOX_EXEC"


def is_enabled() -> bool:
    """Return whether confinement is on, which it is unless `CREWVIZ_CONFINEMENT` is `off`."""
    return os.environ.get("CREWVIZ_CONFINEMENT", "").lower() != "off"


def can_confine_a_thread() -> bool:
    """Return whether confinement is on and this system has Landlock, which can bind a single thread."""
    with suppress(OSError):
        return sys.platform == "linux" and is_enabled() and syscalls.call(_CREATE_RULESET, None, 0, 1) > 0
    return False


def confine_files(folder: Path, *, is_observed: bool = False) -> bool:
    """Allow this thread, and all that it starts, to change files only in `folder`. Return whether that is enforced."""
    if sys.platform != "linux" or not is_enabled():
        return _MARK in os.environ
    try:
        version = _enter_landlock(folder)
        if not is_observed:
            # Landlock does not cover modes, owners and times, and a filter cannot tell whose they are.
            # So these calls succeed and do nothing, which keeps `shutil.copy` working.
            syscalls.add_filter(["metadata"], syscalls.FAIL)
        if version < 3:
            syscalls.add_filter(["truncate"], syscalls.FAIL | errno.EACCES)
    except OSError:
        return False
    return True


def confine_connections() -> bool:
    """Forbid this thread, and all that it starts, to connect. Return whether the system enforces that."""
    if sys.platform != "linux" or not is_enabled():
        return _MARK in os.environ
    try:
        syscalls.add_filter(["connection"], syscalls.FAIL | errno.EACCES)
    except OSError:
        return False
    return True


def _enter_landlock(folder: Path) -> int:
    """Have Landlock limit this thread's writes to `folder` and a few devices. Return Landlock's version."""
    version = syscalls.call(_CREATE_RULESET, None, 0, 1)
    of_files = _WRITE_FILE | (_TRUNCATE if version >= 3 else 0)
    of_folders = of_files | _MAKE_OR_REMOVE | (_MOVE if version >= 2 else 0)
    ruleset = syscalls.call(_CREATE_RULESET, struct.pack("Q", of_folders), 8, 0)

    def allow(path: Path) -> None:
        descriptor = os.open(path, os.O_PATH)
        try:
            syscalls.call(
                _ADD_RULE, ruleset, 1, struct.pack("=Qi", of_folders if path.is_dir() else of_files, descriptor), 0
            )
        finally:
            os.close(descriptor)

    try:
        allow(folder)
        for device in _DEVICES:
            with suppress(OSError):
                allow(Path(device))
        syscalls.give_up_privileges()
        syscalls.call(_RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)
    return version


def has_launcher() -> bool:
    """Return whether workers are confined by the command that starts them, which is `sandbox-exec` on macOS."""
    return sys.platform == "darwin" and is_enabled() and shutil.which("sandbox-exec") is not None


def launcher(folder: Path, *, may_connect: bool) -> list[str]:
    """Return the `sandbox-exec` words to put before a worker's command on macOS.

    They are written from the manual, and have not been tried there.
    """
    places = f'(subpath {json.dumps(str(folder), ensure_ascii=False)}) (literal "/dev/null") (subpath "/dev/fd")'
    profile = f"(version 1) (allow default) (deny file-write*) (allow file-write* {places})"
    return ["sandbox-exec", "-p", profile if may_connect else f"{profile} (deny network*)", "env", f"{_MARK}=1"]
