"""Keeps a rehearsal from leaving any mark: no event, telemetry, print, log line, file or connection."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from crewviz.engine.capture.scope import Place, entering
from crewviz.engine.patching.taps import Steps, TapList
from crewviz.engine.user_functions import describe, is_users

tap = TapList("rehearsed")


@tap("crewai.events.event_bus:CrewAIEventsBus", "emit", "aemit", "flush")
@tap("crewai.telemetry.telemetry:Telemetry", "_should_execute_telemetry")
@tap("crewai.task:Task", "_save_file")
@tap("crewai.task:Task", "_save_artifact", optional=True)
def skip(place: Place, *args: Any, **kwargs: Any) -> None:
    """With no events, no listener runs: not the user's, and not CrewAI's for panels, tracing and checkpoints."""


@tap("crewai.crew", "EventListener", "TraceCollectionListener")
def leave_listeners_alone(place: Place, *args: Any, **kwargs: Any) -> SimpleNamespace:
    """A kickoff runs the crew's validators again, and they set the verbosity and tracing of the whole process."""
    return SimpleNamespace(formatter=SimpleNamespace(), setup_listeners=lambda bus: None)


@tap("crewai_core.printer:Printer", "print")
@tap("rich.console:Console", "print")
@tap("logging:Logger", "handle")
@tap("warnings", "_showwarnmsg", optional=True)
def hush(place: Place, /, *args: Any, **kwargs: Any) -> Steps:
    if place.in_users_code:
        yield


@tap("socket", "getaddrinfo")
def stay_offline(place: Place, host: object, *args: Any, **kwargs: Any) -> Steps:
    """A last net, for any route to the outside that the other taps do not know. HTTP clients all look up first."""
    if not place.in_users_code:
        place.watch.note(f"A connection to {host!r} was refused, so whatever it would have fetched is missing.")
        raise OSError("crewviz: a rehearsal opens no connection")
    yield


@tap("crewai.hooks.dispatch", "run_hooks")
def registered_hooks(place: Place, point: Any, ctx: Any, hooks: list[Any], *args: Any, **kwargs: Any) -> Steps:
    if place.stage is not None and place.stage.run_callbacks:
        with entering(place._replace(in_users_code=True)):
            yield
        return None
    for hook in filter(is_users, hooks):
        name = describe(hook, "callback").name
        place.watch.note(f"The {point.value} hook {name} was not run. Pass run_callbacks=True to run it.")
    return ctx
