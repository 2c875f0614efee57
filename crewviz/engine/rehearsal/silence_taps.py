"""Keeps a rehearsal from leaving any mark: no event, telemetry, print, log line, file or connection."""

from __future__ import annotations

import logging
import socket
import warnings
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from rich.console import Console

from crewviz.engine import compat
from crewviz.engine.capture.scope import Scope, current_scope, entering
from crewviz.engine.patching.switchboard import Layer, Patch
from crewviz.engine.patching.taps import Steps
from crewviz.engine.patching.wrappers import caller
from crewviz.engine.rehearsal.setup import rehearsal_taps
from crewviz.engine.user_functions import describe, is_users

tap = rehearsal_taps()


@tap(*compat.EVENTS, compat.SENDS_TELEMETRY, compat.SAVE_FILE, compat.SAVE_ARTIFACT)
def skip(scope: Scope, /, *args: Any, **kwargs: Any) -> None:
    """With no events, no listener runs: not the user's, and not CrewAI's for panels, tracing and checkpoints."""


@tap(*compat.LISTENER_CLASSES)
def leave_listeners_alone(scope: Scope, /, *args: Any, **kwargs: Any) -> SimpleNamespace:
    """A kickoff runs the crew's validators again, and they set the verbosity and tracing of the whole process."""
    return SimpleNamespace(formatter=SimpleNamespace(), setup_listeners=lambda bus: None)


@tap(compat.PRINT, (Console, "print"), (logging.Logger, "handle"), (warnings, "_showwarnmsg"))
def hush(scope: Scope, /, *args: Any, **kwargs: Any) -> Steps:
    if scope.in_users_code:
        yield


@tap((socket.socket, "connect"), (socket.socket, "connect_ex"))
def stay_unconnected(scope: Scope, connection: socket.socket, address: Any) -> Steps:
    if (frame := caller()) and "socketpair" in frame.f_code.co_name:  # asyncio's own, on Windows
        yield
    else:
        yield from stay_offline(scope, address)


@tap((socket, "getaddrinfo"))
def stay_offline(scope: Scope, /, host: object, *args: Any, **kwargs: Any) -> Steps:
    """A last net, for any route to the outside that the other taps do not know."""
    if not scope.in_users_code:
        scope.log.note(f"A connection to {host!r} was refused, so whatever it would have fetched is missing.")
        raise OSError("crewviz: a rehearsal opens no connection")
    yield


@tap(compat.RUN_HOOKS)
def registered_hooks(scope: Scope, /, point: Any, ctx: Any, hooks: list[Any], *args: Any, **kwargs: Any) -> Steps:
    if scope.log.runs_functions:
        with entering(scope._replace(in_users_code=True)):
            yield
        return None
    _note_held_back(scope, hooks, f"{point.value} hook")
    return ctx


def _note_held_back(scope: Scope, hooks: list[Any], kind: str) -> None:
    for hook in filter(is_users, hooks):
        scope.log.note(f"The {kind} {describe(hook, 'callback').name} was not run. Pass run_callbacks=True to run it.")


class _OlderHooks:
    """Stands for a list of hooks, which older versions of CrewAI copy before they run them."""

    def __init__(self, hooks: list[Any]) -> None:
        self._hooks = hooks

    def __getattr__(self, name: str) -> Any:
        return getattr(self._hooks, name)

    def __len__(self) -> int:
        return len(self._hooks)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._hooks)

    def copy(self) -> list[Any]:
        if (scope := current_scope()) is None or scope.log.runs_functions:
            return self._hooks.copy()
        _note_held_back(scope, self._hooks, "hook")
        return []


tap += [Patch(hooks, lambda real, slot: _OlderHooks(real), Layer.REPLACE) for hooks in compat.OLD_HOOK_LISTS]
