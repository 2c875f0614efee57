"""The hooks, event listeners and log files that a project registers for the whole process.

They are installed only while that project's own code runs.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from crewviz.engine import compat
from crewviz.engine.features import Name

Entries = list[tuple[Any, Any]]
_Attached = list[tuple[logging.Logger, logging.Handler]]


def finish_events() -> None:
    """Wait for CrewAI's event listeners to finish, on the versions that run them in other threads."""
    getattr(compat.EVENT_BUS.get(), "flush", list)()


def _hooks() -> Entries:
    """Return each of CrewAI's global hooks with its hook point. On older versions the point names a list."""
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


def _handler_tables() -> list[dict[Any, Any]]:
    """Return the dicts in which CrewAI's event bus keeps its listeners, by event type."""
    return [table.get() for table in (*compat.HANDLER_TABLES, compat.OLD_HANDLER_TABLE) if table]


def _listeners(owns: Callable[[str], bool]) -> Entries:
    """Return each (event type, listener) on CrewAI's event bus whose source file `owns` accepts."""
    return [
        (event, handler)
        for table in _handler_tables()
        for event, handlers in list(table.items())
        for handler in handlers
        if hasattr(handler, "__code__") and owns(handler.__code__.co_filename)
    ]


def _remove_listener(event: Any, handler: Any) -> None:
    if off := getattr(compat.EVENT_BUS.get(), "off", None):
        off(event, handler)
        return
    for table in (table for table in _handler_tables() if event in table):
        table[event] = type(table[event])(each for each in table[event] if each is not handler)


def _without(entries: Entries, others: Entries) -> Entries:
    return [entry for entry in entries if entry not in others]


class Registrations:
    """The global hooks and event listeners that one project has registered with CrewAI."""

    def __init__(self) -> None:
        self._hooks: Entries = []
        self._listeners: Entries = []
        self._callers_hooks: Entries = []
        self._callers_listeners: Entries = []

    def adopt_new(self, owns: Callable[[str], bool]) -> None:
        """Remember the hooks and listeners that were added since `installed` was entered as the project's."""
        self._hooks = _without(_hooks(), self._callers_hooks)
        self._listeners = _without(_listeners(owns), self._callers_listeners)

    @contextmanager
    def installed(self, owns: Callable[[str], bool]) -> Iterator[None]:
        """Register the project's hooks and listeners for the block, and remove them afterwards."""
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


def _file_handlers() -> _Attached:
    """Return each (logger, handler) in the process whose handler writes to a file."""
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    return [
        (logger, handler)
        for logger in loggers
        if isinstance(logger, logging.Logger)
        for handler in logger.handlers
        if isinstance(handler, logging.FileHandler)
    ]


class LogFiles:
    """The file handlers that one project has added to the process's loggers."""

    def __init__(self) -> None:
        self._own: _Attached = []
        self._root_level: int | None = None
        self._callers: tuple[_Attached, int] | None = None

    def __len__(self) -> int:
        return len(self._own)

    def attach(self) -> None:
        """Add the project's file handlers and root log level, remembering the caller's."""
        self._callers = self._callers or (_file_handlers(), logging.root.level)
        for logger, handler in self._own:
            logger.addHandler(handler)
        if self._root_level is not None:
            logging.root.setLevel(self._root_level)

    def adopt_new(self) -> None:
        """Remember the file handlers that were added since `attach` as the project's."""
        callers = self._callers[0] if self._callers else _file_handlers()
        new = [each for each in _file_handlers() if each not in callers and each not in self._own]
        self._own += new
        if any(logger is logging.root for logger, _ in new):
            self._root_level = logging.root.level

    def detach(self) -> None:
        """Remove the project's file handlers, and restore the caller's root log level."""
        for logger, handler in self._own:
            logger.removeHandler(handler)
        if self._callers and self._root_level is not None:
            logging.root.setLevel(self._callers[1])
        self._callers = None
