"""Keeps a rehearsal from having side effects: no event, telemetry, print, log line, file or connection."""

from __future__ import annotations

import logging
import socket
import warnings
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from rich.console import Console

from crewviz.engine import compat
from crewviz.engine.capture.scope import Scope, current_scope, enter_scope
from crewviz.engine.patching.patch_registry import Layer, Patch
from crewviz.engine.patching.taps import TapGenerator
from crewviz.engine.patching.wrappers import caller
from crewviz.engine.rehearsal.setup import rehearsal_taps
from crewviz.engine.user_functions import describe, is_users

tap = rehearsal_taps()


@tap(*compat.EVENTS, compat.SENDS_TELEMETRY, compat.SAVE_FILE, compat.SAVE_ARTIFACT)
def skip_side_effect(scope: Scope, /, *args: Any, **kwargs: Any) -> None:
    """Do nothing in place of emitting an event, sending telemetry or saving a file.

    With no events, no listener runs: not the user's, and not CrewAI's for panels, tracing and checkpoints.
    """


@tap(*compat.LISTENER_CLASSES)
def skip_listeners(scope: Scope, /, *args: Any, **kwargs: Any) -> SimpleNamespace:
    """Return an inert object in place of CrewAI's event and trace listeners.

    A kickoff runs the crew's validators again, and they set the verbosity and tracing of the whole process.
    """
    return SimpleNamespace(formatter=SimpleNamespace(), setup_listeners=lambda bus: None)


@tap(compat.PRINT, (Console, "print"), (logging.Logger, "handle"), (warnings, "_showwarnmsg"))
def suppress_output(scope: Scope, /, *args: Any, **kwargs: Any) -> TapGenerator:
    """Drop prints, log records and warnings, except those of the user's own code."""
    if scope.in_users_code:
        yield


@tap((socket.socket, "connect"), (socket.socket, "connect_ex"))
def refuse_connection(scope: Scope, connection: socket.socket, address: Any) -> TapGenerator:
    """Refuse a socket connection, unless the user's own code makes it or it is one end of a socket pair."""
    if (frame := caller()) and "socketpair" in frame.f_code.co_name:  # asyncio's own, on Windows
        yield
    else:
        yield from refuse_host(scope, address)


@tap((socket, "getaddrinfo"))
def refuse_host(scope: Scope, /, host: object, *args: Any, **kwargs: Any) -> TapGenerator:
    """Refuse to reach a host, with a note, unless the user's own code asks.

    This is the last defence, for any route to the outside that the other taps do not know.
    """
    if not scope.in_users_code:
        scope.log.note(f"A connection to {host!r} was refused, so whatever it would have fetched is missing.")
        raise OSError("crewviz: a rehearsal opens no connection")
    yield


@tap(compat.RUN_HOOKS)
def run_or_skip_hooks(
    scope: Scope, /, point: Any, ctx: Any, hooks: list[Any], *args: Any, **kwargs: Any
) -> TapGenerator:
    """Run CrewAI's registered hooks as the user's code if `run_callbacks` is set, or else skip them with a note."""
    if scope.log.runs_functions:
        with enter_scope(scope._replace(in_users_code=True)):
            yield
        return None
    _note_held_back(scope, hooks, f"{point.value} hook")
    return ctx


def _note_held_back(scope: Scope, hooks: list[Any], kind: str) -> None:
    """Add a note for each of the user's hooks that it was not run."""
    for hook in filter(is_users, hooks):
        scope.log.note(f"The {kind} {describe(hook, 'callback').name} was not run. Pass run_callbacks=True to run it.")


class _OlderHooks:
    """A proxy for one of the lists of hooks that older versions of CrewAI copy before they run them."""

    def __init__(self, hooks: list[Any]) -> None:
        self._hooks = hooks

    def __getattr__(self, name: str) -> Any:
        return getattr(self._hooks, name)

    def __len__(self) -> int:
        return len(self._hooks)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._hooks)

    def copy(self) -> list[Any]:
        """Return a copy of the hooks, or an empty list in a rehearsal that holds the user's functions back."""
        if (scope := current_scope()) is None or scope.log.runs_functions:
            return self._hooks.copy()
        _note_held_back(scope, self._hooks, "hook")
        return []


tap += [Patch(hooks, lambda real, slot: _OlderHooks(real), Layer.REPLACE) for hooks in compat.OLD_HOOK_LISTS]
