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
from crewviz.engine.job_thread import JobThread, loop_is_running
from crewviz.model.errors import InputError


@dataclass
class Recording:
    """One real kickoff of a crew or Flow, and its log once it has started."""

    crew: Crew | Flow[Any]
    inputs: dict[str, Any] | None
    on_change: Callable[[KickoffLog], None]
    log: KickoffLog | None = None
    _interrupt: KeyboardInterrupt | None = None

    def run(self) -> BaseException | None:
        """Kick off for real and capture the events. Return the error that ended the kickoff early, or None.

        Raises `InputError` if the crew was loaded with stand-ins, or was not loaded whole.
        """
        if stand_ins := load_facts(self.crew).stand_ins:
            what = "crew" if isinstance(self.crew, Crew) else "Flow"
            raise InputError(
                f"This {what} was loaded with stand-ins ({'; '.join(stand_ins)}), so it cannot run for real. "
                "Install or set what is missing and load it again, or rehearse it."
            )
        if why_not_runnable := load_facts(self.crew).why_not_runnable:
            raise InputError(why_not_runnable)
        # The caller's own thread is best where it will do: callbacks may hold objects that are bound to it.
        if not loop_is_running():
            return contextvars.copy_context().run(self._kick_off_and_listen)
        thread = JobThread(self._kick_off_and_listen)
        try:
            thread.start()
            thread.join()
        except KeyboardInterrupt as interrupt:
            # The request in flight cannot be recalled, but no further one is sent.
            self._interrupt = interrupt
            if self.log is not None:
                self.log.finish(error=interrupt)
            return interrupt
        return thread.result()

    def _kick_off_and_listen(self) -> BaseException | None:
        """Kick off on this thread while listening, and return the error that the kickoff raised, or None."""
        with listening(self._on_start, self.on_change, only=self.crew):
            try:
                kick_off(self.crew, self.inputs)
            except Exception as error:
                if self.log is not None:
                    self.log.wait_for_async_tasks()
                return error
            except BaseException as error:
                return error
        return None

    def _on_start(self, log: KickoffLog) -> None:
        """Keep the new log, and end it at once if the user has already interrupted."""
        self.log = log
        if self._interrupt is not None:
            log.finish(error=self._interrupt)


def kick_off(crew: Crew | Flow[Any], inputs: dict[str, Any] | None) -> None:
    """Run a crew or Flow to its end, reading the whole stream if it returns one."""
    result = crew.kickoff(inputs=inputs)
    if hasattr(result, "is_completed"):  # a stream, which runs as it is read
        for _ in result:
            pass
