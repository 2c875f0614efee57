"""A SQLite database in memory, which several connections can share. SQLite cannot open a file that has no name."""

from __future__ import annotations

import sqlite3
import sys
import uuid
import weakref
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from crewviz.loading.guards.files import disk

_connect = sqlite3.connect
_JOURNAL_MODE = slice(18, 20)
"""Where a database's header says whether it has a write-ahead log."""


class MemoryDatabase:
    def __init__(self, source: sqlite3.Connection | None = None) -> None:
        self.uri = f"file:crewviz-{uuid.uuid4().hex}?mode=memory&cache=shared"
        # The database lasts as long as one connection to it does.
        self._keeper = _connect(self.uri, uri=True, check_same_thread=False)
        weakref.finalize(self, self._keeper.close)
        if source is not None:
            _copy(source, self._keeper)
        self._keeper.execute("PRAGMA read_uncommitted = 1")
        self._first_version, self._size = self._ask("data_version"), 0

    @classmethod
    def from_disk(cls, path: str) -> MemoryDatabase:
        # Even a read-only connection makes or changes files beside a database that has a write-ahead log.
        has_log = (log := disk.status(f"{path}-wal")) and log.st_size
        options = "mode=ro&readonly_shm=1" if has_log else "mode=ro&immutable=1"
        with closing(_connect(f"{Path(path).as_uri()}?{options}", uri=True)) as source:
            return cls(source)

    @classmethod
    def from_bytes(cls, data: bytes) -> MemoryDatabase:
        if not data:
            return cls()
        image = bytearray(data)
        image[_JOURNAL_MODE] = b"\1\1"
        data = bytes(image)
        with closing(_connect(":memory:")) as source:
            if sys.version_info >= (3, 11):
                source.deserialize(data)
            else:
                _c_library().sqlite3_deserialize(_c_handle(source), b"main", data, len(data), len(data), 4)  # Read-only
            return cls(source)

    def as_bytes(self) -> bytes:
        if not self.size():
            return b""
        if sys.version_info >= (3, 11):
            return self._keeper.serialize()
        else:  # noqa: RET505 (a type checker follows only this form)
            import ctypes

            library, size = _c_library(), ctypes.c_int64()
            image = library.sqlite3_serialize(_c_handle(self._keeper), b"main", ctypes.byref(size), 0)
            data = ctypes.string_at(image, size.value)
            library.sqlite3_free(ctypes.c_void_p(image))
            return data

    def size(self) -> int:
        with suppress(sqlite3.OperationalError):  # Another connection is in the middle of changing the schema.
            self._size = self._ask("page_count") * self._ask("page_size")
        return self._size

    def is_changed(self) -> bool:
        try:
            return self._ask("data_version") != self._first_version
        except sqlite3.OperationalError:
            return True

    def copy(self) -> MemoryDatabase:
        return MemoryDatabase(self._keeper if self.size() else None)

    def write_to(self, path: str) -> None:
        """Through SQLite, which minds the database's log and its other users."""
        with closing(sqlite3.connect(path)) as target:
            if self.size():
                _copy(self._keeper, target)

    def _ask(self, pragma: str) -> int:
        return int(self._keeper.execute(f"PRAGMA {pragma}").fetchall()[0][0])


def _copy(source: sqlite3.Connection, target: sqlite3.Connection) -> None:
    def give_up_if_locked(status: int, remaining: int, total: int) -> None:
        if status in (5, 6):  # Busy or locked, for which Python would wait for ever.
            raise sqlite3.OperationalError("database is locked")

    source.backup(target, progress=give_up_if_locked)


def _c_library() -> Any:
    """Python 3.10 does not offer SQLite's own functions to and from bytes."""
    import _sqlite3
    import ctypes

    try:
        library = ctypes.CDLL(getattr(_sqlite3, "__file__", None))
        library.sqlite3_serialize.restype = ctypes.c_void_p
        library.sqlite3_deserialize.argtypes = [ctypes.c_void_p, *[ctypes.c_char_p] * 2, *[ctypes.c_int64] * 2]
    except (AttributeError, OSError) as error:
        raise sqlite3.NotSupportedError("using a held database as a plain file needs Python 3.11 here") from error
    return library


def _c_handle(connection: sqlite3.Connection) -> Any:
    import ctypes

    return ctypes.c_void_p.from_address(id(connection) + object.__basicsize__)
