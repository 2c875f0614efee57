"""The loopback server that the app's kickoffs report to."""

from __future__ import annotations

import secrets
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from crewviz.analysis.wording import error_text
from crewviz.cli.recorder.protocol import HOST, SAVED, must_be_saved
from crewviz.cli.recorder.saving import RunFileWriter, file_name
from crewviz.cli.terminal import say
from crewviz.loading.process.codec import decode
from crewviz.model.capture import Event, KickoffStarted
from crewviz.model.errors import CrewvizError
from crewviz.model.flow_capture import FlowStarted

_TOKEN_TIMEOUT_SECONDS = 30


class Receiver(socketserver.ThreadingTCPServer):
    """A server that takes one kickoff's events on each connection and saves them as a run file in `folder`."""

    request_queue_size = socket.SOMAXCONN
    block_on_close = False

    def __init__(self, folder: Path) -> None:
        super().__init__((HOST, 0), socketserver.BaseRequestHandler)
        self.token = secrets.token_bytes(32)
        self.kickoffs: dict[Path, threading.Lock] = {}
        """Each kickoff's file, with a lock that its connection holds."""
        self.finishing = threading.Lock()
        """A lock that is held while a run that has ended is attributed."""
        self.saved: set[Path] = set()
        self._folder = folder
        self._reported: set[str] = set()

    def finish_request(self, request: Any, client_address: object) -> None:
        """Serve one connection: save each batch of events as it arrives, then write the finished run."""
        batches = self._batches_from(request)
        if not (events := next(batches, None)):
            return
        assert isinstance(events[0], KickoffStarted | FlowStarted)
        file = self._folder / file_name(events[0])
        run = RunFileWriter(file)
        with self.kickoffs.setdefault(file, threading.Lock()):
            while events:
                self._save(file, partial(run.append, events))
                if must_be_saved(events):
                    with suppress(OSError):
                        request.sendall(SAVED)
                events = next(batches, None)
            with self.finishing:
                self._save(file, run.finish)

    def _batches_from(self, connection: socket.socket) -> Iterator[list[Event]]:
        """Check the connection's token, then yield each list of events that the app sends."""
        with connection.makefile("rb") as stream, suppress(OSError):
            connection.settimeout(_TOKEN_TIMEOUT_SECONDS)
            # Unpickling can run code, so nothing is read from a stranger.
            if not secrets.compare_digest(stream.read(len(self.token)), self.token):
                return
            connection.settimeout(None)
            try:
                yield from decode(stream)
            except (ImportError, AttributeError, TypeError) as error:
                self._report_once(f"The app sent what crewviz cannot read ({error_text(error)}).")

    def _save(self, file: Path, save: Callable[[], None]) -> None:
        """Call `save` and count the file as saved. Report a failure without raising it.

        A later save may well succeed, and then has everything.
        """
        try:
            save()
            self.saved.add(file)
        except Exception as error:
            self._report_once(str(error) if isinstance(error, CrewvizError) else error_text(error))

    def _report_once(self, problem: str) -> None:
        """Tell the user that a run could not be saved, once for each distinct problem."""
        if problem not in self._reported:
            self._reported.add(problem)
            with suppress(OSError):
                say(f"crewviz: a run could not be saved, and the app goes on. {problem}")
