"""The global hooks and event listeners that a project registers. They apply to its own runs only."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from crewviz.engine import compat
from crewviz.engine.features import Name

Entries = list[tuple[Any, Any]]


def finish_events() -> None:
    """Wait for the listeners, on the versions that run them in other threads."""
    getattr(compat.EVENT_BUS.get(), "flush", list)()


def _hooks() -> Entries:
    """Each with its point, which on older versions is the name of the list that holds it."""
    if compat.HOOK_POINTS:
        return [(point, hook) for point in compat.HOOK_POINTS.get() for hook in compat.HOOKS_AT.get()(point)]
    return [(point, hook) for point in compat.OLD_HOOK_LISTS for hook in point.get(())]


def _add_hook(point: Any, hook: Any) -> None:
    point.get().append(hook) if isinstance(point, Name) else compat.ADD_HOOK.get()(point, hook)


def _remove_hook(point: Any, hook: Any) -> None:
    if not isinstance(point, Name):
        compat.REMOVE_HOOK.get()(point, hook)
    elif hook in point.get():
        point.get().remove(hook)


def _tables() -> list[dict[Any, Any]]:
    return [table.get() for table in (*compat.HANDLER_TABLES, compat.OLD_HANDLER_TABLE) if table]


def _listeners(owns: Callable[[str], bool]) -> Entries:
    return [
        (event, handler)
        for table in _tables()
        for event, handlers in list(table.items())
        for handler in handlers
        if hasattr(handler, "__code__") and owns(handler.__code__.co_filename)
    ]


def _remove_listener(event: Any, handler: Any) -> None:
    if off := getattr(compat.EVENT_BUS.get(), "off", None):
        off(event, handler)
        return
    for table in (table for table in _tables() if event in table):
        table[event] = type(table[event])(each for each in table[event] if each is not handler)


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
            _add_hook(point, hook)
        for event, handler in self._listeners:
            compat.EVENT_BUS.get().on(event)(handler)
        try:
            yield
        finally:
            if self._listeners:
                finish_events()
            for point, hook in self._hooks:
                _remove_hook(point, hook)
            for event, handler in _without(_listeners(owns), self._callers_listeners):
                _remove_listener(event, handler)
