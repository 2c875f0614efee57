"""Makes a real kickoff, and watches it."""

from __future__ import annotations

import contextvars
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from crewai import Crew, Flow

from crewviz.engine.capture.kickoff_log import KickoffLog
from crewviz.engine.capture.listening import listening
from crewviz.engine.crews import load_facts
from crewviz.engine.worker import Worker, loop_is_running
from crewviz.model.errors import InputError


@dataclass
class Recording:
    crew: Crew | Flow[Any]
    inputs: dict[str, Any] | None
    on_change: Callable[[KickoffLog], None]
    log: KickoffLog | None = None
    _interrupt: KeyboardInterrupt | None = None

    def run(self) -> BaseException | None:
        """Return what ended the kickoff early, if anything did."""
        if stand_ins := load_facts(self.crew).stand_ins:
            what = "crew" if isinstance(self.crew, Crew) else "Flow"
            raise InputError(
                f"This {what} was loaded with stand-ins ({'; '.join(stand_ins)}), so it cannot run for real. "
                "Install or set what is missing and load it again, or rehearse it."
            )
        if half_done := load_facts(self.crew).half_done:
            raise InputError(half_done)
        # The caller's own thread is best where it will do: callbacks may hold objects that are bound to it.
        if not loop_is_running():
            return contextvars.copy_context().run(self._perform)
        worker = Worker(self._perform)
        try:
            worker.start()
            worker.join()
        except KeyboardInterrupt as interrupt:
            # The request in flight cannot be recalled, but no further one is sent.
            self._interrupt = interrupt
            if self.log is not None:
                self.log.finish(error=interrupt)
            return interrupt
        return worker.result()

    def _perform(self) -> BaseException | None:
        with listening(self._started, self.on_change, only=self.crew):
            try:
                kick_off(self.crew, self.inputs)
            except Exception as error:
                if self.log is not None:
                    self.log.wait_for_async_tasks()
                return error
            except BaseException as error:
                return error
        return None

    def _started(self, log: KickoffLog) -> None:
        self.log = log
        if self._interrupt is not None:
            log.finish(error=self._interrupt)


def kick_off(crew: Crew | Flow[Any], inputs: dict[str, Any] | None) -> None:
    result = crew.kickoff(inputs=inputs)
    if hasattr(result, "is_completed"):  # a stream, which runs as it is read
        for _ in result:
            pass
