"""The project's process: it does one job at a time, for as long as it stays as good as a fresh one."""

from __future__ import annotations

import gc
import io
import os
import pickle
import queue
import sys
import threading
import traceback
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, NoReturn

from crewviz.analysis import tokens
from crewviz.engine.crewai_version import require_crewai
from crewviz.engine.crews import checked_crew
from crewviz.loading.guards.files.holding import hold_back_for_process
from crewviz.loading.process import messages, reuse
from crewviz.loading.process.watchdog import end_process, report_any_death, watching
from crewviz.model.errors import CrewvizError, EngineError

if TYPE_CHECKING:
    from crewviz.engine.rehearsal.run import Rehearsal

_IDLE_SECONDS = 600
_runs_users_code = threading.Event()


class _PlainPickler(pickle.Pickler):
    """The caller must not need the loader's own kinds of text and error, whose modules import CrewAI."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, str):
            return str, ("".join(str.__iter__(value)),)
        if isinstance(value, CrewvizError) and not hasattr(value, "choices"):
            public = next(kind for kind in type(value).__mro__ if kind.__module__ == CrewvizError.__module__)
            return public, (str(value),)
        return NotImplemented


class _Line:
    """To the caller. It takes over the standard streams, so that nothing the project prints or reads can reach it."""

    def __init__(self) -> None:
        self._incoming, self._outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._outgoing.write(b"\n" + messages.GREETING)
        self._sending, self._asking = threading.Lock(), threading.Lock()
        self.inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._listen, name="crewviz-line", daemon=True).start()

    def _listen(self) -> NoReturn:
        try:
            while True:
                self.inbox.put(pickle.load(self._incoming))
        except EOFError:  # The caller has gone.
            end_process()

    def send(self, message: object) -> None:
        data = io.BytesIO()
        _PlainPickler(data, protocol=5).dump(message)
        with self._sending:
            self._outgoing.write(data.getbuffer())
            self._outgoing.flush()

    def count(self, text: str) -> int:
        with self._asking:
            self.send(messages.Count(text))
            return int(self.inbox.get())


class _Forwarded(io.RawIOBase):
    def __init__(self, line: _Line, stream: Literal["stdout", "stderr"]) -> None:
        self._line, self._stream = line, stream

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 2

    def write(self, data: Any) -> int:
        self._line.send(messages.Printed(self._stream, bytes(data).decode(errors="replace")))
        return len(data)


def serve() -> NoReturn:
    line = _Line()
    report_any_death()
    hold_back_for_process()
    tokens.count_with(line.count)
    installed = reuse.installed_state()
    with suppress(queue.Empty):
        while True:
            job = line.inbox.get(timeout=_IDLE_SECONDS)
            if reuse.installed_state() != installed or not _Work(line, job).run():
                break
    end_process()


class _Work:
    def __init__(self, line: _Line, job: messages.Job) -> None:
        self._line, self._job = line, job
        self._rehearsal: Rehearsal | None = None
        self._sent = 0

    def run(self) -> bool:
        """Return whether this process can take another job."""
        job, own_path = self._job, list(sys.path)
        with watching(self._send_events, job.patience):
            try:
                _import_crewai()
            except Exception as error:  # a CrewAI that cannot be imported raises nearly anything
                self._line.send(messages.Unusable(str(error if isinstance(error, EngineError) else repr(error))))
                return False
            self._line.send(messages.Accepted())
            from crewviz.engine.crewai_wording import read_templates

            templates = read_templates()
            os.chdir(job.path.anchor)  # The folder that it started in may be deleted while it is kept warm.
            # Importing CrewAI reads a .env file of its own choice.
            os.environ.clear()
            os.environ.update(job.variables)
            sys.path[:] = job.import_path or own_path
            done = self._outcome()
            sys.path[:] = own_path
        self._send_events()
        self._line.send(done)
        return not reuse.has_left_something() and read_templates() == templates

    def _outcome(self) -> messages.Done:
        streams = sys.stdout, sys.stderr
        sys.stdout, sys.stderr = (
            io.TextIOWrapper(
                io.BufferedWriter(_Forwarded(self._line, name)), "utf-8", "backslashreplace", line_buffering=True
            )
            for name in ("stdout", "stderr")
        )
        try:
            return self._look()
        except CrewvizError as error:
            return messages.Done(error=error, cause=_described(error.__cause__))
        except BaseException as error:
            return messages.Done(cause=_described(error))
        finally:
            _runs_users_code.clear()
            with suppress(ValueError):  # The project may have closed them.
                sys.stdout.flush()
                sys.stderr.flush()
            sys.stdout, sys.stderr = streams

    def _look(self) -> messages.Done:
        from crewviz.loading.flow_loader import LoadedFlow, load_crew_or_flow
        from crewviz.loading.looking import outline_of, rehearsal_of

        job = self._job
        loaded = load_crew_or_flow(job.path, job.name)
        with loaded._entered(looking=True):
            opened = loaded.flow if isinstance(loaded, LoadedFlow) else checked_crew(loaded.crew)
            if job.rehearsal is None:
                return messages.Done(outline_of(opened), loaded.notes, require_crewai())
            self._rehearsal = rehearsal = rehearsal_of(
                opened, {**loaded.inputs, **(job.inputs or {})} or None, job.rehearsal
            )
            if not isinstance(loaded, LoadedFlow) and (job.rehearsal["run_callbacks"] or job.rehearsal["run_tools"]):
                _runs_users_code.set()
            failure = rehearsal.run()
            return messages.Done(notes=tuple(loaded._held_notes()), cause=_described(failure))

    def _send_events(self) -> int:
        """As they come, so that a crash leaves the run so far."""
        if self._rehearsal and self._rehearsal.log and (events := self._rehearsal.log.events[self._sent :]):
            self._line.send(messages.Happened(events))
            self._sent += len(events)
        return self._sent


@cache
def _import_crewai() -> None:
    """Its hundreds of thousands of objects stay for good, so looking for garbage among them only takes time."""
    gc.disable()
    require_crewai()
    gc.freeze()
    gc.enable()
    from crewviz.loading.guards.connections import refuse_strays

    refuse_strays(_runs_users_code.is_set)


def _described(error: BaseException | None) -> messages.Raised | None:
    if error is None:
        return None
    return messages.Raised(
        type(error).__module__, type(error).__name__, str(error), "".join(traceback.format_exception(error))
    )
