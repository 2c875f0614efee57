"""Encodes the messages that reach crewviz's own process from a worker, a fork or an app that is being recorded."""

from __future__ import annotations

import io
import pickle
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from crewviz.model.errors import CrewvizError


class Encoder(pickle.Pickler):
    """A pickler for a whole stream of messages, which sends a recurring text only once."""

    def __init__(self) -> None:
        self._buffer = io.BytesIO()
        super().__init__(self._buffer, protocol=5)

    def encode(self, message: object) -> bytes:
        self._buffer.seek(0)
        self._buffer.truncate()
        self.dump(message)
        return self._buffer.getvalue()

    def reducer_override(self, value: Any) -> Any:
        """Pickle subclasses of `str` and of crewviz's errors as their public bases, which every reader has."""
        if isinstance(value, str):
            return str, ("".join(str.__iter__(value)),)
        if isinstance(value, Path):
            return _path, (str(value),)
        if isinstance(value, CrewvizError) and not hasattr(value, "choices"):
            public = next(kind for kind in type(value).__mro__ if kind.__module__ == CrewvizError.__module__)
            return public, (str(value),)
        return NotImplemented


def _path(text: str) -> Path:
    """Make a path for the reader, whose Python may keep the class in another module than the sender's does."""
    return Path(text)


def decode(stream: IO[bytes]) -> Iterator[Any]:
    """Yield each message in the stream, until the sender hangs up or dies, perhaps in the middle of one."""
    unpickler = pickle.Unpickler(stream)
    with suppress(OSError, EOFError, pickle.UnpicklingError):
        while True:
            yield unpickler.load()
