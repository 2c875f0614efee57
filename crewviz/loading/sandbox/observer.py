"""Lists and refuses each system call by which a fork reaches outside its scratch folder.

Confinement alone tells nobody when compiled code is refused and carries on. That has to be known before the code is run
again in the caller's process, where nothing confines it.
"""

from __future__ import annotations

import errno
import fcntl
import os
import select
import socket
import struct
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from crewviz.loading.sandbox import confinement, syscalls

_RECEIVE, _ANSWER, _GO_ON = 0xC0502100, 0xC0182101, 1
_NOTICE = struct.Struct("QIIiIQ6Q")
_WORKING_FOLDER = -100
_LONGEST_PATH = 4096
# The C library asks these services for a user's name.
_NAME_SERVICES = (b"/nscd/", b"/systemd/", b"/sss/")


class Observer:
    """The parent's supervisor of a fork's system calls, through seccomp notifications.

    Make it before the fork. The child calls `install_filter`, and the parent `start`.
    """

    def __init__(self, folder: Path) -> None:
        self.refused: dict[str, None] = {}
        self.is_listening = False
        self._folder = folder
        self._parents_end, self.childs_end = socket.socketpair()

    def install_filter(self) -> bool:
        """In the child, install the seccomp filter that reports to the parent. Return whether the system allows it."""
        # The filter covers sending, so a thread from before it hands the descriptor over.
        listeners: list[int] = []
        is_ready = threading.Event()

        def hand_over() -> None:
            is_ready.wait()
            socket.send_fds(self.childs_end, [b"."], listeners)

        (thread := threading.Thread(target=hand_over)).start()
        with suppress(OSError):
            kinds = ("connection", "program", "contents", "entry", "metadata")
            listeners += [syscalls.add_filter(kinds, syscalls.NOTIFY)] if confinement.is_enabled() else []
        is_ready.set()
        thread.join()
        for listener in listeners:
            os.close(listener)
        return bool(listeners)

    def start(self) -> None:
        """In the parent, receive the filter's descriptor from the child, and answer its system calls on a thread."""
        self.childs_end.close()
        with self._parents_end:
            listeners = socket.recv_fds(self._parents_end, 1, 1)[1]
        for listener in listeners:
            self.is_listening = True
            threading.Thread(target=self._listen, args=(listener,), name="crewviz-observer", daemon=True).start()

    def _listen(self, listener: int) -> None:
        """Answer the child's filtered system calls until the child ends."""
        waiting = select.poll()
        waiting.register(listener, select.POLLIN)
        while waiting.poll()[0][1] & select.POLLIN:
            with suppress(OSError):  # The child may have been killed meanwhile.
                self._answer(listener)
        os.close(listener)

    def _answer(self, listener: int) -> None:
        """Read one filtered system call of the child's, and let it go on or record and refuse it."""
        fcntl.ioctl(listener, _RECEIVE, notice := bytearray(_NOTICE.size))
        number_of_notice, thread, _, number, _, _, *arguments = _NOTICE.unpack(notice)
        try:
            refusals = list(self._refusals(Path(f"/proc/{thread}"), syscalls.by_number()[number], arguments))
        except OSError:
            refusals = ["a system call that could not be read"]
        self.refused.update(dict.fromkeys(filter(None, refusals)))
        answer = (-errno.EACCES, 0) if refusals else (0, _GO_ON)
        fcntl.ioctl(listener, _ANSWER, struct.pack("QqiI", number_of_notice, 0, *answer))

    def _refusals(self, process: Path, call: syscalls.Syscall, arguments: list[int]) -> Iterator[str]:
        """Yield a phrase for each reason to refuse a system call. An empty one is a refusal that needs no note."""
        if call.kind == "connection":
            address = _read_memory(process, arguments[1], arguments[2]) if call.name == "connect" else b""
            is_routine = call.name == "io_uring_setup" or any(each in address for each in _NAME_SERVICES)
            yield "" if is_routine else "a connection"
        elif call.kind == "program":
            yield "a subprocess"
        for start, name in call.paths:
            path = _read_path_argument(
                process, None if start is None else arguments[start], 0 if name is None else arguments[name]
            )
            real = path.parent.resolve() / path.name if call.kind == "entry" else path.resolve()
            if not (real.is_relative_to(self._folder) or _is_harmless(call, real)):
                yield f"a change to {real}"


def _is_harmless(call: syscalls.Syscall, path: Path) -> bool:
    """Return whether a system call on this path would change no real file."""
    if call.name.startswith("mkdir"):
        return path.exists()
    if call.name.startswith(("unlink", "rmdir")) and not os.path.lexists(path):
        return True
    return path.parts[1:2] in (("dev",), ("proc",))


def _read_path_argument(process: Path, descriptor: int | None, address: int) -> Path:
    """Read a system call's path argument from the child's memory, and make it absolute."""
    name = Path(os.fsdecode(_read_memory(process, address, _LONGEST_PATH).partition(b"\0")[0]) if address else "")
    if name.is_absolute():
        return name
    start = _WORKING_FOLDER if descriptor is None else struct.unpack("i", struct.pack("I", descriptor & 0xFFFFFFFF))[0]
    return (process / ("cwd" if start == _WORKING_FOLDER else f"fd/{start}")).readlink() / name


def _read_memory(process: Path, address: int, size: int) -> bytes:
    """Read bytes from the memory of the process whose `/proc` folder is given."""
    with (process / "mem").open("rb", buffering=0) as memory:
        return os.pread(memory.fileno(), min(size, _LONGEST_PATH), address)
