"""Reads a model's provider, context window and reasoning settings from its `LLM` object."""

from __future__ import annotations

import inspect
from typing import Any

from crewviz.engine import compat
from crewviz.engine.crew_outline import model_name
from crewviz.model.price import ModelFacts


def read_model_facts(llm: Any) -> ModelFacts:
    name = model_name(llm)
    bare = name.partition("/")[2] or name
    return ModelFacts(
        name,
        context_window=_context_window(llm, bare),
        provider=provider_of(llm),
        asked_to_reason=_is_asked_to_reason(llm),
    )


def _is_asked_to_reason(llm: Any) -> bool | None:
    """Return whether the model's settings turn reasoning on or off, or None if they do not say."""
    effort, thinking = getattr(llm, "reasoning_effort", None), getattr(llm, "thinking", None)
    mode = thinking.get("type") if isinstance(thinking, dict) else getattr(thinking, "type", None)
    return None if not (effort or mode) else (effort or mode) not in ("none", "disabled")


def provider_of(llm: Any) -> str:
    """Return the name of a model's provider, or an empty string.

    A model that goes through LiteLLM keeps its provider in its name, and on older versions only there.
    """
    prefix, slash, _ = model_name(llm).partition("/")
    provider = str(getattr(llm, "provider", None) or "")
    return prefix if slash and (not provider or getattr(llm, "is_litellm", False)) else provider


def _context_window(llm: Any, bare_name: str) -> int | None:
    """Return the model's context window in tokens, or None if it is unknown or only CrewAI's default."""
    try:
        window = int(llm.get_context_window_size())
    except Exception:  # a custom model may not know, and that must not cost the user a run
        return None
    return None if _is_default_window(llm, bare_name, window) else window


def _is_default_window(llm: Any, bare_name: str, window: int) -> bool:
    """Return whether `window` is the small default that CrewAI gives for a model that it does not know."""
    base = compat.BASE_LLM.get()
    if inspect.isabstract(base) and getattr(type(llm), "get_context_window_size", None) is base.get_context_window_size:
        return True
    # The oldest versions have these figures only in their code.
    default, known = compat.DEFAULT_WINDOW.get(8192), compat.KNOWN_WINDOWS.get({})
    sizes = (getattr(llm, "context_window_size", None), *map(known.get, (bare_name, model_name(llm))))
    return window == int(default * compat.WINDOW_SHARE.get(0.75)) and default not in sizes
