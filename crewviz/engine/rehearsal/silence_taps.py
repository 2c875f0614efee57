"""Keeps a rehearsal from leaving any mark: no event, telemetry, print, log line, file or connection."""

from __future__ import annotations

import logging
import socket
import warnings
from types import SimpleNamespace
from typing import Any

from rich.console import Console

from crewviz.engine import compat
from crewviz.engine.capture.scope import Scope, entering
from crewviz.engine.patching.taps import Steps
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


@tap((socket, "getaddrinfo"))
def stay_offline(scope: Scope, /, host: object, *args: Any, **kwargs: Any) -> Steps:
    """A last net, for any route to the outside that the other taps do not know. HTTP clients all look up first."""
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
    for hook in filter(is_users, hooks):
        name = describe(hook, "callback").name
        scope.log.note(f"The {point.value} hook {name} was not run. Pass run_callbacks=True to run it.")
    return ctx
