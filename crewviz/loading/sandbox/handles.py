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

from crewviz.engine.patching.patch_registry import Layer, patch_registry
from crewviz.engine.patching.wrappers import always, around
from crewviz.loading.sandbox.scratch import Scratch

_LARGEST_COPY = 50 * 2**20
_MAP_FIXED = 0x10


class Handles:
    """The descriptors that a fork inherited, each redirected to a copy of its file or to a dead-end socket."""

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
        patch_registry.hold(self, [around((ThreadPoolExecutor, "submit"), always, _submit_after_fork, Layer.REPLACE)])

    def forget_writes(self) -> None:
        """Take the files' present state as the baseline for `were_written_to`."""
        for copy in self._files:
            os.utime(copy, ns=(0, 0))  # So that a write within the same tick shows.
            self._files[copy] = _size_and_time(copy)

    def were_written_to(self) -> bool:
        """Return whether the fork has written to any file, connection or shared map that it inherited."""
        for end in self._far_ends:
            with suppress(OSError):
                self._has_sent |= bool(end.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT))
        return (
            self._has_sent
            or _were_maps_written_to(self._maps)
            or any(_size_and_time(copy) != then for copy, then in self._files.items())
        )

    def _replace(self, descriptor: int) -> None:
        """Redirect one inherited descriptor to a harmless replacement, under the same number."""
        mode = os.fstat(descriptor).st_mode
        if stat.S_ISREG(mode) or stat.S_ISDIR(mode):
            replacement = self._reopen(descriptor)
        elif stat.S_ISFIFO(mode) or (stat.S_ISSOCK(mode) and not _is_socket_pair(descriptor)):
            near, far = socket.socketpair()
            near.setblocking(os.get_blocking(descriptor))
            self._far_ends.append(far)
            replacement = near.detach()
        elif os.isatty(descriptor):
            replacement = os.open(os.devnull, os.O_RDWR)
        else:
            return  # Event loops are built of socket pairs, epoll and eventfd, and break without them.
        os.dup2(replacement, descriptor, inheritable=False)
        os.close(replacement)

    def _reopen(self, descriptor: int) -> int:
        """Return a new descriptor at the same position: on a copy if the file is writable, or else on the file itself.

        A file that is only read is reopened too, since the parent shares its position.
        """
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
            replacement = os.open(source, flags)
            if stat.S_ISREG(status.st_mode):
                os.lseek(replacement, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
        except OSError:
            return os.open(os.devnull, os.O_RDWR)
        return replacement

    def _copy(self, link: Path, path: Path, *, is_read: bool) -> Path:
        """Copy an open file into the scratch folder, watch the copy for writes, and return its path."""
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
        """Shut each dead-end socket once it is written to, since a client would wait for ever for its reply."""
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


def _is_socket_pair(descriptor: int) -> bool:
    with socket.socket(fileno=os.dup(descriptor)) as each, suppress(OSError):
        return each.family == socket.AF_UNIX and not each.getsockname() and not each.getpeername()
    return False


def _make_maps_private() -> Iterator[bytes]:
    """Remap each shared, writable file mapping as private, and yield its address range.

    A write to a shared map changes its file with no system call. SQLite keeps its write-ahead index in one.
    """
    library = ctypes.CDLL(None)
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        span, permissions, offset, _, _, *path = line.split(maxsplit=5)
        if permissions == b"rw-s" and path and Path(os.fsdecode(path[0])).is_file():
            start, end = (int(each, 16) for each in span.split(b"-"))
            with Path(os.fsdecode(path[0])).open("rb") as file:
                how = (mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | _MAP_FIXED, file.fileno())
                library.mmap(*map(ctypes.c_long, (start, end - start, *how, int(offset, 16))))
            yield span


def _were_maps_written_to(spans: set[bytes]) -> bool:
    """Return whether a private mapping at one of these address ranges has been written to."""
    maps = re.findall(rb"(?ms)^(\w+-\w+) .*?^Anonymous: +(\d+)", Path("/proc/self/smaps").read_bytes()) if spans else ()
    return any(span in spans and size != b"0" for span, size in maps)


def _submit_after_fork(_: object, submit: Callable[..., Any], pool: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Submit a job to a thread pool, first dropping the dead threads and jobs that it inherited from the parent."""
    if not pool._shutdown and not all(thread.is_alive() for thread in list(pool._threads)):
        pool._threads, pool._work_queue, pool._idle_semaphore = set(), queue.SimpleQueue(), threading.Semaphore(0)
    return submit(pool, *args, **kwargs)
