"""What the two processes say to each other."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from crewviz.model.capture import Event
from crewviz.model.errors import CrewvizError
from crewviz.model.flow import FlowOutline
from crewviz.model.outline import CrewOutline

GREETING = b"crewviz is listening\n"
"""Whatever an environment prints as Python starts comes before this."""


@dataclass(frozen=True)
class Job:
    path: Path
    name: str | None
    inputs: dict[str, Any] | None = None
    rehearsal: dict[str, Any] | None = None
    """The options of a `Rehearsal`. None to read the crew's wiring and run nothing."""
    variables: dict[str, str] = field(default_factory=dict)
    import_path: list[str] | None = None
    """The caller's, when the interpreter is the caller's too."""
    patience: float = 0
    """How many seconds without progress mean that the project is stuck."""


class Accepted(NamedTuple):
    """CrewAI is imported, and the project's own code is about to run."""


class Unusable(NamedTuple):
    """This interpreter has no CrewAI that crewviz can drive."""

    reason: str


class Count(NamedTuple):
    """Asks for a number of tokens: the project's environment may have no tokeniser."""

    text: str


class Printed(NamedTuple):
    stream: Literal["stdout", "stderr"]
    text: str


class Happened(NamedTuple):
    events: list[Event]


class Raised(NamedTuple):
    """An exception, whose class the caller's process may not have."""

    module: str
    name: str
    text: str
    traceback: str


class Done(NamedTuple):
    outline: CrewOutline | FlowOutline | None = None
    notes: tuple[str, ...] = ()
    crewai_version: str = ""
    error: CrewvizError | None = None
    """Why there is no outline or run."""
    cause: Raised | None = None
    """What led to `error`, or else what ended the kickoff."""
