"""Puts an overlay in force, with an audit hook as the net beneath it."""

from __future__ import annotations

import _io
import builtins
import bz2
import dbm
import dbm.dumb
import functools
import glob
import importlib
import inspect
import io
import os
import pathlib
import sqlite3
import sys
import tarfile
import tempfile
import tokenize
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from crewviz.engine.patching.switchboard import Layer, Patch, switchboard
from crewviz.engine.patching.threads import FOLLOW_THREADS, Inherited
from crewviz.engine.patching.wrappers import Body, around
from crewviz.loading.guards.files import changing, databases, disk, opening, reading
from crewviz.loading.guards.files.contents import unwatched
from crewviz.loading.guards.files.overlay import Overlay

_CHANGES = frozenset(
    f"os.{name}"
    for name in "chflags chmod chown link mkdir remove removexattr rename rmdir setxattr symlink truncate utime".split()  # noqa: SIM905
)
_WATCHED = _CHANGES | {"open", "socket.bind", "sqlite3.connect"}


def _lasts(overlay: Overlay) -> bool:
    """A thread or a pool job that outlives its overlay still may not change files for the project."""
    return not overlay.has_ended or overlay.runs_projects_code()


_overlay = Inherited[Overlay]("crewviz_files", _lasts)
_for_every_thread: list[Overlay] = []


def current() -> Overlay | None:
    if unwatched.get():
        return None
    if (overlay := _overlay.get()) is not None and _lasts(overlay):
        return overlay
    return _for_every_thread[0] if _for_every_thread else None


@contextmanager
def holding_back(overlay: Overlay) -> Iterator[None]:
    """For the calling thread, and the threads and pool jobs that it starts."""
    try:
        with switchboard.holding(_patches()), _overlay.being(overlay):
            yield
    finally:
        overlay.has_ended = True


def hold_back_for_process() -> None:
    """From now until the process ends, no thread changes a file. Each load starts from what this has held."""
    if not _for_every_thread:
        sys.dont_write_bytecode = True
        switchboard.hold(hold_back_for_process, _patches())
        _for_every_thread.append(Overlay())


@functools.cache
def _patches() -> list[Patch]:
    sys.addaudithook(_refuse_the_rest)  # Python cannot remove a hook, so it is added once, and idles between loads.
    of_os: dict[str, Body] = {**reading.BODIES, **changing.BODIES, "open": opening.open_descriptor}
    bodies: dict[tuple[Any, str], Body] = {(os, name): body for name, body in of_os.items()}
    # The import system goes to the module beneath `os`.
    bodies |= {(sys.modules[os.name], name): of_os[name] for name in ("stat", "listdir", "getcwd")}
    bodies |= {(module, "open"): opening.open_file for module in (builtins, io, _io)}
    bodies |= {(module, "connect"): databases.connect for module in (sqlite3, sqlite3.dbapi2)}
    bodies |= {(dbm, "open"): databases.open_any_dbm, (dbm.dumb, "open"): databases.open_dumb_dbm}
    for name in ("dbm.gnu", "dbm.ndbm"):
        with suppress(ImportError):
            bodies[importlib.import_module(name), "open"] = databases.open_compiled_dbm

    # These took references of their own when they were imported.
    by_function = {id(vars(owner)[name]): body for (owner, name), body in bodies.items() if name in vars(owner)}
    classes = (getattr(pathlib, "_NormalAccessor", None), getattr(glob, "_StringGlobber", None))
    for owner in filter(None, (bz2, tarfile, tokenize, *classes)):
        for name, value in vars(owner).items():
            if body := by_function.get(id(value.__func__ if isinstance(value, staticmethod) else value)):
                bodies[owner, name] = body
    closer = vars(tempfile)["_TemporaryFileCloser"]
    for name, method in vars(closer).items():
        if inspect.isfunction(method) and "unlink" in inspect.signature(method).parameters:
            bodies[closer, name] = lambda overlay, real, closer: real(closer, unlink=os.unlink)

    abilities = ("supports_dir_fd", "supports_effective_ids", "supports_fd", "supports_follow_symlinks")
    return [
        *(around(target, current, body, Layer.LOADING) for target, body in bodies.items() if hasattr(*target)),
        *(Patch((os, name), lambda real, slot: _Abilities(real), Layer.LOADING) for name in abilities),
        *FOLLOW_THREADS,
    ]


class _Abilities(set[Callable[..., Any]]):
    """`shutil` asks whether a function of `os` is in such a set before it passes an option."""

    def __contains__(self, function: Any) -> bool:
        return super().__contains__(inspect.unwrap(function))


def _refuse_the_rest(event: str, args: tuple[Any, ...]) -> None:
    """Stops a change that got round the overlay, such as by a function that was looked up before it."""
    if event not in _WATCHED or (event == "open" and not disk.writes(args[2])) or (overlay := current()) is None:
        return
    path = args[1] if event in ("os.link", "os.symlink", "socket.bind") else args[0]
    if event == "socket.bind":
        is_harmless = not isinstance(path, str | bytes) or os.fsdecode(path)[:1] in ("", "\0")
    elif event == "sqlite3.connect":
        is_harmless = databases.database_file(path) is None
    elif isinstance(path, int):  # A descriptor that can be written to is held already, or is the caller's own.
        is_harmless = event in ("open", "os.truncate")
    else:
        is_harmless = event == "open" and disk.is_device(os.fsdecode(path))
    if not is_harmless and not _is_overlays_own_call():
        raise overlay.refusal(path)


def _is_overlays_own_call() -> bool:
    caller = sys._getframe(1).f_back
    return caller is not None and caller.f_globals.get("__package__") == __package__
