"""Makes a real kickoff, and watches it."""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Callable
from dataclasses import dataclass

from crewviz.engine.capture.kickoff_log import Watch
from crewviz.engine.capture.listening import listening
from crewviz.engine.crews import OpenCrew
from crewviz.engine.worker import Worker
from crewviz.model.errors import InputError


@dataclass
class Recording:
    opened: OpenCrew
    on_change: Callable[[Watch], None]
    watch: Watch | None = None
    _interrupt: KeyboardInterrupt | None = None

    def run(self) -> BaseException | None:
        """Return what ended the kickoff early, if anything did."""
        if self.opened.loaded and (stand_ins := self.opened.loaded._stand_ins):
            raise InputError(
                f"This crew was loaded with stand-ins ({'; '.join(stand_ins)}), so it cannot run for real. "
                "Install or set what is missing and load it again, or rehearse it."
            )
        # The caller's own thread is best where it will do: callbacks may hold objects that are bound to it.
        if not _loop_is_running():
            return contextvars.copy_context().run(self._perform)
        worker = Worker(self._perform)
        try:
            worker.start()
            worker.join()
        except KeyboardInterrupt as interrupt:
            # The request in flight cannot be recalled, but no further one is sent.
            self._interrupt = interrupt
            if self.watch is not None:
                self.watch.finish(error=interrupt)
            return interrupt
        return worker.result()

    def _perform(self) -> BaseException | None:
        with listening(self._started, once=True):
            try:
                result = self.opened.crew.kickoff(inputs=self.opened.inputs)
                if hasattr(result, "is_completed"):  # a stream, which runs as it is read
                    for _ in result:
                        pass
            except Exception as error:
                if self.watch is not None:
                    self.watch.wait_for_async_tasks()
                return error
            except BaseException as error:
                return error
        return None

    def _started(self, watch: Watch) -> None:
        self.watch = watch
        watch.on_change = self.on_change
        if self._interrupt is not None:
            watch.finish(error=self._interrupt)


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
