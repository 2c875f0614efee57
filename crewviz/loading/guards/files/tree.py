"""The file system as held code sees it: the disk, with some names added, replaced or taken away."""

from __future__ import annotations

import errno
import itertools
import os
import stat
import time
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from crewviz.loading.guards.files import disk
from crewviz.loading.guards.files.contents import Content

_MOST_LINKS = 40
_TIMES = ("st_atime", "st_mtime", "st_ctime")
_FIELDS = ("st_mode", "st_ino", "st_dev", "st_nlink", "st_uid", "st_gid", "st_size")
_new_inodes = itertools.count(1 << 62)


@dataclass(eq=False)
class Node:
    """A file, a folder or a link."""

    seen: os.stat_result
    origin: str | None
    """Where it is on disk, whatever it is called now. None if it is new."""
    is_held: bool = False
    facts: dict[str, int] = field(default_factory=dict)
    """The fields of its status that have been set since it was seen."""
    content: Content | None = None
    target: str | None = None

    @classmethod
    def new(cls, mode: int, folder: Node, target: str | None = None) -> Node:
        owner = (os.geteuid(), os.getegid()) if hasattr(os, "geteuid") else (0, 0)
        values = (mode, next(_new_inodes), folder.seen.st_dev, 1, *owner, len(os.fsencode(target or "")))
        facts = {**dict(zip(_FIELDS, values, strict=True)), **{f"{name}_ns": time.time_ns() for name in _TIMES}}
        return cls(_as_status(facts), None, target=target)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.seen.st_mode)

    def status(self) -> os.stat_result:
        facts = {name: getattr(self.seen, name) for name in (*_FIELDS, *(f"{each}_ns" for each in _TIMES))}
        if self.content is not None:
            facts.update(st_size=self.content.size(), st_mtime_ns=self.content.modified())
        return _as_status(facts | self.facts)

    def allows(self, access: int) -> bool:
        if self.origin is not None and "st_mode" not in self.facts:
            return disk.access(self.origin, access)
        granted = self.facts.get("st_mode", self.seen.st_mode) >> 6
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            granted |= os.R_OK | os.W_OK
        return granted & access == access


def _as_status(facts: dict[str, int]) -> os.stat_result:
    times = {name: facts[f"{name}_ns"] for name in _TIMES}
    others: dict[str, float] = {"st_blksize": 4096, "st_blocks": -(-facts["st_size"] // 512), "st_rdev": 0}
    others |= {"st_flags": 0, "st_file_attributes": 0, "st_reparse_tag": 0}
    for name, nanoseconds in times.items():
        others |= {name: nanoseconds / 1e9, f"{name}_ns": nanoseconds}
    fields = (*(facts[name] for name in _FIELDS), *(each // 10**9 for each in times.values()))
    return os.stat_result(fields, {name: value for name, value in others.items() if hasattr(os.stat_result, name)})


def failure(code: int, name: Any) -> OSError:
    return OSError(code, os.strerror(code), name)


class Place(NamedTuple):
    """Where a path leads. Its folder exists."""

    given: Any
    path: str
    node: Node | None
    folder: Node
    is_as_on_disk: bool
    """Whether the real function, given the same path, would find the same."""

    def existing(self) -> Node:
        if self.node is None:
            raise failure(errno.ENOENT, self.given)
        return self.node

    def existing_folder(self) -> Node:
        if not self.existing().is_folder:
            raise failure(errno.ENOTDIR, self.given)
        return self.existing()


class Tree:
    def __init__(self) -> None:
        self.entries: dict[str, dict[str, Node | None]] = {}
        """By folder and name, what is held. None marks a name that has been taken away."""
        self._disk_folders: dict[str, Node] = {}

    def copy(self) -> Tree:
        twin, nodes = Tree(), {node for _, node in self.held()}
        twins = {n: replace(n, facts=dict(n.facts), content=n.content and n.content.copy()) for n in nodes}
        for folder, names in list(self.entries.items()):
            twin.entries[folder] = {name: node and twins.get(node, node) for name, node in list(names.items())}
        return twin

    def held(self) -> list[tuple[str, Node]]:
        folders = list(self.entries.items())
        return [(os.path.join(at, name), node) for at, names in folders for name, node in list(names.items()) if node]

    def find(self, path: str, given: Any, follow: bool, is_as_on_disk: bool) -> Place:
        """Walks an absolute path as the kernel would."""
        trail, names = self._start(path)
        links = 0
        while names:
            name = names.pop()
            here, folder = trail[-1]
            if folder is None or not folder.is_folder:
                raise failure(errno.ENOTDIR if folder else errno.ENOENT, given)
            if name == os.pardir:
                del trail[max(1, len(trail) - 1) :]
            elif name != os.curdir:
                there = here + name if len(trail) == 1 else here + os.sep + name
                node = self._child(here, folder, name)
                is_as_on_disk &= node.origin == there if node else name not in self.entries.get(here, ())
                if node is None or node.target is None or not (names or follow):
                    trail.append((there, node))
                    continue
                if (links := links + 1) > _MOST_LINKS:
                    raise failure(errno.ELOOP, given)
                trail, first = self._start(os.path.join(here, node.target))
                names += first
        there, node = trail[-1]
        folder = trail[-2:][0][1]
        assert folder is not None
        is_held = there in self.entries or (node is not None and node.is_held)
        return Place(given, there, node, folder, is_as_on_disk and not is_held)

    def _start(self, path: str) -> tuple[list[tuple[str, Node | None]], list[str]]:
        drive, rest = os.path.splitdrive(path.replace(os.altsep, os.sep) if os.altsep else path)
        return [(drive + os.sep, self._on_disk(drive + os.sep))], [name for name in rest.split(os.sep)[::-1] if name]

    def _child(self, path: str, folder: Node, name: str) -> Node | None:
        if name in (held := self.entries.get(path, {})):
            return held[name]
        return self._on_disk(folder.origin.rstrip(os.sep) + os.sep + name) if folder.origin else None

    def _on_disk(self, path: str) -> Node | None:
        if node := self._disk_folders.get(path):
            return node
        if (seen := disk.status(path)) is None:
            return None
        node = Node(seen, path, target=disk.readlink(path) if stat.S_ISLNK(seen.st_mode) else None)
        if node.is_folder:  # Every import walks the same few folders.
            self._disk_folders[path] = node
        return node

    def names_in(self, place: Place) -> list[str]:
        origin, held = place.existing_folder().origin, dict(self.entries.get(place.path, {}))
        on_disk = disk.listdir(origin) if origin else []
        return [name for name in on_disk if name not in held] + [name for name, node in held.items() if node]

    def hold(self, path: str, node: Node | None) -> None:
        folder, name = os.path.split(path)
        if name:
            self.entries.setdefault(folder, {})[name] = node
        if node is not None:
            node.is_held = True

    def put(self, place: Place, node: Node | None) -> None:
        """Give a name to a node, or take the name away."""
        self.hold(place.path, node)
        self.hold(os.path.dirname(place.path), place.folder)
        place.folder.facts["st_mtime_ns"] = time.time_ns()  # By this the import system sees a new module.
        if place.node is not None and place.node.is_folder:
            self.entries.pop(place.path, None)

    def move(self, source: Place, target: Place) -> None:
        below = [at for at in list(self.entries) if (at + os.sep).startswith(source.path + os.sep)]
        moved = {target.path + at.removeprefix(source.path): self.entries.pop(at) for at in below}
        self.put(target, source.node)
        self.put(source, None)
        self.entries.update(moved)
