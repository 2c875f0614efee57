"""Stand-ins for `open` and `os.open`. A file is copied into the overlay when it is first opened for writing."""

from __future__ import annotations

import errno
import os
import stat
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import IO, Any

from crewviz.loading.guards.files import disk
from crewviz.loading.guards.files.changing import create, need_writable
from crewviz.loading.guards.files.contents import Content, anonymous_file
from crewviz.loading.guards.files.journal import Change
from crewviz.loading.guards.files.overlay import Overlay
from crewviz.loading.guards.files.reading import Real, held_place
from crewviz.loading.guards.files.tree import Place, failure

_MOST_IN_USE = 64
_NO_FOLLOW, _FOLDER, _NAMELESS = (getattr(os, name, 0) for name in ("O_NOFOLLOW", "O_DIRECTORY", "O_TMPFILE"))


def open_file(overlay: Overlay, real: Real, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
    options = dict(zip(("buffering", "encoding", "errors", "newline", "closefd", "opener"), args, strict=False))
    options |= kwargs
    only_reads = not set(mode) & set("wax+")
    if isinstance(file, int) or (only_reads and not options.get("opener") and not held_place(overlay, file)):
        opened = real(file, mode, **options)
    else:
        if options.get("opener") in (None, disk.open_descriptor):
            options["opener"] = partial(_open_unless_folder, overlay)
        opened = disk.open_file(file, mode, **options)
    if not only_reads:
        for handle in overlay.handles:
            if isinstance(handle, OpenFile) and handle.descriptor == opened.fileno():
                handle.file = weakref.ref(opened)
    return opened


def _open_unless_folder(overlay: Overlay, path: Any, flags: int) -> int:
    if not flags & os.O_EXCL and os.path.isdir(path):
        raise failure(errno.EISDIR, path)
    return open_descriptor(overlay, disk.open_descriptor, path, flags, 0o666)


def open_descriptor(
    overlay: Overlay, real: Real, path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None
) -> int:
    if disk.is_device(os.fsdecode(path)):
        return disk.open_descriptor(path, flags, mode)
    is_exclusive = bool(flags & os.O_CREAT and flags & os.O_EXCL)
    with overlay.lock:
        place = overlay.find(path, dir_fd, follow=not (flags & _NO_FOLLOW or is_exclusive))
        node = place.node
        if _NAMELESS and flags & _NAMELESS == _NAMELESS and place.existing_folder():
            return anonymous_file()
        if node and is_exclusive:
            raise failure(errno.EEXIST, place.given)
        if flags & _FOLDER or not flags & os.O_CREAT:
            place.existing_folder() if flags & _FOLDER else place.existing()
        if node and (node.target or (node.is_folder and disk.writes(flags))):
            raise failure(errno.ELOOP if node.target else errno.EISDIR, place.given)
        if node is None or (disk.writes(flags) and stat.S_ISREG(node.seen.st_mode)):
            return _open_for_writing(overlay, place, flags, mode)
        if node.content is not None:
            return _open_content(overlay, place, node.content, flags)
        if node.is_folder:
            overlay.tree.hold(place.path, node)  # So that the descriptor follows it through a rename.
    # Outside the lock, because opening a pipe waits for its other end.
    descriptor = disk.open_descriptor(node.origin, flags & ~os.O_CREAT) if node.origin else anonymous_file()
    overlay.remember(descriptor, place)
    return descriptor


def _open_for_writing(overlay: Overlay, place: Place, flags: int, mode: int) -> int:
    expected, starts_afresh = overlay.expectation(place), place.node is None or bool(flags & os.O_TRUNC)
    if place.node is not None:
        need_writable(place.node, place)
    node = place.node or create(overlay, place, stat.S_IFREG, mode)
    if node.content is None and node.origin and not flags & os.O_TRUNC:
        with disk.open_file(node.origin, "rb") as file:
            node.content = Content(file.read())
    content = node.content = node.content or Content()
    node.facts.pop("st_mtime_ns", None)
    overlay.tree.hold(place.path, node)
    overlay.record(
        lambda: write_out(content, place.path, mode),
        place,
        expects=lambda: expected if content.appended() is None else {},
        matters=lambda: starts_afresh or content.is_changed(),
    )
    place = place._replace(node=node)
    descriptor = _open_content(overlay, place, content, flags)
    overlay.handles[:] = [handle for handle in overlay.handles if handle.is_open() and not _has(handle, descriptor)]
    overlay.handles.append(OpenFile(overlay, place, descriptor, flags, overlay.journal[-1]))
    return descriptor


def _has(handle: object, descriptor: int) -> bool:
    return isinstance(handle, OpenFile) and handle.descriptor == descriptor


def _open_content(overlay: Overlay, place: Place, content: Content, flags: int) -> int:
    if len(overlay.in_use) > _MOST_IN_USE:
        for node in overlay.in_use.keys() - overlay.open_nodes():
            if node.content is not None and node.content.database is None:
                node.content.rest()
            del overlay.in_use[node]
    overlay.in_use[place.existing()] = None
    descriptor = content.open(flags)
    overlay.remember(descriptor, place)
    return descriptor


def write_out(content: Content, path: str, mode: int) -> None:
    """The first change to a file gives it its last content. An append also keeps what others have added since."""
    if content.is_written_out:
        os.utime(path)
        return
    appended = content.appended()
    data = content.read() if appended is None else appended
    with open(path, "wb" if appended is None else "ab", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(data)
    content.is_written_out = True


class OpenFile:
    """The code keeps its file object and its descriptor, and the file behind them is swapped."""

    def __init__(self, overlay: Overlay, place: Place, descriptor: int, flags: int, change: Change) -> None:
        self.overlay: Overlay | None = overlay
        self.place, self.descriptor, self.change = place, descriptor, change
        self.file: Callable[[], IO[Any] | None] = lambda: None
        self._flags = flags & ~(os.O_TRUNC | os.O_EXCL) | os.O_CREAT
        self._identity = disk.identity(descriptor)
        self._position: int | None = None

    def is_open(self) -> bool:
        return disk.identity(self.descriptor) == self._identity

    def settle(self, lasting: bool) -> None:
        with suppress(ValueError):  # The object was closed, and its descriptor kept.
            if file := self.file():
                file.flush()
        if lasting and not self._flags & os.O_APPEND:
            self._position = os.lseek(self.descriptor, 0, os.SEEK_CUR)

    def reopen(self, overlay: Overlay | None) -> None:
        fresh = os.open(self.place.path, self._flags, 0o666)
        try:
            os.dup2(fresh, self.descriptor, inheritable=False)
        finally:
            os.close(fresh)
        self._identity = disk.identity(self.descriptor)
        if overlay is not None:
            overlay.remember(self.descriptor, overlay.find(self.place.path))
        file = self.file()
        seek = file.seek if file and not file.closed else lambda *to: os.lseek(self.descriptor, *to)
        seek(0, os.SEEK_END)  # This also drops what the object has read ahead.
        if self._position is not None:
            seek(self._position, os.SEEK_SET)
