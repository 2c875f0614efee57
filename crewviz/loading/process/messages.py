"""What the caller and a sandboxed process say to each other."""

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
"""Whatever an environment prints as Python starts comes before this."""


@dataclass(frozen=True)
class Job:
    path: Path
    name: str | None
    inputs: dict[str, Any] | None = None
    rehearsal: RehearsalOptions | None = None
    """None to read the crew's wiring and run nothing."""
    scratch: Scratch | None = None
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
    pickled: bytes | None = None
    """From a fork, whose classes the caller does have."""

    @classmethod
    def describing(cls, error: BaseException, *, in_fork: bool) -> Raised:
        pickled = None
        with suppress(Exception):  # It may hold anything.
            pickled = pickle.dumps(error) if in_fork else None
        stack = "".join(traceback.format_exception(error))
        return cls(type(error).__module__, type(error).__name__, str(error), stack, pickled)

    def rebuilt(self) -> BaseException:
        """As the same kind of exception if it can be, with the other process's traceback as its cause."""
        error: BaseException = Exception(f"{self.name}: {self.text}")
        with suppress(Exception):  # A few want more than a message.
            if self.module == "builtins":
                error = getattr(builtins, self.name)(self.text)
        with suppress(Exception):
            if self.pickled and str(same := pickle.loads(self.pickled)) == self.text:
                error = same
        error.__cause__ = Exception(f"In the project's process:\n{self.traceback}")
        return error


class Done(NamedTuple):
    outline: CrewOutline | FlowOutline | None = None
    notes: tuple[str, ...] = ()
    crewai_version: str = ""
    error: CrewvizError | None = None
    """Why there is no outline or run."""
    cause: Raised | None = None
    """What led to `error`, or else what ended the kickoff."""
    effects: tuple[str, ...] = ()
    """What the code changed or was refused, each as the end of a sentence about it."""
    changed: tuple[Path, ...] = ()
    """The files that it changed, or tried to."""
    is_confined: bool = False
    used_open_handle: bool = False
    """Whether it wrote to a file or a connection that the caller has open."""
    needs_confinement: bool = False
    """After a trial: whether Python's own refusals might not hold the same code."""

    def failure(self) -> BaseException | None:
        """What ended the kickoff early. Raises the reason why there was no kickoff."""
        cause = self.cause and self.cause.rebuilt()
        if self.error is not None:
            raise self.error from cause
        return cause
