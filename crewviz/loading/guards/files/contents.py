"""What a held file holds. It has no name on any disk, so it goes with the process, however that ends."""

from __future__ import annotations

import os
import tempfile
import time
import weakref
from contextvars import ContextVar

from crewviz.loading.guards.files import disk
from crewviz.loading.guards.files.memory_database import MemoryDatabase

unwatched: ContextVar[bool] = ContextVar("crewviz_files_unwatched", default=False)
"""Set while the overlay itself needs the standard library to reach the real disk."""
_CAN_REOPEN = disk.access("/proc/self/fd", os.R_OK)


def anonymous_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("crewviz")
    token = unwatched.set(True)
    try:
        with tempfile.TemporaryFile() as file:
            return os.dup(file.fileno())
    finally:
        unwatched.reset(token)


class Content:
    """Plain bytes at rest, an anonymous file while it is in use, and a database in memory while SQLite has it."""

    def __init__(self, data: bytes = b"") -> None:
        self.database: MemoryDatabase | None = None
        self.is_written_out = False
        self._first, self._is_only_appended_to = data, True
        self._data, self._modified = data, time.time_ns()
        self._file: int | None = None

    def open(self, flags: int) -> int:
        """A real descriptor, so that buffering, locks and mmap need no stand-ins."""
        if self.database is not None:
            self.rest()
        if disk.writes(flags):
            self.database = None
            if flags & os.O_TRUNC or not flags & os.O_APPEND:
                self._is_only_appended_to = False
        if _CAN_REOPEN:
            if self._file is None:
                self._keep(_filled(self._data))
            kept = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_TRUNC
            return disk.open_descriptor(f"/proc/self/fd/{self._file}", flags & kept)
        # Here descriptors of one file would share a position, so each gets a copy and the latest writer's counts.
        descriptor = _filled(b"" if flags & os.O_TRUNC else self.read())
        os.lseek(descriptor, 0, os.SEEK_END if flags & os.O_APPEND else os.SEEK_SET)
        if disk.writes(flags):
            self.rest()
            self._keep(os.dup(descriptor))
        return descriptor

    def _keep(self, file: int) -> None:
        self._file, self._data = file, b""
        self._close = weakref.finalize(self, os.close, file)

    def rest(self) -> None:
        """Give the descriptor back, since a process has only so many."""
        self._data, self._modified = self.read(), self.modified()
        if self._file is not None:
            self._file = None
            self._close()

    def read(self) -> bytes:
        if self.database is not None:
            return self.database.as_bytes()
        if self._file is None:
            return self._data
        with disk.open_file(self._file, "rb", buffering=0, closefd=False) as file:
            position = file.tell()
            file.seek(0)
            data = file.readall()
            file.seek(position)
        return data

    def is_changed(self) -> bool:
        return self.database is not None or self.size() != len(self._first) or self.read() != self._first

    def appended(self) -> bytes | None:
        """The new bytes, if nothing but appending has been done."""
        if self.database is not None or not self._is_only_appended_to:
            return None
        data = self.read()
        return data[len(self._first) :] if data.startswith(self._first) else None

    def size(self) -> int:
        if self.database is not None:
            return self.database.size()
        return len(self._data) if self._file is None else disk.fstat(self._file).st_size

    def modified(self) -> int:
        return self._modified if self._file is None else disk.fstat(self._file).st_mtime_ns

    def copy(self) -> Content:
        twin = Content(b"" if self.database else self.read())
        twin.database, twin._modified = self.database and self.database.copy(), self.modified()
        return twin


def _filled(data: bytes) -> int:
    descriptor = anonymous_file()
    with disk.open_file(descriptor, "wb", closefd=False) as file:
        file.write(data)
    return descriptor
