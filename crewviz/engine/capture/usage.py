"""Reads what a provider reported, in whichever spelling reaches CrewAI's tally."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import astuple
from typing import Any

from crewviz.engine import compat
from crewviz.model.calls import Usage

_INPUT = ("prompt_tokens", "prompt_token_count", "promptTokenCount", "input_tokens", "inputTokens")
_OUTPUT = ("completion_tokens", "candidates_token_count", "candidatesTokenCount", "output_tokens", "outputTokens")
_READ = (
    "cached_prompt_tokens",
    "cached_tokens",
    "cache_read_input_tokens",
    "cacheReadInputTokens",
    "cacheReadInputTokenCount",
)
_WRITTEN = (
    "cache_creation_tokens",
    "cache_creation_input_tokens",
    "cacheWriteInputTokens",
    "cacheWriteInputTokenCount",
)


def with_usage(so_far: Usage | None, reported: Any) -> Usage | None:
    """One call can report more than once, when its client asks again."""
    usage = _read(_as_dict(reported))
    if not (usage.input_tokens or usage.output_tokens):
        return so_far
    return Usage(*map(sum, zip(astuple(so_far), astuple(usage), strict=True))) if so_far else usage


def _read(reported: Mapping[str, Any]) -> Usage:
    details = [_as_dict(reported.get(f"{side}_tokens_details")) for side in ("prompt", "completion")]

    def figure(*names: str) -> int:
        values = (source.get(name) for source in (reported, *details) for name in names)
        return next((int(value) for value in values if value and isinstance(value, int | float)), 0)

    read, written = figure(*_READ), figure(*_WRITTEN)
    given = figure(*_INPUT) + (read + written if _leaves_out_the_cache(reported) else 0)
    return Usage(given, figure(*_OUTPUT), read, written, figure("reasoning_tokens"))


def _leaves_out_the_cache(reported: Mapping[str, Any]) -> bool:
    """Bedrock and Anthropic do. Newer versions of CrewAI add it to Anthropic's input as they rename its figures."""
    if "prompt_tokens" in reported or "input_tokens" not in reported:
        return "inputTokens" in reported
    is_renamed = "cached_prompt_tokens" in reported
    return not compat.ADDS_CACHE_TO_INPUT if is_renamed else "cached_tokens" not in reported


def _as_dict(reported: Any) -> Mapping[str, Any]:
    if hasattr(reported, "model_dump"):
        return dict(reported.model_dump())
    return reported if isinstance(reported, Mapping) else getattr(reported, "__dict__", {})
