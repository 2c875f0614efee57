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
from crewviz.cli.recorder.saving import GrowingRun, file_name
from crewviz.cli.terminal import say
from crewviz.loading.process.codec import decode
from crewviz.model.capture import Event, KickoffStarted
from crewviz.model.errors import CrewvizError
from crewviz.model.flow_capture import FlowStarted

_SECONDS_FOR_THE_TOKEN = 30


class Receiver(socketserver.ThreadingTCPServer):
    request_queue_size = socket.SOMAXCONN
    block_on_close = False

    def __init__(self, folder: Path) -> None:
        super().__init__((HOST, 0), socketserver.BaseRequestHandler)
        self.token = secrets.token_bytes(32)
        self.kickoffs: dict[Path, threading.Lock] = {}
        """Each kickoff's file, with a lock that its connection holds."""
        self.finishing = threading.Lock()
        """Held while a run that has ended is attributed."""
        self.saved: set[Path] = set()
        self._folder = folder
        self._complaints: set[str] = set()

    def finish_request(self, request: Any, client_address: object) -> None:
        batches = self._batches_from(request)
        if not (events := next(batches, None)):
            return
        assert isinstance(events[0], KickoffStarted | FlowStarted)
        file = self._folder / file_name(events[0])
        run = GrowingRun(file)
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
        with connection.makefile("rb") as stream, suppress(OSError):
            connection.settimeout(_SECONDS_FOR_THE_TOKEN)
            # Unpickling can run code, so nothing is read from a stranger.
            if not secrets.compare_digest(stream.read(len(self.token)), self.token):
                return
            connection.settimeout(None)
            try:
                yield from decode(stream)
            except (ImportError, AttributeError, TypeError) as error:
                self._complain(f"The app sent what crewviz cannot read ({error_text(error)}).")

    def _save(self, file: Path, save: Callable[[], None]) -> None:
        """A later save may well succeed, and then has everything."""
        try:
            save()
            self.saved.add(file)
        except Exception as error:
            self._complain(str(error) if isinstance(error, CrewvizError) else error_text(error))

    def _complain(self, problem: str) -> None:
        if problem not in self._complaints:
            self._complaints.add(problem)
            with suppress(OSError):
                say(f"crewviz: a run could not be saved, and the app goes on. {problem}")
