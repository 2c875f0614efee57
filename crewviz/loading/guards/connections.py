"""While a project's code runs, connections and subprocesses are refused, and CrewAI sends no telemetry."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from crewviz.engine import compat
from crewviz.loading.attempt import Attempt, current, do_nothing
from crewviz.loading.failures import Refused
from crewviz.loading.guards.waits import cut_waits_short
from crewviz.loading.registrations import finish_events

_CONNECTIONS = ("socket.connect", "socket.sendto", "socket.sendmsg", "socket.bind")
_LOOKUPS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
_PROCESSES = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn", "os.startfile", "os.fork")
_NETWORK = frozenset((*_CONNECTIONS, *_LOOKUPS))
_WATCHED = frozenset((*_NETWORK, *_PROCESSES, "webbrowser.open", "open"))


def refuse_the_outside(attempt: Attempt, *, in_steps: bool = False) -> None:
    _install_audit_hook()
    cut_waits_short(attempt, in_every_thread=in_steps)
    attempt.intercept((os, "system"), _failing_system)
    # Not by its environment variable, which the project may set for itself. Its handlers run in other threads.
    attempt.replace(compat.TELEMETRY_IS_OFF, classmethod(lambda cls: True))
    attempt.intercept(compat.SENDS_TELEMETRY, do_nothing)
    attempt.cleanup.callback(finish_events)


def refuse_strays(is_allowed: Callable[[], bool]) -> None:
    """For good, in a process that makes no real run: a library's thread can outlive the load that started it."""

    def audit(event: str, args: tuple[Any, ...]) -> None:
        if event in _NETWORK and current() is None and not is_allowed() and (action := _action(event, args)):
            raise Refused(f"{action} was refused, as all connections are in a rehearsal")

    sys.addaudithook(audit)


def _failing_system(attempt: Attempt, system: Callable[[str], int], command: str) -> int:
    """`os.system` reports failure by its status, and `os.system("clear")` should not end a load."""
    try:
        return system(command)
    except Refused:
        return 1


@functools.cache
def _install_audit_hook() -> None:
    """Python cannot remove an audit hook, so this one is added once and is idle outside a load."""
    sys.addaudithook(_audit)


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if event not in _WATCHED or (attempt := current()) is None:
        return
    if event == "open":
        if isinstance(args[0], str | Path) and str(args[0]).endswith((".yaml", ".yml")):
            file = Path(args[0]).absolute()
            attempt.yaml_files += [file] if attempt.project.owns(str(file)) else []
    elif action := _action(event, args):
        where = attempt.where()
        attempt.note(f"{action}, at {where}, was refused {attempt.during}.")
        attempt.may_be_retrying()
        attempt.refusals[where] = Refused(
            f"{action} was refused, as all connections and subprocesses are {attempt.during}"
        )
        raise attempt.refusals[where]


def _action(event: str, args: tuple[Any, ...]) -> str | None:
    if event in _LOOKUPS:
        return f"A connection to {_address(args[:2])}" if args[0] else None
    if event in _CONNECTIONS:
        address = args[1]
        if address is None or "socketpair" in sys._getframe(2).f_code.co_name:  # asyncio's own, on Windows.
            return None
        if event == "socket.bind":  # Libraries bind port 0 to see what the machine supports.
            return "Starting a server" if isinstance(address, tuple) and address[1] else None
        return f"A connection to {_address(address)}"
    if event == "webbrowser.open":
        return "Opening a browser"
    # The program's name only: its arguments may hold a key.
    command = args[1] if event in ("subprocess.Popen", "os.spawn") else args[0] if args else "fork"
    words = command if isinstance(command, list | tuple) else os.fsdecode(command).split()
    if list(words[:2]) == ["/bin/sh", "-c"]:
        words = os.fsdecode(words[2]).split()
    program = next((word for word in map(os.fsdecode, words) if "=" not in word), "")
    return f"A subprocess ({Path(program).name})"


def _address(address: Any) -> str:
    parts = address[:2] if isinstance(address, tuple) else [address]
    return ":".join(os.fsdecode(part) if isinstance(part, bytes) else str(part) for part in parts if part)
