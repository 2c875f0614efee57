"""One view of the files, with the changes that have been made in it."""

from __future__ import annotations

import errno
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any, Protocol

from crewviz.loading.guards.files import disk
from crewviz.loading.guards.files.journal import Change, Expectations, Journal
from crewviz.loading.guards.files.tree import Node, Place, Tree, failure

_CACHES = tuple(
    os.path.expanduser(folder) + os.sep
    for folder in (os.environ.get("XDG_CACHE_HOME") or "~/.cache", "~/Library/Caches")
)


class NotHeldBack(PermissionError):
    """A change that the overlay cannot hold. An OSError, so that code which copes with a read-only disk carries on."""


class Handle(Protocol):
    """Something that code keeps open for writing, and that has to follow it from one view of the files to the next."""

    place: Place
    overlay: Overlay | None
    """Where it leads now. None is the disk."""

    def is_open(self) -> bool: ...

    def settle(self, lasting: bool) -> None:
        """Write out what is pending, as a view ends. With `lasting`, later views start from here."""

    def reopen(self, overlay: Overlay | None) -> None:
        """Lead to the same path in the view that has just begun."""


class Overlay:
    def __init__(self, beneath: Overlay | None = None, owns: Callable[[str], bool] = lambda filename: False) -> None:
        """It starts as a copy of `beneath`. `owns` says whether code from a file is the project's."""
        self.tree: Tree = beneath.tree.copy() if beneath else Tree()
        self.journal = Journal()
        self.handles: list[Handle] = []
        self.refused: list[str] = []
        self.in_use: dict[Node, None] = {}
        self.lock = threading.RLock()
        self.has_ended = False
        self._owns = owns
        self._descriptors: dict[int, tuple[object, Place]] = {}
        self._working_folder: tuple[str, Place] | None = None

    def find(self, path: Any, dir_fd: int | None = None, follow: bool = True) -> Place:
        if isinstance(path, int):
            return self._behind(path)
        given = os.fspath(path)
        name, is_as_on_disk = os.fsdecode(given), True
        if "\0" in name:
            raise ValueError("embedded null byte")
        if not name:
            raise failure(errno.ENOENT, given)
        if not os.path.isabs(name):
            start = self.working_folder() if dir_fd is None else self._behind(dir_fd).path
            name, is_as_on_disk = os.path.join(start, name), dir_fd is None and start == disk.getcwd()
        place = self.tree.find(name, given, follow or name.endswith(os.sep), is_as_on_disk)
        if place.node and name.endswith(os.sep):
            place.existing_folder()
        return place

    def now(self, place: Place) -> Place | None:
        """Where a held node is after any renaming, unless it has lost its name."""
        with suppress(OSError):
            if (found := self.find(place.path)).node is place.node or not place.existing().is_held:
                return found
        return next((self.find(path) for path, node in self.tree.held() if node is place.node), None)

    def working_folder(self) -> str:
        real = disk.getcwd()
        if self._working_folder is None or self._working_folder[0] != real:
            return real
        if (place := self.now(self._working_folder[1])) is None:
            raise failure(errno.ENOENT, os.curdir)
        return place.path

    def work_in(self, place: Place) -> None:
        if origin := place.existing_folder().origin:
            disk.chdir(origin)
        self.tree.hold(place.path, place.node)
        self._working_folder = disk.getcwd(), place

    def remember(self, descriptor: int, place: Place) -> None:
        self._descriptors[descriptor] = disk.identity(descriptor), place

    def opened_as(self, descriptor: int) -> Place | None:
        identity, place = self._descriptors.get(descriptor, (None, None))
        return place if place and identity == disk.identity(descriptor) else None

    def open_nodes(self) -> set[Node | None]:
        return {place.node for place in map(self.opened_as, list(self._descriptors)) if place}

    def _behind(self, descriptor: int) -> Place:
        if place := self.opened_as(descriptor):
            return self.now(place) or place._replace(path="", is_as_on_disk=False)
        try:
            return self.find(disk.readlink(f"/proc/self/fd/{descriptor}"))
        except OSError:
            raise failure(errno.EBADF, descriptor) from None

    def record(
        self,
        make: Callable[[], object],
        *places: Place,
        expects: Callable[[], Expectations] = dict,
        matters: Callable[[], bool] = lambda: True,
    ) -> None:
        if all(paths := tuple(place.path for place in places)):  # A file that has lost its name needs no more changes.
            self.journal.append(Change(paths, make, expects, matters, self._is_projects_doing(paths[0])))

    def expectation(self, place: Place) -> Expectations:
        """What a change that overwrites this place takes to be on disk."""
        if place.node is not None:
            return {place.node.origin: disk.fingerprint(place.node.seen)} if place.node.origin else {}
        folder, name = os.path.split(place.path)
        is_untouched = name not in self.tree.entries.get(folder, ())
        return {os.path.join(place.folder.origin, name): None} if place.folder.origin and is_untouched else {}

    def refusal(self, path: Any) -> NotHeldBack:
        name = f"descriptor {path}" if isinstance(path, int) else os.path.abspath(os.fsdecode(path))
        if name not in self.refused and self._is_projects_doing(name):
            self.refused.append(name)
        return NotHeldBack(errno.EACCES, "crewviz only looks, and could not hold back this change", name)

    def runs_projects_code(self) -> bool:
        return any(self._owns(frame.f_code.co_filename) for frame in _stack())

    def _is_projects_doing(self, path: str) -> bool:
        """A library that writes for the project counts. CrewAI's housekeeping, an import's and a cache do not."""
        if path.startswith(_CACHES) or "__pycache__" in path:
            return False
        for frame in _stack():
            if self._owns(frame.f_code.co_filename):
                return True
            if frame.f_code.co_name == "<module>" or str(frame.f_globals.get("__name__")).startswith("crewai"):
                break
        return False

    def held_back(self) -> list[str]:
        """What the project has changed, without what came and went, or what is inside a folder that is named."""
        paths = dict.fromkeys(path for path in self.journal.own_paths() if disk.status(path) or self._has(path))
        return [path for path in paths if os.path.dirname(path) not in paths]

    def _has(self, path: str) -> bool:
        folder, name = os.path.split(path)
        return self.tree.entries.get(folder, {}).get(name) is not None


def _stack() -> list[FrameType]:
    frames = [sys._getframe(1)]
    while frames[-1].f_back is not None:
        frames.append(frames[-1].f_back)
    return frames
