"""A model's price and context window, as CrewAI knows them."""

from __future__ import annotations

import json
from functools import cache
from importlib.resources import files
from typing import Any

from crewai import BaseLLM

from crewviz.engine import compat
from crewviz.engine.crew_outline import model_name
from crewviz.model.price import ModelFacts, Price

_PRICE_KEYS = ("input_cost_per_token", "output_cost_per_token", "cache_read_input_token_cost")


def read_model_facts(llm: Any) -> ModelFacts:
    name = model_name(llm)
    bare = name.partition("/")[2] or name
    spellings = (f"{getattr(llm, 'provider', '')}/{name}", name, bare)
    price = next((_prices()[spelling] for spelling in spellings if spelling in _prices()), None)
    return ModelFacts(name, price, _window(llm, bare))


def _window(llm: Any, bare_name: str) -> int | None:
    try:
        window = int(llm.get_context_window_size())
    except Exception:  # a custom model may not know, and that must not cost the user a run
        return None
    return None if _is_a_guess(llm, bare_name, window) else window


def _is_a_guess(llm: Any, bare_name: str, window: int) -> bool:
    """For a model that it does not know, CrewAI answers with a small default."""
    if getattr(type(llm), "get_context_window_size", None) is BaseLLM.get_context_window_size:
        return True
    default, known = compat.DEFAULT_WINDOW.get(0), compat.KNOWN_WINDOWS.get({})
    sizes = (getattr(llm, "context_window_size", None), *map(known.get, (bare_name, model_name(llm))))
    return window == int(default * compat.WINDOW_SHARE.get(1)) and default not in sizes


@cache
def _prices() -> dict[str, Price]:
    """Older versions of CrewAI ship no price table; every price is then unknown."""
    package, table = compat.PRICE_TABLE
    try:
        entries = json.loads(files(package).joinpath(table).read_bytes())
    except (ImportError, OSError, ValueError):
        return {}
    prices = {}
    for name, entry in entries.items():
        rates = [entry.get(key) for key in _PRICE_KEYS] if isinstance(entry, dict) else [None] * 3
        given, answered, cached = (round(rate * 1e6, 6) if isinstance(rate, int | float) else None for rate in rates)
        if given is not None and answered is not None and min(given, answered, cached or 0) >= 0:
            prices[name] = Price(given, answered, cached)
    return prices
