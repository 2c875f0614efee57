"""The errors that crewviz raises. Each message names the cause and the remedy."""

from __future__ import annotations

from typing import Any


class CrewvizError(Exception):
    """The base of every error that crewviz raises."""


class InputError(CrewvizError, ValueError):
    """An argument cannot be used: not a crew, an unknown task, an answer that does not fit."""


class EngineError(CrewvizError):
    """The installed CrewAI is one that crewviz cannot drive safely."""


class LoadError(CrewvizError):
    """A crew could not be loaded from disk."""


class RunFileError(CrewvizError):
    """A run file could not be read or written."""


class RunFailed(CrewvizError):
    """A kickoff failed. `run` holds the `Run` up to the failure, and `__cause__` the engine's error."""

    def __init__(self, message: str, run: Any = None) -> None:
        super().__init__(message)
        self.run = run
