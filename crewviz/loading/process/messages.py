"""The messages that pass between the caller and a sandboxed process."""

from __future__ import annotations

import builtins
import pickle
import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from crewviz.loading.sandbox.scratch import Scratch
from crewviz.model.capture import Event
from crewviz.model.errors import CrewvizError
from crewviz.model.flow import FlowOutline
from crewviz.model.outline import CrewOutline
from crewviz.model.rehearsal_options import RehearsalOptions

GREETING = b"crewviz is listening\n"
"""The line after which a child's messages begin. Whatever Python prints as it starts comes before."""


@dataclass(frozen=True)
class Job:
    """A request that a worker open a path, and read or rehearse its crew or Flow."""

    path: Path
    name: str | None
    inputs: dict[str, Any] | None = None
    rehearsal: RehearsalOptions | None = None
    """The rehearsal's options, or None to read the outline and run nothing."""
    scratch: Scratch | None = None
    variables: dict[str, str] = field(default_factory=dict)
    import_path: list[str] | None = None
    """The caller's `sys.path`, when the interpreter is the caller's too."""
    patience: float = 0
    """How many seconds without progress mean that the project is stuck."""


class Accepted(NamedTuple):
    """The message that CrewAI is imported, and the project's own code is about to run."""


class Unusable(NamedTuple):
    """The message that this interpreter has no CrewAI that crewviz can drive."""

    reason: str


class CountTokens(NamedTuple):
    """A request that the caller count a text's tokens: the project's environment may have no tokeniser."""

    text: str


class Printed(NamedTuple):
    """Text that the sandboxed code printed, for the caller to print."""

    stream: Literal["stdout", "stderr"]
    text: str


class NewEvents(NamedTuple):
    """The events that a rehearsal has captured since the last such message."""

    events: list[Event]


class RemoteError(NamedTuple):
    """An exception from the sandboxed process, as data, since the caller may not have its class."""

    module: str
    name: str
    text: str
    traceback: str
    pickled: bytes | None = None
    """The exception itself, if it is from a fork, whose classes the caller does have."""

    @classmethod
    def from_exception(cls, error: BaseException, *, in_fork: bool) -> RemoteError:
        """Describe an exception for sending. A fork sends the pickled exception too."""
        pickled = None
        with suppress(Exception):  # It may hold anything.
            pickled = pickle.dumps(error) if in_fork else None
        stack = "".join(traceback.format_exception(error))
        return cls(type(error).__module__, type(error).__name__, str(error), stack, pickled)

    def to_exception(self) -> BaseException:
        """Rebuild the exception, in its own class if possible, with the child's traceback as its cause."""
        error: BaseException = Exception(f"{self.name}: {self.text}")
        with suppress(Exception):  # A few want more than a message.
            if self.module == "builtins":
                error = getattr(builtins, self.name)(self.text)
        with suppress(Exception):
            if self.pickled and str(same := pickle.loads(self.pickled)) == self.text:
                error = same
        error.__cause__ = Exception(f"In the project's process:\n{self.traceback}")
        return error


class WorkResult(NamedTuple):
    """The result of a piece of sandboxed work: an outline or an error, with notes and side effects."""

    outline: CrewOutline | FlowOutline | None = None
    notes: tuple[str, ...] = ()
    crewai_version: str = ""
    error: CrewvizError | None = None
    """Why there is no outline or run."""
    cause: RemoteError | None = None
    """What led to `error`, or else what ended the kickoff."""
    effects: tuple[str, ...] = ()
    """What the code changed or was refused, each as the end of a sentence about it."""
    changed: tuple[Path, ...] = ()
    """The files that the code changed, or tried to."""
    is_confined: bool = False
    used_open_handle: bool = False
    """Whether the code wrote to a file or a connection that the caller has open."""
    needs_confinement: bool = False
    """After a trial: whether Python's own refusals might not hold the same code."""

    def failure(self) -> BaseException | None:
        """Return the exception that ended the kickoff early, if any. Raise `error` if there was no kickoff."""
        cause = self.cause and self.cause.to_exception()
        if self.error is not None:
            raise self.error from cause
        return cause
