"""Reads the text and the token counts in a reply from any provider, whole or streamed."""

from __future__ import annotations

import json
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from crewviz.engine.plain_values import compact_json
from crewviz.engine.request_body import Json
from crewviz.model.calls import Usage

# The keys that lead to what a model said, in any provider's reply, and those that hold it.
_CONTAINER_KEYS = (
    *("choices", "candidates", "output", "message", "delta", "content", "parts", "content_block"),
    *("contentBlockDelta", "tool_calls", "function", "functionCall", "toolUse", "answers"),
)
_TEXT_KEYS = ("content", "text", "delta", "response", "name", "arguments", "partial_json", "input", "args", "choice")
_USAGE_KEYS = ("usage", "usageMetadata", "billed_units")
_OLLAMAS_USAGE = ("prompt_eval_count", "eval_count")


def chunks_of(body: bytes) -> list[Json]:
    """Parse a reply's body into JSON objects: one for a plain reply, or one for each event of a stream."""
    with suppress(ValueError):
        whole = json.loads(body)
        return [each for each in (whole if isinstance(whole, list) else [whole]) if isinstance(each, dict)]
    chunks = []
    for line in _aws_payloads(body) if body.startswith(b"\0") else body.splitlines():
        with suppress(ValueError):
            chunks.append(json.loads(line.removeprefix(b"data:")))
    return [each for each in chunks if isinstance(each, dict)]


def _aws_payloads(body: bytes) -> Iterator[bytes]:
    """Yield the payload of each frame in an AWS event stream.

    A frame has its two lengths, a checksum, headers, the payload and a checksum.
    """
    start = 0
    while start + 12 <= len(body):
        length, headers = struct.unpack_from(">II", body, start)
        yield body[start + 12 + headers : start + length - 4]
        start += max(length, 12)


def text_of_reply(chunks: Sequence[Json]) -> str:
    """Return the text of a reply, with the names and arguments of its tool calls."""
    # A stream of OpenAI's Responses API ends with the whole reply again.
    wholes = [chunk["response"] for chunk in chunks if isinstance(chunk.get("response"), Mapping)]
    return "".join(text for chunk in wholes[-1:] or chunks for text in _texts_in(chunk))


def _texts_in(value: Any) -> Iterator[str]:
    """Yield each string that the model produced in one chunk of a reply, at any depth."""
    if isinstance(value, list):
        for each in value:
            yield from _texts_in(each)
    elif isinstance(value, Mapping):
        for key, inner in value.items():
            if key in _TEXT_KEYS and isinstance(inner, str):
                yield inner
            elif key in ("input", "args") and inner:
                yield compact_json(inner)
            elif key in _CONTAINER_KEYS:
                yield from _texts_in(inner)


def usage_of_reply(chunks: Sequence[Json]) -> dict[str, Any]:
    """Return a reply's token counts, under the provider's own keys.

    A stream may report its figures in parts, and the last of each counts.
    """
    usage: dict[str, Any] = {}
    for chunk in chunks:
        usage |= {key: chunk[key] for key in _OLLAMAS_USAGE if key in chunk}
        for holder in (chunk, *map(chunk.get, ("message", "response", "metadata", "x_groq", "meta"))):
            for key in _USAGE_KEYS if isinstance(holder, Mapping) else ():
                usage |= {name: value for name, value in (holder.get(key) or {}).items() if value is not None}  # type: ignore[union-attr]
    return usage


_INPUT_TOKENS = (
    *("prompt_tokens", "input_tokens", "inputTokens"),
    *("promptTokenCount", "prompt_token_count", "prompt_eval_count"),
)
_OUTPUT_TOKENS = (
    *("completion_tokens", "output_tokens", "outputTokens"),
    *("candidatesTokenCount", "candidates_token_count", "eval_count"),
)
_TOTAL_TOKENS = ("total_tokens", "totalTokenCount", "total_token_count")
_CACHE_READ_TOKENS = (
    *("cached_tokens", "cached_prompt_tokens", "prompt_cache_hit_tokens"),
    *("cache_read_input_tokens", "cacheReadInputTokens", "cachedContentTokenCount"),
)
_CACHE_WRITE_TOKENS = (
    "cache_write_tokens",
    "cache_creation_tokens",
    "cache_creation_input_tokens",
    "cacheWriteInputTokens",
)
_REASONING_TOKENS = ("reasoning_tokens", "thoughtsTokenCount")


def read_usage(reported: Mapping[str, Any]) -> Usage | None:
    """Convert a provider's token counts, however it spells them, to a `Usage`. Return None if there are none."""
    details = [value for key, value in reported.items() if key.endswith("_details") and isinstance(value, Mapping)]

    def figure(*names: str) -> int:
        """Return the first positive count under any of these names, or 0."""
        values = (source.get(name) for source in (reported, *details) for name in names)
        return next((int(value) for value in values if isinstance(value, int | float) and value > 0), 0)

    read, written, reasoning = figure(*_CACHE_READ_TOKENS), figure(*_CACHE_WRITE_TOKENS), figure(*_REASONING_TOKENS)
    given = (
        figure(*_INPUT_TOKENS) + figure("toolUsePromptTokenCount") + (read + written) * _leaves_out_the_cache(reported)
    )
    # Gemini, xAI and some gateways report reasoning beside the output, and not within it. The total shows the gap.
    beside = max(0, figure(*_TOTAL_TOKENS) - given - figure(*_OUTPUT_TOKENS)) if given else 0
    made = figure(*_OUTPUT_TOKENS) + beside
    return Usage(given, made, read, written, max(reasoning, beside)) if given or made else None


def _leaves_out_the_cache(reported: Mapping[str, Any]) -> bool:
    """Return whether the input count omits tokens read from or written to the cache, as at Anthropic and Bedrock."""
    is_anthropics = "input_tokens" in reported and any(key.startswith("cache_") for key in reported)
    return "inputTokens" in reported or (is_anthropics and "prompt_tokens" not in reported)
