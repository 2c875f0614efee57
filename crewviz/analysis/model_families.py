"""How each family of models counts tokens, caches and reasons. docs/cost.md gives the source of each figure."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple


class Family(NamedTuple):
    """How one family of models counts tokens, caches and reasons."""

    token_ratio: float = 1
    """Its tokens for each one of OpenAI's vocabulary, which crewviz counts with."""
    cache_minimum: int = 1024
    """The fewest of its own tokens that its provider will cache."""
    reasons: bool = False
    """Whether it may spend hidden reasoning tokens without being asked to."""
    longest_reply: int = 64_000
    """The most output tokens that a request may ask for. Providers refuse more. LiteLLM's model table lists them."""


# The first pattern that is found in a model's name counts. Full stops in the name are read as hyphens.
_FAMILIES = {
    r"claude-3-(5-)?haiku": Family(1.1, 2048),
    r"claude-(haiku-4-5|opus-4-[56])\b": Family(1.1, 4096),
    r"claude-opus-4-7\b": Family(1.5, 2048),
    r"claude-(opus-4-8\b|sonnet-5\b(?!-\d\b))": Family(1.5, 1024),
    r"claude-(v?[1-4]\b|instant|[a-z]+-4\b)": Family(1.1, 1024),
    r"claude-": Family(1.5, 512),
    r"gemini-(1-|2-0)": Family(1.07, 4096, longest_reply=8192),
    r"gemini-2-5-flash-lite": Family(1.07, 2048),
    r"gemini-2-5": Family(1.07, 2048, reasons=True),
    r"gemini-": Family(1.07, 4096, reasons=True),
    r"gpt-(3-5|4$|4-turbo|4-\d{4}|4o-2024-05)": Family(longest_reply=4096),
    r"deepseek-chat": Family(longest_reply=8192),
    r"gpt-4o|gpt-5.*-chat": Family(longest_reply=16_384),
    r"gpt-4-1\b": Family(longest_reply=32_768),
    r"-chat\b|non-reasoning": Family(),
    r"\b(o[134]|gpt-[5-9]|gpt-oss|deepseek-(r1|reasoner|v4)|grok-(3-mini|[4-9]|code))\b": Family(reasons=True),
}


@lru_cache(maxsize=256)
def family_of(model: str) -> Family:
    """Return the family that a model's name matches, or the defaults for an unknown model."""
    name = model.lower().replace(".", "-")
    return next((family for pattern, family in _FAMILIES.items() if re.search(pattern, name)), Family())
