"""Runs in the app: sends each kickoff's events to the receiver. Nothing that goes wrong here may reach the app."""

from __future__ import annotations

import os
import socket
import sys
import threading
from contextlib import suppress
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from crewviz.analysis.wording import error_text
from crewviz.cli.recorder.protocol import HOST, SAVED, must_be_saved
from crewviz.engine.crewai_version import require_crewai
from crewviz.loading.process.codec import Encoder
from crewviz.model.capture import Event, KickoffEnded

if TYPE_CHECKING:
    from crewviz.engine.capture.kickoff_log import KickoffLog


_TIMEOUT_SECONDS = 30
# An app may have asked to be ended by SIGPIPE.
_NO_SIGPIPE = getattr(socket, "MSG_NOSIGNAL", 0)


def send_kickoffs(port: int, token: bytes) -> None:
    """Send the events of every later kickoff in this process to the receiver on this loopback port."""
    require_crewai()
    from crewviz.engine.capture.listening import listen_to_process

    senders: WeakKeyDictionary[KickoffLog, _Sender] = WeakKeyDictionary()

    def started(log: KickoffLog) -> None:
        senders[log] = _Sender(port, token)
        changed(log)

    def changed(log: KickoffLog) -> None:
        if sender := senders.get(log):
            sender.send_new_events(log)

    def close_inherited() -> None:
        """Close the connections that a forked child inherited, which it must neither write to nor keep open."""
        while senders:
            senders.popitem()[1].disconnect()

    listen_to_process(started, changed)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=close_inherited)


class _Sender:
    """The sender of one kickoff's events.

    It disconnects when the kickoff ends. For a reply that comes later it connects again, and sends everything anew.
    """

    def __init__(self, port: int, token: bytes) -> None:
        self._port, self._token = port, token
        self._lock = threading.Lock()
        self._connection: _Connection | None = None
        self._has_failed = False

    def send_new_events(self, log: KickoffLog) -> None:
        """Send the log's events that have not been sent yet. After a failure, warn once and send no more."""
        with self._lock:
            if self._has_failed:
                return
            stays_open = False
            try:
                self._connection = self._connection or _Connection(self._port, self._token)
                events = log.events[self._connection.sent :]
                self._connection.send(events)
                stays_open = log.status == "running" or not self._connection.has_sent_the_end
            except Exception as error:
                self._has_failed = True
                with suppress(OSError, ValueError):
                    print(f"crewviz: this kickoff goes on unrecorded ({error_text(error)}).", file=sys.stderr)
            finally:
                # Also after an interrupt, which may have cut a message in two.
                if not stays_open:
                    self.disconnect()

    def disconnect(self) -> None:
        if self._connection is not None:
            self._connection.socket.close()
            self._connection = None


class _Connection:
    """One socket to the receiver, with a count of the events sent through it."""

    def __init__(self, port: int, token: bytes) -> None:
        self.socket = socket.create_connection((HOST, port), _TIMEOUT_SECONDS)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.sent = 0
        self.has_sent_the_end = False
        self._encoder = Encoder()
        self.socket.sendall(token, _NO_SIGPIPE)

    def send(self, events: list[Event]) -> None:
        """Send events, and wait for the receiver's confirmation if they `must_be_saved`."""
        if not events:
            return
        self.socket.sendall(self._encoder.encode(events), _NO_SIGPIPE)
        self.sent += len(events)
        self.has_sent_the_end |= any(isinstance(event, KickoffEnded) for event in events)
        if must_be_saved(events) and self.socket.recv(len(SAVED)) != SAVED:
            raise ConnectionError("crewviz record has stopped listening")
