"""Reads a reply as its client does, without changing when or how the client gets it."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from typing import Any

from crewviz.engine.capture.scope import report_fault
from crewviz.engine.reply_body import chunks_of
from crewviz.engine.request_body import Json

OnReply = Callable[[list[Json]], None]
_AWS_ENDS = {"contentBlockStop", "messageStop"}


def when_read(response: Any, on_reply: OnReply) -> Callable[[], None]:
    """Call `on_reply` once a response of httpx or requests is read or closed. Return a function that stops waiting."""
    is_httpx = hasattr(response, "iter_bytes")
    if hasattr(response, "_content") if is_httpx else response._content_consumed:
        on_reply(chunks_of(response.content))
        return lambda: None
    stream = _Stream(lambda pieces: on_reply(chunks_of(b"".join(pieces))))
    if is_httpx:
        vars(response).update(
            iter_bytes=stream.reading(response.iter_bytes),
            aiter_bytes=stream.reading_async(response.aiter_bytes),
            aclose=stream.closing_async(response.aclose),
        )
    else:
        vars(response)["iter_content"] = stream.reading(response.iter_content)
    vars(response)["close"] = stream.closing(response.close)
    return stream.end


def when_read_from_aws(response: dict[str, Any], on_reply: OnReply) -> Callable[[], None]:
    """The same for Bedrock, whose client has already decoded the reply or each event of a stream."""
    if "stream" not in response:
        on_reply([response])
        return lambda: None
    stream, events = _Stream(on_reply), response["stream"]
    if isinstance(events, Iterable):
        response["stream"] = stream.reading(lambda: _usage_first(iter(events), stream))()
    else:
        response["stream"] = stream.reading_async(lambda: _usage_first_async(aiter(events), stream))()
    return stream.end


def _usage_first(events: Iterator[Json], stream: _Stream) -> Iterator[Json]:
    """Read on to the usage before passing on the end of a block or a message, where CrewAI may stop reading."""
    held: list[Json] = []
    for event in events:
        held.append(event)
        if _AWS_ENDS.isdisjoint(event):
            stream.pieces += [event] * ("metadata" in event)
            yield from held
            held = []
    yield from held


async def _usage_first_async(events: AsyncIterator[Json], stream: _Stream) -> AsyncIterator[Json]:
    held: list[Json] = []
    async for event in events:
        held.append(event)
        if _AWS_ENDS.isdisjoint(event):
            stream.pieces += [event] * ("metadata" in event)
            while held:
                yield held.pop(0)
    for event in held:
        yield event


class _Stream:
    def __init__(self, on_end: Callable[[list[Any]], None]) -> None:
        self._on_end: Callable[[list[Any]], None] | None = on_end
        self.pieces: list[Any] = []

    def reading(self, read: Callable[..., Iterable[Any]]) -> Callable[..., Iterator[Any]]:
        def pieces(*args: Any, **kwargs: Any) -> Iterator[Any]:
            try:
                for piece in read(*args, **kwargs):
                    self._keep(piece)
                    yield piece
            finally:
                self.end()

        return pieces

    def reading_async(self, read: Callable[..., Any]) -> Callable[..., AsyncIterator[Any]]:
        async def pieces(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
            try:
                async for piece in read(*args, **kwargs):
                    self._keep(piece)
                    yield piece
            finally:
                self.end()

        return pieces

    def closing(self, close: Callable[[], None]) -> Callable[[], None]:
        def end_and_close() -> None:
            self.end()
            close()

        return end_and_close

    def closing_async(self, close: Callable[[], Any]) -> Callable[[], Any]:
        async def end_and_close() -> None:
            self.end()
            await close()

        return end_and_close

    def _keep(self, piece: Any) -> None:
        self.pieces.append(piece.encode() if isinstance(piece, str) else piece)

    def end(self) -> None:
        on_end, self._on_end = self._on_end, None
        try:
            if on_end is not None:
                on_end(self.pieces)
        except Exception as fault:  # the reply is paid for, and must reach its reader
            report_fault(fault)
