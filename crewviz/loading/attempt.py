"""One attempt at running a project's code: what it met, and what it yielded."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any, NoReturn
from unittest import mock

if TYPE_CHECKING:
    from crewai import Crew, Task

    from crewviz.loading.find.python_file import CrewLocation
    from crewviz.loading.run.environment import Project

_THREAD_GRACE_SECONDS = 2.0
_loads: dict[threading.Thread, Attempt] = {}


class Stop(BaseException):
    """Unwinds the user's code at its first kickoff. Not an Exception, so that `except Exception` lets it by."""


@dataclass(frozen=True)
class Halt:
    """Where the code was stopped, and the crew that it was about to kick off, if any."""

    what: str
    where: str
    crew: Crew | None
    inputs: dict[str, Any]


@dataclass(frozen=True)
class Built:
    """A crew, and the line that constructed it."""

    crew: Crew
    filename: str
    line: int


@dataclass
class Attempt:
    project: Project
    supplied_variables: frozenset[str] = frozenset()
    supplied_arguments: int = 0
    patches: ExitStack = field(default_factory=ExitStack)
    notes: list[str] = field(default_factory=list)
    stand_ins: list[str] = field(default_factory=list)
    lower_bound: bool = False
    halt: Halt | None = None
    on_halt: list[Callable[[], None]] = field(default_factory=list)
    ended: bool = False
    built: list[Built] = field(default_factory=list)
    misspelt: list[tuple[Task, str, str]] = field(default_factory=list)
    unset_variables: list[str] = field(default_factory=list)
    counted_arguments: bool = False
    yaml_files: list[Path] = field(default_factory=list)
    swallowed: BaseException | None = None
    own_threads: list[threading.Thread] = field(default_factory=list)

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    def stand_in(self, what: str, sentence: str) -> None:
        """Record something that was stood in for, which rules out a real run."""
        if what not in self.stand_ins:
            self.stand_ins.append(what)
        self.note(sentence)

    def built_at(self, location: CrewLocation) -> list[Crew]:
        return [each.crew for each in self.built if each.filename == location.filename and each.line in location.lines]

    def patch(self, owner: object, name: str, replacement: object) -> None:
        """Replace an attribute until the attempt ends."""
        self.patches.enter_context(mock.patch.object(owner, name, replacement, create=True))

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

    def stop(self, what: str, crew: Crew | None = None, inputs: dict[str, Any] | None = None) -> NoReturn:
        if self.halt is None:
            self.halt = Halt(what, self.where(), crew, inputs or {})
            for react in self.on_halt:
                react()
        raise Stop

    def join_threads(self) -> None:
        """Give the threads that the project started a moment to reach their kickoff."""
        for thread in self.own_threads:
            if self.halt is None and not thread.daemon:
                thread.join(_THREAD_GRACE_SECONDS)

    @contextmanager
    def active(self) -> Iterator[None]:
        """Make this the attempt of the calling thread, and of the threads that it starts."""
        start = threading.Thread.start
        report = threading.excepthook

        def start_inside(thread: threading.Thread) -> None:
            if current() is self:
                _loads[thread] = self
                if self.project.owns(sys._getframe(1).f_code.co_filename):
                    self.own_threads.append(thread)
            start(thread)

        def report_outside(failure: threading.ExceptHookArgs) -> None:
            if current() is None:
                report(failure)

        _loads[threading.current_thread()] = self
        try:
            with self.patches:
                self.patch(threading.Thread, "start", start_inside)
                self.patch(threading, "excepthook", report_outside)
                yield
        finally:
            self.ended = True
            self._release_threads()

    def _release_threads(self) -> None:
        # A thread of the project's own that lives on stays guarded, and ends after its next call.
        for thread, attempt in list(_loads.items()):
            if isinstance(thread, threading.Timer) and thread in self.own_threads:
                thread.cancel()
            if not (thread in attempt.own_threads and thread.is_alive()):
                del _loads[thread]


def current() -> Attempt | None:
    """The load that the calling thread belongs to. Every patch leaves other threads alone."""
    return _loads.get(threading.current_thread()) if _loads else None
