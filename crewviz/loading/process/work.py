"""One piece of work in a sandbox, whether that is in a worker, in a fork or in the caller's own process."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from crewviz.loading.process.messages import Done, Happened, Raised, runs_users_functions
from crewviz.loading.sandbox import confinement
from crewviz.loading.sandbox.state import Sandbox
from crewviz.loading.sandbox.writes import watch_writes
from crewviz.model.errors import CrewvizError


def confine_process(folder: Path, *, is_observed: bool = False) -> tuple[bool, ThreadPoolExecutor]:
    """Returns whether the system enforces it, and a thread that can still connect, for callbacks and tools."""
    keeps_files = confinement.confine_files(folder, is_observed=is_observed)
    connecting_thread = ThreadPoolExecutor(1, "crewviz-connecting")
    connecting_thread.submit(int).result()
    return (is_observed or confinement.confine_connections()) and keeps_files, connecting_thread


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

    def look(self, opened: Any, inputs: dict[str, Any] | None, rehearsal: dict[str, Any] | None) -> Done:
        """Rehearse a crew or a Flow with these options, or with none, read its wiring."""
        from crewviz.engine.crewai_version import require_crewai
        from crewviz.engine.crews import load_facts
        from crewviz.engine.flows.outline import is_flow
        from crewviz.loading.looking import outline_of, rehearsal_of

        if rehearsal is None:
            return Done(outline_of(opened), load_facts(opened).notes, require_crewai())
        self._rehearsal = rehearsal_of(opened, inputs, rehearsal)
        may_connect = runs_users_functions(rehearsal) and not is_flow(opened)
        failure = self.sandbox.connected(self._rehearsal.run) if may_connect else self._rehearsal.run()
        return Done(cause=self._described(failure))

    def send_events(self) -> int:
        """As they come, so that a crash leaves the run so far. Returns how many there have been."""
        if self._rehearsal and self._rehearsal.log and (events := self._rehearsal.log.events[self._sent :]):
            self._send(Happened(events))
            self._sent += len(events)
        return self._sent

    def _described(self, error: BaseException | None) -> Raised | None:
        return None if error is None else Raised.describing(error, in_fork=self._in_fork)
