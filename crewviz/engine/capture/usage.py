"""Reads the token counts in a provider's reply, however that provider spells them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from crewviz.model.calls import Usage

_INPUT = (
    *("prompt_tokens", "input_tokens", "inputTokens"),
    *("promptTokenCount", "prompt_token_count", "prompt_eval_count"),
)
_OUTPUT = (
    *("completion_tokens", "output_tokens", "outputTokens"),
    *("candidatesTokenCount", "candidates_token_count", "eval_count"),
)
_TOTAL = ("total_tokens", "totalTokenCount", "total_token_count")
_READ = (
    *("cached_tokens", "cached_prompt_tokens", "prompt_cache_hit_tokens"),
    *("cache_read_input_tokens", "cacheReadInputTokens", "cachedContentTokenCount"),
)
_WRITTEN = ("cache_write_tokens", "cache_creation_tokens", "cache_creation_input_tokens", "cacheWriteInputTokens")
_REASONING = ("reasoning_tokens", "thoughtsTokenCount")


def read_usage(reported: Mapping[str, Any]) -> Usage | None:
    """Return None if it holds no counts."""
    details = [value for key, value in reported.items() if key.endswith("_details") and isinstance(value, Mapping)]

    def figure(*names: str) -> int:
        values = (source.get(name) for source in (reported, *details) for name in names)
        return next((int(value) for value in values if isinstance(value, int | float) and value > 0), 0)

    read, written, reasoning = figure(*_READ), figure(*_WRITTEN), figure(*_REASONING)
    given = figure(*_INPUT) + figure("toolUsePromptTokenCount") + (read + written) * _leaves_out_the_cache(reported)
    # Gemini, xAI and some gateways report reasoning beside the output, and not within it. The total shows the gap.
    beside = max(0, figure(*_TOTAL) - given - figure(*_OUTPUT)) if given else 0
    made = figure(*_OUTPUT) + beside
    return Usage(given, made, read, written, max(reasoning, beside)) if given or made else None


def _leaves_out_the_cache(reported: Mapping[str, Any]) -> bool:
    """Anthropic and Bedrock count as input only what is neither read from the cache nor written to it."""
    is_anthropics = "input_tokens" in reported and any(key.startswith("cache_") for key in reported)
    return "inputTokens" in reported or (is_anthropics and "prompt_tokens" not in reported)
