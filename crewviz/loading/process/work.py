"""One piece of work in a sandbox, whether that is in a worker, in a fork or in the caller's own process."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

from crewviz.engine.patching.switchboard import Layer, switchboard
from crewviz.engine.patching.wrappers import around
from crewviz.loading.process.messages import Done, Happened, Raised
from crewviz.loading.sandbox import confinement
from crewviz.loading.sandbox.state import Sandbox, current_sandbox
from crewviz.loading.sandbox.writes import watch_writes
from crewviz.model.errors import CrewvizError
from crewviz.model.rehearsal_options import RehearsalOptions


def confine_process(folder: Path, *, is_observed: bool = False, for_callbacks: bool = False) -> bool:
    """Returns whether the system enforces it."""
    keeps_files = confinement.confine_files(folder, is_observed=is_observed)
    if for_callbacks:
        _start_threads_unfiltered()
    return (is_observed or confinement.confine_connections()) and keeps_files


def _start_threads_unfiltered() -> None:
    """Callbacks and tools may connect. A thread shares the filter of its starter, so one from before it does that."""
    requests: queue.SimpleQueue[tuple[Callable[[], None], Future[None]]] = queue.SimpleQueue()

    def serve() -> None:
        while True:
            start, started = requests.get()
            try:
                started.set_result(start())
            except Exception as error:
                started.set_exception(error)

    def ask(_: object, start: Callable[..., None], thread: threading.Thread) -> None:
        requests.put((partial(start, thread), started := Future[None]()))
        started.result()

    def is_allowed() -> bool | None:
        """A Flow's steps never connect, whatever else is run."""
        return None if (sandbox := current_sandbox()) is None or sandbox.runs_steps else True

    threading.Thread(target=serve, name="crewviz-starter", daemon=True).start()
    switchboard.hold(serve, [around((threading.Thread, "start"), is_allowed, ask, Layer.REPLACE)])


class Work:
    def __init__(self, sandbox: Sandbox, send: Callable[[Happened], None], *, in_fork: bool) -> None:
        self.sandbox, self._send, self._in_fork = sandbox, send, in_fork
        self._rehearsal: Any = None
        self._sent = 0
        watch_writes()

    def outcome(self, work: Callable[[Work], Done]) -> Done:
        """Whatever is raised becomes part of the result."""
        try:
            done = work(self)
        except CrewvizError as error:
            done = Done(error=error, cause=self._described(error.__cause__))
        except BaseException as error:
            done = Done(cause=self._described(error))
        notes = (*done.notes, *self.sandbox.take_notes("The rehearsal" if self._rehearsal else "Loading"))
        sandbox = self.sandbox
        effects, changed = tuple(sandbox.effects), tuple(sandbox.changed)
        return done._replace(notes=notes, effects=effects, changed=changed, is_confined=sandbox.is_confined)

    def look(self, opened: Any, inputs: dict[str, Any] | None, rehearsal: RehearsalOptions | None) -> Done:
        """Rehearse a crew or a Flow with these options, or with none, read its wiring."""
        from crewviz.engine.crewai_version import require_crewai
        from crewviz.engine.crews import load_facts
        from crewviz.engine.flows.outline import is_flow
        from crewviz.loading.looking import outline_of, rehearsal_of

        if rehearsal is None:
            return Done(outline_of(opened), load_facts(opened).notes, require_crewai())
        self._rehearsal = rehearsal_of(opened, inputs, rehearsal)
        self.sandbox.runs_steps = is_flow(opened)
        self.sandbox.may_connect = rehearsal.runs_users_functions and not is_flow(opened)
        try:
            return Done(cause=self._described(self._rehearsal.run()))
        finally:
            self.sandbox.may_connect = False

    def send_events(self) -> int:
        """As they come, so that a crash leaves the run so far. Returns how many there have been."""
        if self._rehearsal and self._rehearsal.log and (events := self._rehearsal.log.events[self._sent :]):
            self._send(Happened(events))
            self._sent += len(events)
        return self._sent

    def _described(self, error: BaseException | None) -> Raised | None:
        return None if error is None else Raised.describing(error, in_fork=self._in_fork)
