"""The caller's end of the line to a sandboxed process."""

from __future__ import annotations

import math
import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any, Protocol

from crewviz.analysis.secrets import with_texts
from crewviz.analysis.tokens import count_tokens
from crewviz.loading.process import messages
from crewviz.loading.process.codec import Encoder, decode
from crewviz.loading.process.deaths import last_words, obituary
from crewviz.loading.sandbox.scratch import Scratch
from crewviz.model.capture import Event
from crewviz.model.errors import InputError, LoadError

_PATIENCE = 20
_SECONDS_TO_EXIT = 5


class Died(LoadError):
    """The project's process was stuck, crashed or exited."""


class NotAccepted(Exception):
    """The process gave a reason, or ended, before it took the work on."""

    def __init__(self, reason: str | None, last_words: str = "") -> None:
        self.reason, self.last_words = reason, last_words


class Process(Protocol):
    pid: int
    returncode: int | Any

    def poll(self) -> int | None: ...

    def wait(self, timeout: float | None = None) -> int: ...

    def kill(self) -> None: ...


def patience() -> float:
    """How many seconds without progress mean that a project is stuck."""
    given = os.environ.get("CREWVIZ_PATIENCE") or _PATIENCE
    with suppress(ValueError):
        if 0 < float(given) < math.inf:
            return float(given)
    raise InputError(f"CREWVIZ_PATIENCE is {given!r}. Give a number of seconds, such as 120.")


class Channel:
    def __init__(self, process: Process, outgoing: IO[bytes], incoming: IO[bytes], errors: IO[bytes]) -> None:
        self.owner = os.getpid()
        self._process, self._outgoing, self._errors = process, outgoing, errors
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=(incoming,), name="crewviz-project", daemon=True).start()

    def _listen(self, incoming: IO[bytes]) -> None:
        try:
            with incoming:
                while incoming.readline() not in (messages.GREETING, b""):
                    pass
                while (message := next(decode(incoming), None)) is not None:
                    self._inbox.put(message)
        finally:
            # Whatever ends the listening, nothing more can be heard from the process, so it must not be waited for.
            try:
                self._process.wait(_SECONDS_TO_EXIT)
            except subprocess.TimeoutExpired:
                self._process.kill()

    def send(self, message: object) -> None:
        with suppress(OSError):  # It has ended, which the next read finds.
            self._outgoing.write(Encoder().encode(message))
            self._outgoing.flush()

    def follow(self, scratch: Scratch, events: list[Event]) -> messages.Done:
        """Wait for the work's end. `events` grows meanwhile, so the caller has them whatever is raised."""
        is_accepted = False
        for message in self._messages():
            match message:
                case messages.Accepted():
                    is_accepted = True
                case messages.Unusable():
                    raise NotAccepted(message.reason)
                case messages.Count():
                    self.send(count_tokens(message.text))
                case messages.Printed():
                    print(scratch.with_real_paths(message.text), end="", file=getattr(sys, message.stream))
                case messages.Happened():
                    events += with_real_paths(message, scratch).events
                case messages.Done():
                    self._errors.truncate(0)
                    return with_real_paths(message, scratch)  # type: ignore[no-any-return]
        self._errors.seek(0)
        errors = scratch.with_real_paths(self._errors.read().decode(errors="replace"))
        if is_accepted:
            raise Died(obituary(errors, self._process.returncode, scratch.real_root, patience()))
        raise NotAccepted(None, last_words(errors))

    def _messages(self) -> Iterator[Any]:
        """Until it has ended. The end of its output would not tell: a process that it forked keeps that open."""
        while True:
            has_ended = self._process.poll() is not None
            try:
                yield self._inbox.get(timeout=0.1)
            except queue.Empty:
                if has_ended:
                    return

    def end(self) -> None:
        """Kill the process, with all that it has started."""
        if self.owner != os.getpid():  # A fork of the caller has inherited it.
            return
        with suppress(OSError, AttributeError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.wait()
        with suppress(OSError):
            self._errors.close()
            self._outgoing.close()


def with_real_paths(message: Any, scratch: Scratch) -> Any:
    """No prompt, note or error names the scratch copy."""
    if isinstance(message, messages.Done) and message.error is not None:
        message.error.args = with_texts(message.error.args, scratch.with_real_paths)
    # Few messages do, and searching their bytes is much quicker than walking them.
    data = Encoder().encode(message)
    is_affected = any(os.fsencode(prefix) in data for prefix in scratch.prefixes)
    return with_texts(message, scratch.with_real_paths) if is_affected else message
