"""Reads the token counts in a provider's reply, however that provider spells them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from crewviz.model.calls import Usage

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
