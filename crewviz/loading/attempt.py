"""One attempt at running a project's code: what it met, and what it yielded."""

from __future__ import annotations

import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any, NoReturn

from crewviz.analysis.wording import error_text
from crewviz.engine.patching.switchboard import Layer, Patch, Target, switchboard
from crewviz.engine.patching.threads import FOLLOW_THREADS, Inherited
from crewviz.engine.patching.wrappers import Body, around, caller
from crewviz.loading.failures import causes
from crewviz.loading.find.crew_locations import CrewLocation
from crewviz.loading.project import Project
from crewviz.loading.sandbox.state import Refused, current_sandbox
from crewviz.model.errors import LoadError
from crewviz.model.outline import MisspeltContext

if TYPE_CHECKING:
    from crewai import Crew, Task

THREAD_GRACE_SECONDS = 2.0


class Stop(BaseException):
    """Unwinds the user's code at its first kickoff. Not an Exception, so that `except Exception` lets it by."""


@dataclass(frozen=True)
class Halt:
    """Where the code was stopped, and the crew that it was about to kick off, if any."""

    what: str
    where: str
    crew: Crew | None
    inputs: dict[str, Any]
    flow: Any = None


@dataclass(frozen=True)
class Built:
    """A crew, and the line that constructed it."""

    crew: Crew
    filename: str
    line: int


@dataclass
class BuiltTask:
    """A task, and what its constructor was given."""

    task: Task
    config: dict[str, Any]
    first_context: object
    has_context_argument: bool
    python_line: str | None
    config_line: str | None = None


@dataclass(eq=False)
class Attempt:
    project: Project
    supplied_variables: frozenset[str] = frozenset()
    wanted: CrewLocation | None = None
    passes_other_kickoffs: bool = False
    """Whether a kickoff of any crew but the wanted one gets a stand-in result, so that the code goes on."""
    during: str = "while loading"
    inner_functions: list[Callable[..., Any]] = field(default_factory=list)
    """Those of the wanted location, as the code defines them."""
    guessed_keys: bool = False
    """Whether the code ran on something made up that could decide which inputs its kickoff gets."""
    callers_error: BaseException | None = field(default_factory=lambda: sys.exc_info()[1])
    """What the caller was handling, if it loads inside an `except`. Python chains every later error to it."""
    cleanup: ExitStack = field(default_factory=ExitStack)
    notes: list[str] = field(default_factory=list)
    stand_ins: list[str] = field(default_factory=list)
    is_partial: bool = False
    halt: Halt | None = None
    on_halt: list[Callable[[], None]] = field(default_factory=list)
    ended: bool = False
    built: list[Built] = field(default_factory=list)
    built_tasks: dict[int, BuiltTask] = field(default_factory=dict)
    """By the id of the task."""
    misspelt: list[tuple[Task, str, str]] = field(default_factory=list)
    unset_variables: list[str] = field(default_factory=list)
    blanks: dict[str, str] = field(default_factory=dict)
    """The stand-in texts that were handed out, by their lower case."""
    failed_imports: dict[str, str] = field(default_factory=dict)
    """A sentence on each name that an installed package lacks."""
    refusals: dict[str, Refused] = field(default_factory=dict)
    """The last one at each place in the project."""
    on_retry: list[Callable[[], object]] = field(default_factory=list)
    yaml_files: list[Path] = field(default_factory=list)
    swallowed: BaseException | None = None
    own_threads: list[threading.Thread] = field(default_factory=list)

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    def stand_in(self, what: str, sentence: str) -> None:
        """Record something that was stood in for, which rules out a real run."""
        if self.project.for_real:
            reason = f" ({error_text(error)})" if (error := sys.exc_info()[1]) else ""
            raise LoadError(
                f"{self.where()}: a real run takes no stand-ins, and this needs one for: {what}{reason}. "
                "Install or set what is missing. The notes of a rehearsal say what that is."
            )
        if what not in self.stand_ins:
            self.stand_ins.append(what)
        self.note(sentence)

    def built_at(self, location: CrewLocation) -> list[Crew]:
        return [each.crew for each in self.built if each.filename == location.filename and each.line in location.lines]

    def misspelt_in(self, crew: Crew) -> tuple[MisspeltContext, ...]:
        return tuple(
            MisspeltContext(position, key, place)
            for position, task in enumerate(crew.tasks)
            for misspelt_task, key, place in self.misspelt
            if misspelt_task is task
        )

    def intercept(self, target: Target, body: Body, *, subclasses: bool = False) -> None:
        """Until the attempt ends, its threads call `body(attempt, real, ...)` in place of a function."""
        patch = around(target, lambda: self if current() is self else None, body, Layer.LOADING, subclasses=subclasses)
        switchboard.hold(self, [patch])

    def replace(self, target: Target, value: object) -> None:
        """Until the attempt ends, for every thread."""
        switchboard.hold(self, [Patch(target, lambda real, slot: value, Layer.LOADING)])

    def is_called_by_project(self) -> bool:
        """From inside an intercepting body."""
        return (frame := caller()) is not None and self.project.owns(frame.f_code.co_filename)

    def user_frame(self) -> FrameType | None:
        """The innermost running frame of the project's own code."""
        frame: FrameType | None = sys._getframe(1)
        while frame and not self.project.owns(frame.f_code.co_filename):
            frame = frame.f_back
        return frame

    def where(self) -> str:
        frame = self.user_frame()
        if frame is None:
            return self.project.place(self.project.start)
        return self.project.place(frame.f_code.co_filename, frame.f_lineno)

    def causes(self, error: BaseException | None) -> list[BaseException]:
        """The error, then whatever in this attempt led to it."""
        return list(takewhile(lambda cause: cause is not self.callers_error, causes(error)))

    def refusal_behind(self, error: BaseException | None) -> Refused | None:
        """Libraries often raise an error of their own with no cause, so a refusal on the failing line counts too."""
        for cause in self.causes(error):
            if isinstance(cause, Refused):
                return cause
            if _is_confinements(cause):
                return Refused(f"The sandbox refused what compiled code tried ({error_text(cause).rstrip('.')})")
        return self.refusals.get(self.project.place_of(error) or "") if error else None

    def may_be_retrying(self) -> None:
        for react in self.on_retry:
            react()

    def stop(
        self, what: str, crew: Crew | None = None, inputs: dict[str, Any] | None = None, flow: Any = None
    ) -> NoReturn:
        if self.halt is None:
            self.halt = Halt(what, self.where(), crew, inputs or {}, flow)
            for react in self.on_halt:
                react()
        raise Stop(f"the code {self.halt.what}")

    def join_threads(self) -> None:
        """Give the threads that the project started a moment to reach their kickoff."""
        for thread in list(self.own_threads):
            if self.halt is None and not thread.daemon:
                thread.join(THREAD_GRACE_SECONDS)

    @contextmanager
    def active(self) -> Iterator[None]:
        """Make this the attempt of the calling thread, and of the threads that it starts."""
        try:
            with _attempt.being(self), self.cleanup:
                self.cleanup.callback(switchboard.release, self)
                switchboard.hold(self, FOLLOW_THREADS)
                self.intercept((threading.Thread, "start"), _note_own_thread)
                if not self.project.for_real:
                    self.intercept((threading, "excepthook"), do_nothing)
                self.intercept((os, "_exit"), partial(_exit_the_program, os.getpid()))
                yield
        finally:
            self.ended = True
            for thread in self.own_threads:
                if isinstance(thread, threading.Timer) and not self.project.for_real:
                    thread.cancel()


def _is_confinements(error: BaseException) -> bool:
    """Compiled code has errors of its own, which quote the system's words. Python's own name their file."""
    sandbox = current_sandbox()
    is_denied = re.search(r"(?i)permission denied|readonly database", str(error))
    return bool(sandbox and sandbox.is_confined and is_denied and not getattr(error, "filename", None))


def _note_own_thread(attempt: Attempt, start: Callable[..., None], thread: threading.Thread) -> None:
    if attempt.is_called_by_project():
        attempt.own_threads.append(thread)
    start(thread)


def _exit_the_program(process: int, attempt: Attempt, exit_now: Callable[[int], NoReturn], status: int) -> NoReturn:
    """The project's program ends, and the process that it was run in goes on."""
    if os.getpid() != process or not attempt.is_called_by_project():
        exit_now(status)
    raise SystemExit(status)


def do_nothing(*args: Any, **kwargs: Any) -> None:
    """A body for `intercept`."""


def _holds_this_thread(attempt: Attempt) -> bool:
    """A thread of the project's own that outlives the load stays guarded, and ends after its next call."""
    return not attempt.ended or (not attempt.project.for_real and threading.current_thread() in attempt.own_threads)


_attempt = Inherited[Attempt]("crewviz_load", _holds_this_thread)


def current() -> Attempt | None:
    """The load that the calling thread belongs to. Every patch leaves other threads alone."""
    return attempt if (attempt := _attempt.get()) and _holds_this_thread(attempt) else None
