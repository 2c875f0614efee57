"""The log files that a project opens. Loggers belong to the whole process, but these serve its own runs only."""

from __future__ import annotations

import logging

_Attached = list[tuple[logging.Logger, logging.Handler]]


def _file_handlers() -> _Attached:
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    return [
        (logger, handler)
        for logger in loggers
        if isinstance(logger, logging.Logger)
        for handler in logger.handlers
        if isinstance(handler, logging.FileHandler)
    ]


class LogFiles:
    def __init__(self) -> None:
        self._own: _Attached = []
        self._root_level: int | None = None
        self._callers: tuple[_Attached, int] | None = None

    def __len__(self) -> int:
        return len(self._own)

    def attach(self) -> None:
        self._callers = self._callers or (_file_handlers(), logging.root.level)
        for logger, handler in self._own:
            logger.addHandler(handler)
        if self._root_level is not None:
            logging.root.setLevel(self._root_level)

    def adopt_new(self) -> None:
        callers = self._callers[0] if self._callers else _file_handlers()
        new = [each for each in _file_handlers() if each not in callers and each not in self._own]
        self._own += new
        if any(logger is logging.root for logger, _ in new):
            self._root_level = logging.root.level

    def detach(self) -> None:
        for logger, handler in self._own:
            logger.removeHandler(handler)
        if self._callers and self._root_level is not None:
            logging.root.setLevel(self._callers[1])
        self._callers = None
