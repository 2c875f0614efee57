"""The sandboxed process's end of the channel to its caller."""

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


class ChildChannel:
    """The child's end of the channel to its caller.

    It takes over the standard streams, so that nothing that the project prints or reads can disturb the messages.
    """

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
        """Queue the caller's messages in `inbox`, and end this process when the caller hangs up."""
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

    def count_tokens(self, text: str) -> int:
        """Ask the caller for the number of tokens in the text, and wait for the answer."""
        with self._asking:
            self.send(messages.CountTokens(text))
            return int(self.inbox.get())

    @contextmanager
    def forwarding_prints(self) -> Iterator[None]:
        """Send all that is written to `sys.stdout` and `sys.stderr` in the block to the caller."""
        streams = sys.stdout, sys.stderr
        sys.stdout, sys.stderr = (
            io.TextIOWrapper(
                io.BufferedWriter(_ForwardedStream(self, name)), "utf-8", "backslashreplace", line_buffering=True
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


class _ForwardedStream(io.RawIOBase):
    """A stream that sends each write to the caller as a `Printed` message."""

    def __init__(self, channel: ChildChannel, stream: Literal["stdout", "stderr"]) -> None:
        self._channel, self._stream = channel, stream

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 2

    def write(self, data: Any) -> int:
        self._channel.send(messages.Printed(self._stream, bytes(data).decode(errors="replace")))
        return len(data)
