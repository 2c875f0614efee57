"""Copies an HTTP response as its client reads it, without changing when or how the client gets it."""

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
    stream = _StreamCopy(lambda chunks: on_reply(chunks_of(b"".join(chunks))))
    if is_httpx:
        vars(response).update(
            iter_bytes=stream.wrap_read(response.iter_bytes),
            aiter_bytes=stream.wrap_read_async(response.aiter_bytes),
            aclose=stream.wrap_close_async(response.aclose),
        )
    else:
        vars(response)["iter_content"] = stream.wrap_read(response.iter_content)
    vars(response)["close"] = stream.wrap_close(response.close)
    return stream.end


def when_read_from_aws(response: dict[str, Any], on_reply: OnReply) -> Callable[[], None]:
    """Call `on_reply` once a Bedrock response has been read. Return a function that stops waiting.

    Bedrock's client has already decoded the reply, or each event of a stream.
    """
    if "stream" not in response:
        on_reply([response])
        return lambda: None
    stream, events = _StreamCopy(on_reply), response["stream"]
    if isinstance(events, Iterable):
        response["stream"] = stream.wrap_read(lambda: _usage_first(iter(events), stream))()
    else:
        response["stream"] = stream.wrap_read_async(lambda: _usage_first_async(aiter(events), stream))()
    return stream.end


def _usage_first(events: Iterator[Json], stream: _StreamCopy) -> Iterator[Json]:
    """Yield a Bedrock stream's events, reading ahead to the usage before passing on the end of a block or message.

    CrewAI may stop reading at such an end.
    """
    held: list[Json] = []
    for event in events:
        held.append(event)
        if _AWS_ENDS.isdisjoint(event):
            stream.chunks += [event] * ("metadata" in event)
            yield from held
            held = []
    yield from held


async def _usage_first_async(events: AsyncIterator[Json], stream: _StreamCopy) -> AsyncIterator[Json]:
    """Do what `_usage_first` does, for an async stream."""
    held: list[Json] = []
    async for event in events:
        held.append(event)
        if _AWS_ENDS.isdisjoint(event):
            stream.chunks += [event] * ("metadata" in event)
            while held:
                yield held.pop(0)
    for event in held:
        yield event


class _StreamCopy:
    """A copy of all that a client reads from a stream, which goes to `on_end` when the stream ends or is closed."""

    def __init__(self, on_end: Callable[[list[Any]], None]) -> None:
        self._on_end: Callable[[list[Any]], None] | None = on_end
        self.chunks: list[Any] = []

    def wrap_read(self, read: Callable[..., Iterable[Any]]) -> Callable[..., Iterator[Any]]:
        """Wrap a function that iterates over the stream, so that each chunk is copied as it is read."""

        def chunks(*args: Any, **kwargs: Any) -> Iterator[Any]:
            try:
                for chunk in read(*args, **kwargs):
                    self._keep(chunk)
                    yield chunk
            finally:
                self.end()

        return chunks

    def wrap_read_async(self, read: Callable[..., Any]) -> Callable[..., AsyncIterator[Any]]:
        """Wrap a function that iterates asynchronously, so that each chunk is copied as it is read."""

        async def chunks(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
            try:
                async for chunk in read(*args, **kwargs):
                    self._keep(chunk)
                    yield chunk
            finally:
                self.end()

        return chunks

    def wrap_close(self, close: Callable[[], None]) -> Callable[[], None]:
        """Wrap the response's `close`, so that the copy is delivered first."""

        def end_and_close() -> None:
            self.end()
            close()

        return end_and_close

    def wrap_close_async(self, close: Callable[[], Any]) -> Callable[[], Any]:
        """Wrap the response's `aclose`, so that the copy is delivered first."""

        async def end_and_close() -> None:
            self.end()
            await close()

        return end_and_close

    def _keep(self, chunk: Any) -> None:
        self.chunks.append(chunk.encode() if isinstance(chunk, str) else chunk)

    def end(self) -> None:
        """Pass the chunks read so far to `on_end`. Only the first call has any effect."""
        on_end, self._on_end = self._on_end, None
        try:
            if on_end is not None:
                on_end(self.chunks)
        except Exception as fault:  # the reply is paid for, and must reach its reader
            report_fault(fault)
