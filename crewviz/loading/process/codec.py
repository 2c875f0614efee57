"""How records cross to crewviz's own process, from a worker, a fork or an app that is being recorded."""

from __future__ import annotations

import io
import pickle
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

from crewviz.model.errors import CrewvizError


class Encoder(pickle.Pickler):
    """Serves a whole stream of messages, so that a text which recurs is sent once."""

    def __init__(self) -> None:
        self._buffer = io.BytesIO()
        super().__init__(self._buffer, protocol=5)

    def encode(self, message: object) -> bytes:
        self._buffer.seek(0)
        self._buffer.truncate()
        self.dump(message)
        return self._buffer.getvalue()

    def reducer_override(self, value: Any) -> Any:
        """The reader must not need the sender's own kinds of text and error."""
        if isinstance(value, str):
            return str, ("".join(str.__iter__(value)),)
        if isinstance(value, CrewvizError) and not hasattr(value, "choices"):
            public = next(kind for kind in type(value).__mro__ if kind.__module__ == CrewvizError.__module__)
            return public, (str(value),)
        return NotImplemented


def decode(stream: IO[bytes]) -> Iterator[Any]:
    """Each message, until the sender hangs up or dies, perhaps in the middle of one."""
    unpickler = pickle.Unpickler(stream)
    with suppress(OSError, EOFError, pickle.UnpicklingError):
        while True:
            yield unpickler.load()
