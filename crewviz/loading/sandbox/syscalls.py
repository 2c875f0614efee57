"""The Linux system calls that reach outside a process, and the seccomp filters that catch them."""

from __future__ import annotations

import ctypes
import os
import platform
import struct
from collections.abc import Iterable
from typing import Literal, NamedTuple

ALLOW, FAIL, NOTIFY = 0x7FFF0000, 0x00050000, 0x7FC00000
"""A filter's verdicts. `FAIL` has the error's number added to it."""

_MACHINES = {"x86_64": (0, 0xC000003E, 317), "aarch64": (1, 0xC00000B7, 277)}
"""For each machine: its column in the table below, its number in a filter, and its `seccomp` call."""
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_NO_NEW_PRIVILEGES, _SET_FILTER, _NEW_LISTENER = 38, 1, 8
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

Kind = Literal["connection", "program", "contents", "entry", "metadata"]
PathArgument = tuple[int | None, int | None]
"""The positions of a descriptor to start from, and of a path."""
_PLAIN, _AT, _OPEN = [(None, 0)], [(0, 1)], [(0, None)]


class Syscall(NamedTuple):
    """A system call: its numbers on x86-64 and ARM64, what it reaches, and which arguments are paths."""

    name: str
    numbers: tuple[int | None, int | None]
    kind: Kind
    paths: Iterable[PathArgument] = ()
    only_if: tuple[int, int] | None = None
    """The position of an argument, and the bits of which it must have one."""


_TABLE = (
    Syscall("connect", (42, 203), "connection"),
    Syscall("sendto", (44, 206), "connection", only_if=(5, 0xFFFFFFFF)),
    Syscall("sendmsg", (46, 211), "connection"),
    Syscall("sendmmsg", (307, 269), "connection"),
    Syscall("listen", (50, 201), "connection"),
    Syscall("io_uring_setup", (425, 425), "connection"),
    Syscall("execve", (59, 221), "program"),
    Syscall("execveat", (322, 281), "program"),
    Syscall("open", (2, None), "contents", _PLAIN, (1, _WRITING)),
    Syscall("openat", (257, 56), "contents", _AT, (2, _WRITING)),
    Syscall("creat", (85, None), "contents", _PLAIN),
    Syscall("truncate", (76, 45), "contents", _PLAIN),
    Syscall("mkdir", (83, None), "entry", _PLAIN),
    Syscall("mkdirat", (258, 34), "entry", _AT),
    Syscall("mknod", (133, None), "entry", _PLAIN),
    Syscall("mknodat", (259, 33), "entry", _AT),
    Syscall("rmdir", (84, None), "entry", _PLAIN),
    Syscall("unlink", (87, None), "entry", _PLAIN),
    Syscall("unlinkat", (263, 35), "entry", _AT),
    Syscall("rename", (82, None), "entry", [(None, 0), (None, 1)]),
    Syscall("renameat", (264, 38), "entry", [(0, 1), (2, 3)]),
    Syscall("renameat2", (316, 276), "entry", [(0, 1), (2, 3)]),
    Syscall("link", (86, None), "entry", [(None, 0), (None, 1)]),
    Syscall("linkat", (265, 37), "entry", [(0, 1), (2, 3)]),
    Syscall("symlink", (88, None), "entry", [(None, 1)]),
    Syscall("symlinkat", (266, 36), "entry", [(1, 2)]),
    Syscall("chmod", (90, None), "metadata", _PLAIN),
    Syscall("fchmod", (91, 52), "metadata", _OPEN),
    Syscall("fchmodat", (268, 53), "metadata", _AT),
    Syscall("fchmodat2", (452, 452), "metadata", _AT),
    Syscall("chown", (92, None), "metadata", _PLAIN),
    Syscall("fchown", (93, 55), "metadata", _OPEN),
    Syscall("lchown", (94, None), "metadata", _PLAIN),
    Syscall("fchownat", (260, 54), "metadata", _AT),
    Syscall("utime", (132, None), "metadata", _PLAIN),
    Syscall("utimes", (235, None), "metadata", _PLAIN),
    Syscall("futimesat", (261, None), "metadata", _AT),
    Syscall("utimensat", (280, 88), "metadata", _AT),
    Syscall("setxattr", (188, 5), "metadata", _PLAIN),
    Syscall("lsetxattr", (189, 6), "metadata", _PLAIN),
    Syscall("fsetxattr", (190, 7), "metadata", _OPEN),
    Syscall("removexattr", (197, 14), "metadata", _PLAIN),
    Syscall("lremovexattr", (198, 15), "metadata", _PLAIN),
    Syscall("fremovexattr", (199, 16), "metadata", _OPEN),
)


def by_number() -> dict[int, Syscall]:
    """Return the filtered system calls by their number on this machine. Raise `OSError` on an unknown machine."""
    column = _machine()[0]
    return {number: each for each in _TABLE if (number := each.numbers[column]) is not None}


def call(number: int, *arguments: int | bytes | None) -> int:
    """Make a system call that Python has no function for."""
    as_words = (ctypes.c_long(each) if isinstance(each, int) else each for each in (number, *arguments))
    result: int = ctypes.CDLL(None, use_errno=True).syscall(*as_words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def give_up_privileges() -> None:
    """Set `no_new_privs` on this thread, without which only root may confine itself."""
    ctypes.CDLL(None).prctl(*map(ctypes.c_ulong, (_NO_NEW_PRIVILEGES, 1, 0, 0, 0)))


def add_filter(names: Iterable[str], verdict: int) -> int:
    """Give system calls of these names or kinds a seccomp verdict, for this thread and all that it starts.

    For the verdict `NOTIFY`, return the descriptor on which another process is told of each call.
    """
    _, architecture, seccomp = _machine()
    wanted = set(names)
    program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), (_RETURN, 0, 0, FAIL | 1), (_LOAD, 0, 0, 0)]
    for number, each in by_number().items():
        if wanted & {each.name, each.kind}:
            body = [(_RETURN, 0, 0, verdict)]
            if each.only_if:
                position, bits = each.only_if
                body = [(_LOAD, 0, 0, 16 + 8 * position), (_IF_ANY_BIT, 0, 1, bits), *body, (_RETURN, 0, 0, ALLOW)]
            program += [(_IF_EQUAL, 0, len(body), number), *body]
    program.append((_RETURN, 0, 0, ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    give_up_privileges()
    flags = _NEW_LISTENER if verdict == NOTIFY else 0
    return call(seccomp, _SET_FILTER, flags, struct.pack("HP", len(program), ctypes.addressof(code)))


def _machine() -> tuple[int, int, int]:
    """Return this machine's entry in `_MACHINES`, or raise `OSError` if it has none."""
    if platform.machine() not in _MACHINES or struct.calcsize("P") != 8:
        raise OSError(f"The system calls of {platform.machine()} are not known.")
    return _MACHINES[platform.machine()]
