"""The state of one attempt at running a project's code: its patches, notes, stand-ins and the crews it built."""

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
from crewviz.engine.patching.patch_registry import Layer, Patch, Target, patch_registry
from crewviz.engine.patching.threads import FOLLOW_THREADS, InheritedVar
from crewviz.engine.patching.wrappers import Body, around, caller
from crewviz.loading.failures import causes
from crewviz.loading.find.crew_locations import CrewLocation
from crewviz.loading.project import Project
from crewviz.loading.sandbox.state import Refused, current_sandbox
from crewviz.model.errors import LoadError
from crewviz.model.outline import DroppedArgument

if TYPE_CHECKING:
    from crewai import Crew, Task

THREAD_GRACE_SECONDS = 2.0


class Stop(BaseException):
    """The signal that unwinds the user's code at its first kickoff. `except Exception` does not catch it."""


@dataclass(frozen=True)
class StopPoint:
    """The place where the project's code was stopped, with the crew or Flow that it was about to kick off."""

    what: str
    where: str
    crew: Crew | None
    inputs: dict[str, Any]
    flow: Any = None


@dataclass(frozen=True)
class BuiltCrew:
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
    arguments: dict[str, Any] = field(default_factory=dict)
    """What it was given in place of a `config=`."""


@dataclass(eq=False)
class Attempt:
    """One run of a project's code under the loader's patches, and all that was observed during the run."""

    project: Project
    supplied_variables: frozenset[str] = frozenset()
    wanted: CrewLocation | None = None
    skips_other_kickoffs: bool = False
    """Whether a kickoff of any crew but the wanted one gets a stand-in result, so that the code goes on."""
    during: str = "while loading"
    """The words that end a note on a refusal."""
    inner_functions: list[Callable[..., Any]] = field(default_factory=list)
    """The inner functions and lambdas of the wanted location, as the code defines them."""
    inputs_are_uncertain: bool = False
    """Whether the code ran on something made up that could decide which inputs its kickoff gets."""
    callers_error: BaseException | None = field(default_factory=lambda: sys.exc_info()[1])
    """What the caller was handling, if it loads inside an `except`. Python chains every later error to it."""
    cleanup: ExitStack = field(default_factory=ExitStack)
    notes: list[str] = field(default_factory=list)
    stand_ins: list[str] = field(default_factory=list)
    is_partial: bool = False
    """Whether a stand-in tool makes token counts floors."""
    stop_point: StopPoint | None = None
    ended: bool = False
    built: list[BuiltCrew] = field(default_factory=list)
    built_tasks: dict[int, BuiltTask] = field(default_factory=dict)
    """Each task that was constructed, by its id."""
    dropped: dict[int, tuple[object, list[DroppedArgument]]] = field(default_factory=dict)
    """Each agent, task or crew whose constructor dropped arguments, by its id, with those arguments."""
    unset_variables: list[str] = field(default_factory=list)
    stand_in_texts: dict[str, str] = field(default_factory=dict)
    """The stand-in texts that were handed out, by their lower case."""
    failed_imports: dict[str, str] = field(default_factory=dict)
    """A sentence on each name that an installed package lacks."""
    refusals: dict[str, Refused] = field(default_factory=dict)
    """The last refusal at each `file:line` of the project."""
    answer_chat: Callable[[str, tuple[Any, ...], dict[str, Any]], Any] | None = None
    """In a Flow's steps, what answers a chat call of a missing package, given its name and arguments."""
    on_retry: list[Callable[[], object]] = field(default_factory=list)
    yaml_files: list[Path] = field(default_factory=list)
    swallowed: BaseException | None = None
    """The last error that the project's code caught, or whose statement was skipped."""
    own_threads: list[threading.Thread] = field(default_factory=list)

    def note(self, sentence: str) -> None:
        """Add a sentence to the loader's notes, unless it is there already."""
        if sentence not in self.notes:
            self.notes.append(sentence)

    def stand_in(self, what: str, sentence: str) -> None:
        """Record that `what` got a stand-in, and add `sentence` to the notes. In a real run, raise `LoadError`."""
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
        """Return the crews that were constructed on the lines of `location` during this attempt."""
        return [each.crew for each in self.built if each.filename == location.filename and each.line in location.lines]

    def intercept(self, target: Target, body: Body, *, subclasses: bool = False) -> None:
        """Patch a function until the attempt ends, so that the attempt's threads call `body(attempt, real, ...)`."""
        patch = around(
            target, lambda: self if current_attempt() is self else None, body, Layer.LOADING, subclasses=subclasses
        )
        patch_registry.hold(self, [patch])

    def replace(self, target: Target, value: object) -> None:
        """Set the attribute `target` to `value` for every thread, until the attempt ends."""
        patch_registry.hold(self, [Patch(target, lambda real, slot: value, Layer.LOADING)])

    def is_called_by_project(self) -> bool:
        """Return whether the project's own code called the function that is being intercepted."""
        return (frame := caller()) is not None and self.project.owns(frame.f_code.co_filename)

    def user_frame(self) -> FrameType | None:
        """Return the innermost running frame of the project's own code, if there is one."""
        frame: FrameType | None = sys._getframe(1)
        while frame and not self.project.owns(frame.f_code.co_filename):
            frame = frame.f_back
        return frame

    def where(self) -> str:
        """Return the `file:line` that the project's code is running, or else the name of its first file."""
        frame = self.user_frame()
        if frame is None:
            return self.project.place(self.project.start)
        return self.project.place(frame.f_code.co_filename, frame.f_lineno)

    def causes(self, error: BaseException | None) -> list[BaseException]:
        """Return the error and its chain of causes, without the one that crewviz's caller was already handling."""
        return list(takewhile(lambda cause: cause is not self.callers_error, causes(error)))

    def refusal_behind(self, error: BaseException | None) -> Refused | None:
        """Return the refused connection, subprocess or write that led to the error, if one did.

        Libraries often raise an error of their own with no cause, so a refusal on the failing line counts too.
        """
        for cause in self.causes(error):
            if isinstance(cause, Refused):
                return cause
            if _is_confinement_error(cause):
                return Refused(f"The sandbox refused what compiled code tried ({error_text(cause).rstrip('.')})")
        return self.refusals.get(self.project.place_of(error) or "") if error else None

    def report_possible_retry(self) -> None:
        """Call the `on_retry` listeners, which stop code that keeps repeating a refused or skipped action."""
        for react in self.on_retry:
            react()

    def stop(
        self, what: str, crew: Crew | None = None, inputs: dict[str, Any] | None = None, flow: Any = None
    ) -> NoReturn:
        """End the project's code by raising `Stop`, and record where. `what` completes "the code ..."."""
        if self.stop_point is None:
            self.stop_point = StopPoint(what, self.where(), crew, inputs or {}, flow)
        raise Stop(f"the code {self.stop_point.what}")

    def join_threads(self) -> None:
        """Give the threads that the project started a moment to reach their kickoff."""
        for thread in list(self.own_threads):
            if self.stop_point is None and not thread.daemon:
                thread.join(THREAD_GRACE_SECONDS)

    @contextmanager
    def active(self) -> Iterator[None]:
        """Make this the attempt of the calling thread, and of the threads that it starts."""
        try:
            with _attempt.set_for_block(self), self.cleanup:
                self.cleanup.callback(patch_registry.release, self)
                patch_registry.hold(self, FOLLOW_THREADS)
                self.intercept((threading.Thread, "start"), _start_and_track_thread)
                if not self.project.for_real:
                    self.intercept((threading, "excepthook"), do_nothing)
                self.intercept((os, "_exit"), partial(_exit_the_program, os.getpid()))
                yield
        finally:
            self.ended = True
            for thread in self.own_threads:
                if isinstance(thread, threading.Timer) and not self.project.for_real:
                    thread.cancel()


def _is_confinement_error(error: BaseException) -> bool:
    """Return whether the error is compiled code's report of a refusal by the operating system.

    Compiled code has errors of its own, which quote the system's words. Python's own name their file.
    """
    sandbox = current_sandbox()
    is_denied = re.search(r"(?i)permission denied|readonly database", str(error))
    return bool(sandbox and sandbox.is_confined and is_denied and not getattr(error, "filename", None))


def _start_and_track_thread(attempt: Attempt, start: Callable[..., None], thread: threading.Thread) -> None:
    """Start the thread, and add it to `own_threads` if the project's code is starting it."""
    if attempt.is_called_by_project():
        attempt.own_threads.append(thread)
    start(thread)


def _exit_the_program(process: int, attempt: Attempt, exit_now: Callable[[int], NoReturn], status: int) -> NoReturn:
    """Turn the project's call of `os._exit` into `SystemExit`, so that the process goes on."""
    if os.getpid() != process or not attempt.is_called_by_project():
        exit_now(status)
    raise SystemExit(status)


def do_nothing(*args: Any, **kwargs: Any) -> None:
    """Ignore a call. Pass this to `Attempt.intercept` to switch a function off."""


def _applies_to_this_thread(attempt: Attempt) -> bool:
    """Return whether the attempt's patches still apply to the calling thread.

    A thread of the project's own that outlives the load stays guarded, and ends after its next call.
    """
    return not attempt.ended or (not attempt.project.for_real and threading.current_thread() in attempt.own_threads)


_attempt = InheritedVar[Attempt]("crewviz_load", _applies_to_this_thread)


def current_attempt() -> Attempt | None:
    """Return the attempt that the calling thread belongs to, if any. Every patch leaves other threads alone."""
    return attempt if (attempt := _attempt.get()) and _applies_to_this_thread(attempt) else None
