"""The global hooks and event listeners that a project registers. They apply to its own runs only."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from crewai.events import crewai_event_bus
from crewai.hooks import InterceptionPoint, get_hooks, register_hook, unregister_hook

from crewviz.engine import compat

Entries = list[tuple[Any, Any]]


def _hooks() -> Entries:
    return [(point, hook) for point in InterceptionPoint for hook in get_hooks(point)]


def _listeners(owns: Callable[[str], bool]) -> Entries:
    return [
        (event, handler)
        for table in compat.HANDLER_TABLES
        for event, handlers in list(table.get({}).items())
        for handler in handlers
        if hasattr(handler, "__code__") and owns(handler.__code__.co_filename)
    ]


def _without(entries: Entries, others: Entries) -> Entries:
    return [entry for entry in entries if entry not in others]


class Registrations:
    def __init__(self) -> None:
        self._hooks: Entries = []
        self._listeners: Entries = []
        self._callers_hooks: Entries = []
        self._callers_listeners: Entries = []

    def adopt_new(self, owns: Callable[[str], bool]) -> None:
        self._hooks = _without(_hooks(), self._callers_hooks)
        self._listeners = _without(_listeners(owns), self._callers_listeners)

    @contextmanager
    def installed(self, owns: Callable[[str], bool]) -> Iterator[None]:
        self._callers_hooks, self._callers_listeners = _hooks(), _listeners(owns)
        for point, hook in self._hooks:
            register_hook(point, hook)
        for event, handler in self._listeners:
            crewai_event_bus.on(event)(handler)
        try:
            yield
        finally:
            if self._listeners:
                crewai_event_bus.flush()
            for point, hook in self._hooks:
                unregister_hook(point, hook)
            for event, handler in _without(_listeners(owns), self._callers_listeners):
                crewai_event_bus.off(event, handler)
