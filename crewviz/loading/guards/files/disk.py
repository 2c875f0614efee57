"""The real disk: the functions as they were before any patch."""

from __future__ import annotations

import io
import os

access, fstat, getcwd, listdir, lstat, readlink = os.access, os.fstat, os.getcwd, os.listdir, os.lstat, os.readlink
chdir, open_descriptor, open_file, umask = os.chdir, os.open, io.open, os.umask

Fingerprint = tuple[int, int, int]


def status(path: str) -> os.stat_result | None:
    try:
        return lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def fingerprint(found: os.stat_result | None) -> Fingerprint | None:
    """Differs once a file has been changed or replaced."""
    return found and (found.st_ino, found.st_size, found.st_mtime_ns)


def identity(descriptor: int) -> tuple[int, int] | None:
    """Which file a descriptor leads to. Its number alone may have been closed and given out again."""
    try:
        found = fstat(descriptor)
    except OSError:
        return None
    return found.st_dev, found.st_ino


def is_device(path: str) -> bool:
    """Such as /dev/null and /dev/stdout, which hold nothing to protect."""
    if path.startswith(("/dev/", "/proc/")):
        return not path.startswith("/dev/shm/") and os.pardir not in path
    return path == os.devnull


def writes(flags: int) -> bool:
    return bool(flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC))
