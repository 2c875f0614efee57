"""What models charge, from the table that an installed package ships. Reading it imports nothing."""

from __future__ import annotations

import json
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from crewviz.engine import compat
from crewviz.model.price import Price

_PRICE_KEYS = ("input_cost_per_token", "output_cost_per_token", "cache_read_input_token_cost")


def price_of(name: str, provider: str = "") -> Price | None:
    spellings = (f"{provider}/{name}", name, name.partition("/")[2])
    return next(filter(None, (_price(_table().get(spelling)) for spelling in spellings)), None)


def _price(entry: object) -> Price | None:
    rates = [entry.get(key) for key in _PRICE_KEYS] if isinstance(entry, dict) else [None] * 3
    given, answered, cached = (round(rate * 1e6, 6) if isinstance(rate, int | float) else None for rate in rates)
    if given is None or answered is None or min(given, answered, cached or 0) < 0:
        return None
    return Price(given, answered, cached)


@cache
def _table() -> dict[str, Any]:
    """Some versions of CrewAI come with none; every price is then unknown."""
    for package, file in compat.PRICE_TABLES:
        if (spec := find_spec(package)) and spec.origin and (path := Path(spec.origin).parent / file).is_file():
            return dict(json.loads(path.read_bytes()))
    return {}
