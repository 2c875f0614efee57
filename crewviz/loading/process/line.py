"""The sandboxed process's line to its caller."""

from __future__ import annotations

import io
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal, NoReturn

from crewviz.loading.process import messages
from crewviz.loading.process.codec import Encoder, decode
from crewviz.loading.process.watchdog import end_process


class Line:
    """It takes over the standard streams, so that nothing the project prints or reads can reach it."""

    def __init__(self) -> None:
        self._incoming, self._outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._outgoing.write(b"\n" + messages.GREETING)
        self._sending, self._asking = threading.Lock(), threading.Lock()
        self.inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.on_hang_up: Callable[[], None] = lambda: None
        threading.Thread(target=self._listen, name="crewviz-line", daemon=True).start()

    def _listen(self) -> NoReturn:
        while (message := next(decode(self._incoming), None)) is not None:
            self.inbox.put(message)
        try:
            self.on_hang_up()
        finally:
            end_process()

    def send(self, message: object) -> None:
        data = Encoder().encode(message)
        with self._sending:
            self._outgoing.write(data)
            self._outgoing.flush()

    def count(self, text: str) -> int:
        with self._asking:
            self.send(messages.Count(text))
            return int(self.inbox.get())

    @contextmanager
    def forwarding_prints(self) -> Iterator[None]:
        streams = sys.stdout, sys.stderr
        sys.stdout, sys.stderr = (
            io.TextIOWrapper(
                io.BufferedWriter(_Forwarded(self, name)), "utf-8", "backslashreplace", line_buffering=True
            )
            for name in ("stdout", "stderr")
        )
        try:
            yield
        finally:
            with suppress(ValueError):  # The project may have closed them.
                sys.stdout.flush()
                sys.stderr.flush()
            sys.stdout, sys.stderr = streams


class _Forwarded(io.RawIOBase):
    def __init__(self, line: Line, stream: Literal["stdout", "stderr"]) -> None:
        self._line, self._stream = line, stream

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 2

    def write(self, data: Any) -> int:
        self._line.send(messages.Printed(self._stream, bytes(data).decode(errors="replace")))
        return len(data)
