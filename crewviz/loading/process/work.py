"""One piece of work in a sandbox, whether that is in a worker, in a fork or in the caller's own process."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

from crewviz.engine.patching.patch_registry import Layer, patch_registry
from crewviz.engine.patching.wrappers import around
from crewviz.loading.process.messages import NewEvents, RemoteError, WorkResult
from crewviz.loading.sandbox import confinement
from crewviz.loading.sandbox.state import Sandbox, current_sandbox
from crewviz.loading.sandbox.writes import watch_writes
from crewviz.model.errors import CrewvizError
from crewviz.model.rehearsal_options import RehearsalOptions


def confine_process(folder: Path, *, is_observed: bool = False, for_callbacks: bool = False) -> bool:
    """Confine this process to `folder` and off the network. Return whether the operating system enforces that.

    `is_observed` leaves connections to an `Observer`. With `for_callbacks`, threads started for the user's callbacks
    and tools may connect.
    """
    keeps_files = confinement.confine_files(folder, is_observed=is_observed)
    if for_callbacks:
        _start_threads_unfiltered()
    return (is_observed or confinement.confine_connections()) and keeps_files


def _start_threads_unfiltered() -> None:
    """Have new threads started by a helper thread, so that they escape the connection filter that is added next.

    Callbacks and tools may connect, and a thread inherits the filter of the thread that starts it.
    """
    requests: queue.SimpleQueue[tuple[Callable[[], None], Future[None]]] = queue.SimpleQueue()

    def serve() -> None:
        while True:
            start, started = requests.get()
            try:
                started.set_result(start())
            except Exception as error:
                started.set_exception(error)

    def start_through_helper(_: object, start: Callable[..., None], thread: threading.Thread) -> None:
        requests.put((partial(start, thread), started := Future[None]()))
        started.result()

    def is_allowed() -> bool | None:
        """Return True if a new thread may escape the filter, and otherwise None. A Flow's steps never connect."""
        return None if (sandbox := current_sandbox()) is None or sandbox.runs_steps else True

    threading.Thread(target=serve, name="crewviz-starter", daemon=True).start()
    patch_registry.hold(serve, [around((threading.Thread, "start"), is_allowed, start_through_helper, Layer.REPLACE)])


class SandboxedWork:
    """One read or rehearsal inside a sandbox, which sends its events to the caller and collects its result."""

    def __init__(self, sandbox: Sandbox, send: Callable[[NewEvents], None], *, in_fork: bool) -> None:
        self.sandbox, self._send, self._in_fork = sandbox, send, in_fork
        self._rehearsal: Any = None
        self._sent = 0
        watch_writes()

    def run(self, work: Callable[[SandboxedWork], WorkResult]) -> WorkResult:
        """Call `work`, and return its result with the sandbox's notes and effects. An exception becomes a result."""
        try:
            done = work(self)
        except CrewvizError as error:
            done = WorkResult(error=error, cause=self._remote_error(error.__cause__))
        except BaseException as error:
            done = WorkResult(cause=self._remote_error(error))
        notes = (*done.notes, *self.sandbox.take_notes("The rehearsal" if self._rehearsal else "Loading"))
        sandbox = self.sandbox
        effects, changed = tuple(sandbox.effects), tuple(sandbox.changed)
        return done._replace(notes=notes, effects=effects, changed=changed, is_confined=sandbox.is_confined)

    def look(self, opened: Any, inputs: dict[str, Any] | None, rehearsal: RehearsalOptions | None) -> WorkResult:
        """Rehearse a crew or a Flow with these options or, if they are None, read its outline."""
        from crewviz.engine.crewai_version import require_crewai
        from crewviz.engine.crews import load_facts
        from crewviz.engine.flows.outline import is_flow
        from crewviz.loading.crew_or_flow import outline_of, rehearsal_of

        if rehearsal is None:
            return WorkResult(outline_of(opened), load_facts(opened).notes, require_crewai())
        self._rehearsal = rehearsal_of(opened, inputs, rehearsal)
        self.sandbox.runs_steps = is_flow(opened)
        self.sandbox.may_connect = rehearsal.runs_users_functions and not is_flow(opened)
        try:
            return WorkResult(cause=self._remote_error(self._rehearsal.run()))
        finally:
            self.sandbox.may_connect = False

    def send_events(self) -> int:
        """Send the rehearsal's new events to the caller, and return how many have been sent in all.

        They are sent as they come, so that a crash leaves the run so far.
        """
        if self._rehearsal and self._rehearsal.log and (events := self._rehearsal.log.events[self._sent :]):
            self._send(NewEvents(events))
            self._sent += len(events)
        return self._sent

    def _remote_error(self, error: BaseException | None) -> RemoteError | None:
        """Convert an exception, if there is one, to the form that is sent to the caller."""
        return None if error is None else RemoteError.from_exception(error, in_fork=self._in_fork)
