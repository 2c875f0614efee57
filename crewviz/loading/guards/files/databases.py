"""Stand-ins for `sqlite3.connect` and `dbm.open`, which do not reach their files through `open` alone."""

from __future__ import annotations

import dbm
import dbm.dumb
import os
import sqlite3
import stat
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from crewviz.loading.guards.files import disk
from crewviz.loading.guards.files.changing import create
from crewviz.loading.guards.files.contents import Content
from crewviz.loading.guards.files.memory_database import MemoryDatabase
from crewviz.loading.guards.files.opening import write_out
from crewviz.loading.guards.files.overlay import Overlay
from crewviz.loading.guards.files.reading import Real
from crewviz.loading.guards.files.tree import Place

_OPTIONS = ("timeout", "detect_types", "isolation_level", "check_same_thread", "factory", "cached_statements", "uri")
_SETTERS = ("create_function", "create_aggregate", "create_collation", "create_window_function", "set_trace_callback")
_SETTINGS = ("busy_timeout", "case_sensitive_like", "foreign_keys", "journal_mode", "recursive_triggers", "synchronous")
_ATTRIBUTES = ("row_factory", "text_factory", "isolation_level")


def database_file(database: Any, is_uri: bool = True) -> tuple[str, str] | None:
    """The path and the mode, unless the database is in memory."""
    name, options = os.fsdecode(database), {}
    if is_uri and name.startswith("file:"):
        parts = urlsplit(name)
        name, options = unquote(parts.path), dict(parse_qsl(parts.query))
        name = name[1:] if os.path.splitdrive(name[1:])[0] else name
    if name in ("", ":memory:") or options.get("mode") == "memory" or options.get("vfs") == "memdb":
        return None
    return name, options.get("mode", "rwc")


def connect(overlay: Overlay, real: Real, database: Any, *args: Any, **kwargs: Any) -> Any:
    options = dict(zip(_OPTIONS, args, strict=False)) | kwargs
    if (file := database_file(database, options.get("uri", False))) is None:
        connection = real(database, **options)
        connection.set_authorizer(partial(_authorize, {}))
        return connection
    path, mode = file
    place, held = _hold(overlay, path, mode)
    # A rehearsal runs on a thread of its own.
    options |= {"uri": True, "check_same_thread": False}
    factory = _recording_setters(options.pop("factory", sqlite3.Connection))
    connection = factory(held.uri, **options)
    overlay.handles.append(OpenDatabase(overlay, place, connection, mode, options))
    return connection


def _hold(overlay: Overlay, path: str, mode: str) -> tuple[Place, MemoryDatabase]:
    with overlay.lock:
        try:
            place = overlay.find(path)
            expected, is_new = overlay.expectation(place), place.node is None
            node = create(overlay, place, stat.S_IFREG, 0o644) if is_new and mode == "rwc" else place.existing()
            if node.is_folder:
                raise IsADirectoryError(path)
        except OSError:
            raise sqlite3.OperationalError("unable to open database file") from None
        place = place._replace(node=node)
        if node.content is not None and node.content.database is not None:
            return place, node.content.database
        if node.content is None and node.origin:
            held = MemoryDatabase.from_disk(node.origin)
            expected[f"{node.origin}-wal"] = disk.fingerprint(disk.status(f"{node.origin}-wal"))
        else:
            held = MemoryDatabase.from_bytes(node.content.read() if node.content else b"")
        content = node.content = node.content or Content()
        content.database = held
        overlay.tree.hold(place.path, node)

        def make() -> None:
            if content.database is held and not content.is_written_out:
                held.write_to(place.path)
            else:
                write_out(content, place.path, 0o644)

        overlay.record(make, place, expects=expected.copy, matters=lambda: is_new or held.is_changed())
        return place, held


def _recording_setters(base: type[sqlite3.Connection]) -> Any:
    def recording(name: str) -> Callable[..., Any]:
        def setter(connection: Any, /, *args: Any, **kwargs: Any) -> Any:
            vars(connection).setdefault("_crewviz_calls", []).append((getattr(base, name), args, kwargs))
            return getattr(base, name)(connection, *args, **kwargs)

        return setter

    return type(base.__name__, (base,), {name: recording(name) for name in _SETTERS if hasattr(base, name)})


def _authorize(settings: dict[str, str], action: int, name: str | None, value: str | None, *where: object) -> int:
    """ATTACH and VACUUM INTO open a file from inside SQLite, where it cannot be held."""
    if action == sqlite3.SQLITE_ATTACH and (name is None or database_file(name)):
        return sqlite3.SQLITE_DENY
    if action == sqlite3.SQLITE_PRAGMA and name and value and name.lower() in _SETTINGS:
        settings[name] = value
    return sqlite3.SQLITE_OK


class OpenDatabase:
    """The code keeps its connection and its cursors, and the connection is opened again in place."""

    def __init__(self, overlay: Overlay, place: Place, connection: Any, mode: str, options: dict[str, Any]) -> None:
        self.overlay: Overlay | None = overlay
        self.place, self._connection = place, weakref.ref(connection)
        self._mode, self._options = mode, options
        self._settings: dict[str, str] = {}
        self._guard(connection)

    def _guard(self, connection: sqlite3.Connection) -> None:
        # Connections that share memory would otherwise lock each other out of a table that one of them reads.
        connection.execute("PRAGMA read_uncommitted = 1")
        connection.execute(f"PRAGMA query_only = {self._mode == 'ro'}")
        connection.set_authorizer(partial(_authorize, self._settings))

    def is_open(self) -> bool:
        with suppress(sqlite3.ProgrammingError):
            return (connection := self._connection()) is not None and connection.total_changes >= 0
        return False

    def settle(self, lasting: bool) -> None:
        # A transaction cannot move to another database, and the code may count on committing it later.
        if self.overlay is not None and (connection := self._connection()) and connection.in_transaction:
            connection.execute("COMMIT")

    def reopen(self, overlay: Overlay | None) -> None:
        if (connection := self._connection()) is None:
            return
        path, mode = self.place.path, self._mode
        uri = _hold(overlay, path, mode)[1].uri if overlay else f"{Path(path).as_uri()}?mode={mode}"
        attributes = {name: getattr(connection, name) for name in (*_ATTRIBUTES, *vars(connection))}
        sqlite3.Connection.close(connection)
        options: dict[str, Any] = {**self._options, "isolation_level": None}
        sqlite3.Connection.__init__(connection, uri, **options)
        for name, value in self._settings.items():
            connection.execute(f"PRAGMA {name} = {value}").close()
        for name, value in attributes.items():
            setattr(connection, name, value)
        for setter, args, kwargs in vars(connection).get("_crewviz_calls", ()):
            setter(connection, *args, **kwargs)
        if overlay is not None:
            self._guard(connection)


def open_any_dbm(overlay: Overlay, real: Real, file: Any, flag: str = "r", mode: int = 0o666) -> Any:
    """A new database gets the one format that is written in Python, which `dbm.open` recognises later."""
    is_new = flag[:1] in "cn" and dbm.whichdb(file) is None
    return (dbm.dumb.open if is_new and dbm._names[0] != "dbm.sqlite3" else real)(file, flag, mode)  # type: ignore[attr-defined]


def open_compiled_dbm(overlay: Overlay, real: Real, file: Any, flag: str = "r", *args: Any) -> Any:
    if not flag.startswith("r"):
        raise overlay.refusal(file)
    return real(file, flag, *args)


def open_dumb_dbm(overlay: Overlay, real: Real, file: Any, flag: str = "c", mode: int = 0o666) -> Any:
    database = real(os.path.abspath(file), flag, mode)
    if flag != "r":
        overlay.handles.append(OpenDbm(overlay, overlay.find(database._datfile), database))
    return database


class OpenDbm:
    """It keeps its index in memory and writes it when it is collected, which may be long after a load."""

    def __init__(self, overlay: Overlay, place: Place, database: Any) -> None:
        self.overlay: Overlay | None = overlay
        self.place, self._database = place, weakref.ref(database)

    def is_open(self) -> bool:
        return getattr(self._database(), "_index", None) is not None

    def settle(self, lasting: bool) -> None:
        if (database := self._database()) is not None:
            database.sync()
            database._modified, database._readonly = False, self.overlay is not None

    def reopen(self, overlay: Overlay | None) -> None:
        if (database := self._database()) is not None:
            database._create("c")
            database._update("c")
            database._readonly = False
