"""Cuts a forked process off from the files, connections and threads that its parent has open."""

from __future__ import annotations

import ctypes
import fcntl
import mmap
import os
import queue
import re
import selectors
import socket
import stat
import threading
from collections.abc import Callable, Container, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from crewviz.engine.patching.switchboard import Layer, switchboard
from crewviz.engine.patching.wrappers import always, around
from crewviz.loading.sandbox.scratch import Scratch

_LARGEST_COPY = 50 * 2**20
_MAP_FIXED = 0x10


class Handles:
    """Each descriptor keeps its number, and leads to a stand-in: a file's copy, or a connection to nobody."""

    def __init__(self, scratch: Scratch, own: Container[int]) -> None:
        self._scratch = scratch
        self._files: dict[int, tuple[int, int]] = {}
        self._far_ends: list[socket.socket] = []
        self._has_sent = False
        descriptors = [int(entry.name) for entry in Path("/proc/self/fd").iterdir()]
        for descriptor in [each for each in descriptors if each > 2 and each not in own and _is_open(each)]:
            self._replace(descriptor)
        self._maps = set(_make_maps_private())
        threading.Thread(target=self._hang_up_on_use, name="crewviz-handles", daemon=True).start()
        switchboard.hold(self, [around((ThreadPoolExecutor, "submit"), always, _submit, Layer.REPLACE)])

    def forget_writes(self) -> None:
        for copy in self._files:
            os.utime(copy, ns=(0, 0))  # So that a write within the same tick shows.
            self._files[copy] = _size_and_time(copy)

    def were_written_to(self) -> bool:
        for end in self._far_ends:
            with suppress(OSError):
                self._has_sent |= bool(end.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT))
        return (
            self._has_sent
            or _have_own_pages(self._maps)
            or any(_size_and_time(copy) != then for copy, then in self._files.items())
        )

    def _replace(self, descriptor: int) -> None:
        mode = os.fstat(descriptor).st_mode
        if stat.S_ISREG(mode) or stat.S_ISDIR(mode):
            stand_in = self._reopened(descriptor)
        elif stat.S_ISFIFO(mode) or (stat.S_ISSOCK(mode) and not _is_pair(descriptor)):
            near, far = socket.socketpair()
            near.setblocking(os.get_blocking(descriptor))
            self._far_ends.append(far)
            stand_in = near.detach()
        elif os.isatty(descriptor):
            stand_in = os.open(os.devnull, os.O_RDWR)
        else:
            return  # Event loops are built of socket pairs, epoll and eventfd, and break without them.
        os.dup2(stand_in, descriptor, inheritable=False)
        os.close(stand_in)

    def _reopened(self, descriptor: int) -> int:
        """Also one that is only read, since the parent shares its position."""
        link = Path(f"/proc/self/fd/{descriptor}")
        flags = fcntl.fcntl(descriptor, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_APPEND)
        path, status = link.readlink(), os.fstat(descriptor)
        try:
            if not flags & os.O_ACCMODE:
                source = self._scratch.copy_of(path) if stat.S_ISDIR(status.st_mode) else link
            elif status.st_size > _LARGEST_COPY and flags & os.O_RDWR:
                source, flags = link, os.O_RDONLY
            else:
                source = self._copy(link, path, is_read=bool(flags & os.O_RDWR))
            stand_in = os.open(source, flags)
            if stat.S_ISREG(status.st_mode):
                os.lseek(stand_in, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
        except OSError:
            return os.open(os.devnull, os.O_RDWR)
        return stand_in

    def _copy(self, link: Path, path: Path, *, is_read: bool) -> Path:
        copy = self._scratch.copy_of(path)
        self._scratch.make_writable(copy, keeps_contents=is_read)
        if not copy.exists():  # A temporary file has no name.
            copy = self._scratch.folder / f"descriptor-{link.name}"
            copy.write_bytes(link.read_bytes() if is_read else b"")
        if not copy.resolve().is_relative_to(self._scratch.folder):
            raise OSError(f"{path} could not be copied")
        self._files[os.open(copy, os.O_WRONLY)] = (0, 0)
        return copy

    def _hang_up_on_use(self) -> None:
        """A client that has sent its request would wait for ever."""
        with selectors.PollSelector() as selector:
            for end in self._far_ends:
                selector.register(end, selectors.EVENT_READ)
            while selector.get_map():
                for key, _ in selector.select():
                    self.were_written_to()
                    selector.unregister(key.fileobj)
                    with suppress(OSError):
                        key.fileobj.shutdown(socket.SHUT_RDWR)  # type: ignore[union-attr]


def _is_open(descriptor: int) -> bool:
    return os.path.lexists(f"/proc/self/fd/{descriptor}")


def _size_and_time(descriptor: int) -> tuple[int, int]:
    return (status := os.fstat(descriptor)).st_size, status.st_mtime_ns


def _is_pair(descriptor: int) -> bool:
    with socket.socket(fileno=os.dup(descriptor)) as each, suppress(OSError):
        return each.family == socket.AF_UNIX and not each.getsockname() and not each.getpeername()
    return False


def _make_maps_private() -> Iterator[bytes]:
    """A write to a shared map changes its file with no system call. SQLite keeps its write-ahead index in one."""
    library = ctypes.CDLL(None)
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        span, permissions, offset, _, _, *path = line.split(maxsplit=5)
        if permissions == b"rw-s" and path and Path(os.fsdecode(path[0])).is_file():
            start, end = (int(each, 16) for each in span.split(b"-"))
            with Path(os.fsdecode(path[0])).open("rb") as file:
                how = (mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | _MAP_FIXED, file.fileno())
                library.mmap(*map(ctypes.c_long, (start, end - start, *how, int(offset, 16))))
            yield span


def _have_own_pages(spans: set[bytes]) -> bool:
    """Whether one of these private maps has been written to."""
    maps = re.findall(rb"(?ms)^(\w+-\w+) .*?^Anonymous: +(\d+)", Path("/proc/self/smaps").read_bytes()) if spans else ()
    return any(span in spans and size != b"0" for span, size in maps)


def _submit(_: object, submit: Callable[..., Any], pool: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A pool still counts on the parent's threads, and holds the parent's jobs."""
    if not pool._shutdown and not all(thread.is_alive() for thread in list(pool._threads)):
        pool._threads, pool._work_queue, pool._idle_semaphore = set(), queue.SimpleQueue(), threading.Semaphore(0)
    return submit(pool, *args, **kwargs)
