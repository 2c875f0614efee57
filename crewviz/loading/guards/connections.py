"""Refuses connections and subprocesses while a project's code runs, and switches CrewAI's telemetry off."""

from __future__ import annotations

import functools
import os
import sys
import traceback
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from crewviz.engine import compat
from crewviz.engine.patching.patch_registry import Layer, patch_registry
from crewviz.engine.patching.wrappers import always, around
from crewviz.engine.stacks import in_library
from crewviz.loading.attempt import Attempt, current_attempt, do_nothing
from crewviz.loading.guards.waits import cut_waits_short
from crewviz.loading.registrations import finish_events
from crewviz.loading.sandbox.state import Refused, current_sandbox, whole_process_is_sandboxed

_CONNECTIONS = ("socket.connect", "socket.sendto", "socket.sendmsg", "socket.bind")
_LOOKUPS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
_PROCESSES = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn", "os.startfile", "os.fork")
_MULTIPROCESSING = "crewviz.multiprocessing"
_WATCHED = frozenset((*_CONNECTIONS, *_LOOKUPS, *_PROCESSES, "os.forkpty", _MULTIPROCESSING, "webbrowser.open", "open"))


def _announce_process(_: object, start: Callable[..., None], process: BaseProcess) -> None:
    """Raise an audit event, which Python does not, and then start a `multiprocessing` process."""
    sys.audit(_MULTIPROCESSING, "multiprocessing")
    start(process)


_ANNOUNCE_PROCESSES = [around((BaseProcess, "start"), always, _announce_process, Layer.LOADING)]


def refuse_connections(attempt: Attempt, *, in_steps: bool = False) -> None:
    """Refuse connections and subprocesses, shorten sleeps and switch telemetry off, until the attempt ends.

    `in_steps` is for a Flow's steps, which run in threads of CrewAI's.
    """
    watch_connections()
    patch_registry.hold(attempt, _ANNOUNCE_PROCESSES)
    cut_waits_short(attempt, in_every_thread=in_steps)
    attempt.intercept((os, "system"), _system_or_failure_status)
    # Not by its environment variable, which the project may set for itself. Its handlers run in other threads.
    attempt.replace(compat.TELEMETRY_IS_OFF, classmethod(lambda cls: True))
    attempt.intercept(compat.SENDS_TELEMETRY, do_nothing)
    attempt.cleanup.callback(finish_events)


def _system_or_failure_status(attempt: Attempt, system: Callable[[str], int], command: str) -> int:
    """Call `os.system`, and return status 1 if it is refused: `os.system("clear")` should not end a load."""
    try:
        return system(command)
    except Refused:
        return 1


@functools.cache
def watch_connections() -> None:
    """Install the audit hook that refuses connections and subprocesses.

    Python cannot remove an audit hook, so this one is added once and is idle outside a load or a sandbox.
    """
    sys.addaudithook(_audit)


def _audit(event: str, args: tuple[Any, ...]) -> None:
    """Raise `Refused` for an audit event that connects or starts a process, and record the YAML files opened."""
    if event not in _WATCHED:
        return
    attempt = current_attempt()
    if event == "open":
        if attempt and isinstance(args[0], str | Path) and str(args[0]).endswith((".yaml", ".yml")):
            file = Path(args[0]).absolute()
            attempt.yaml_files += [file] if attempt.project.owns(str(file)) else []
    elif attempt and not attempt.project.for_real and (action := _describe_action(event, args)):
        raise _record_refusal(attempt, action)
    elif _is_kept_offline() and (action := _describe_action(event, args)):
        raise Refused(f"{action} was refused, as all connections and subprocesses are in a rehearsal")


def _is_kept_offline() -> bool:
    """Return whether the whole process is a sandbox that may not connect.

    That goes for every thread: a library's can outlive the load that started it.
    """
    return whole_process_is_sandboxed() and (sandbox := current_sandbox()) is not None and not sandbox.may_connect


def _record_refusal(attempt: Attempt, action: str) -> Refused:
    """Note that `action` was refused at the project's current line, and return the error to raise."""
    where = attempt.where()
    attempt.note(f"{action}, at {where}, was refused {attempt.during}.")
    if (sandbox := current_sandbox()) and not _is_importing_a_library():
        sandbox.effects[f"was refused {action[0].lower()}{action[1:]}"] = None
    attempt.report_possible_retry()
    attempt.refusals[where] = Refused(f"{action} was refused, as all connections and subprocesses are {attempt.during}")
    return attempt.refusals[where]


def _is_importing_a_library() -> bool:
    """Return whether the running code belongs to a library's import, and not to a call by the project.

    Libraries look for updates and send analytics as they are imported, and the project does not miss either.
    """
    for frame, _ in traceback.walk_stack(None):
        if not in_library(frame.f_code.co_filename):
            return False
        if frame.f_code.co_name == "<module>":
            break
    return True


def _describe_action(event: str, args: tuple[Any, ...]) -> str | None:
    """Describe an audit event as a phrase such as "A connection to host:443", or return None if it is harmless."""
    if event in _LOOKUPS:
        return f"A connection to {_format_address(args[:2])}" if args[0] else None
    if event in _CONNECTIONS:
        address = args[1]
        if address is None or "socketpair" in sys._getframe(2).f_code.co_name:  # asyncio's own, on Windows.
            return None
        if event == "socket.bind":  # Libraries bind port 0 to see what the machine supports.
            return "Starting a server" if isinstance(address, tuple) and address[1] else None
        return f"A connection to {_format_address(address)}"
    if event == "webbrowser.open":
        return "Opening a browser"
    # The program's name only: its arguments may hold a key.
    command = args[1] if event in ("subprocess.Popen", "os.spawn") else args[0] if args else "fork"
    words = command if isinstance(command, list | tuple) else os.fsdecode(command).split()
    if list(words[:2]) == ["/bin/sh", "-c"]:
        words = os.fsdecode(words[2]).split()
    program = next((word for word in map(os.fsdecode, words) if "=" not in word), "")
    return f"A subprocess ({Path(program).name})"


def _format_address(address: Any) -> str:
    parts = address[:2] if isinstance(address, tuple) else [address]
    return ":".join(os.fsdecode(part) if isinstance(part, bytes) else str(part) for part in parts if part)
