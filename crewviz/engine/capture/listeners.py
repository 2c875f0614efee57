"""The subscribers to real kickoffs: `record`, a `recording()` block, or the recorder of a whole process."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar
from weakref import WeakSet

from crewviz.engine.capture.flow_log import FlowLog
from crewviz.engine.capture.kickoff_log import KickoffLog
from crewviz.engine.capture.scope import Scope
from crewviz.engine.patching.threads import InheritedVar
from crewviz.model.capture import Embedded

_Log = TypeVar("_Log", bound=KickoffLog)


@dataclass(eq=False)
class Listener:
    """A subscriber whose functions are called when a kickoff's log starts and changes. With `once`, for one kickoff."""

    on_start: Callable[[KickoffLog], None]
    on_change: Callable[[KickoffLog], None]
    once: bool = False
    is_listening: bool = True
    embedded: list[Embedded] = field(default_factory=list)
    """Embedding requests that were made outside any kickoff, and wait for the next."""

    def subscribe(self) -> None:
        """Subscribe to the kickoffs of the running code, and of the threads that it starts."""
        _listeners.set((*_current(), self))

    def unsubscribe(self) -> None:
        """Unsubscribe from later kickoffs."""
        # Not a reset: a notebook may leave the block in another cell's context.
        self.is_listening = False
        _listeners.set(tuple(_current()) or None)

    def subscribe_to_process(self) -> None:
        """Subscribe to every outermost kickoff in this process, on any thread."""
        _process_listeners.append(self)
        if hasattr(os, "register_at_fork"):
            # A forked child cannot add to its parent's log, so its kickoffs count as outermost.
            os.register_at_fork(after_in_child=_logs_of_this_process.clear)


_listeners = InheritedVar[tuple[Listener, ...]](
    "crewviz_listeners", lambda found: any(each.is_listening for each in found)
)
_process_listeners: list[Listener] = []
_logs_of_this_process = WeakSet[KickoffLog]()


def _current() -> Iterator[Listener]:
    """Yield the listeners that are subscribed to the running code."""
    return (listener for listener in _listeners.get() or () if listener.is_listening)


def listeners_for(scope: Scope | None, flow: FlowLog | None) -> tuple[Listener, ...]:
    """Return the listeners that should get a log of a kickoff which starts in this scope.

    Those that already have the log of the whole Flow get no log of its parts.
    """
    listeners = tuple(_current())
    if listeners or not (scope and scope.log.status == "running" and scope.log in _logs_of_this_process):
        listeners += tuple(_process_listeners)
    return listeners if flow is None else tuple(each for each in listeners if each not in flow.listeners)


def attach_listeners(log: _Log, listeners: tuple[Listener, ...]) -> _Log:
    """Connect a new log to its listeners, tell them that it has started, and return it.

    The log takes over the embedding requests that were waiting for a kickoff.
    """
    told = (log.on_change, *(listener.on_change for listener in listeners))

    def tell_listeners(log: KickoffLog) -> None:
        for tell in told:
            tell(log)

    log.on_change = tell_listeners
    _logs_of_this_process.add(log)
    for event in {id(event): event for listener in listeners for event in listener.embedded}.values():
        log.add(event)
    for listener in listeners:
        listener.embedded = []
        listener.on_start(log)
        if listener.once:
            listener.is_listening = False
    return log
