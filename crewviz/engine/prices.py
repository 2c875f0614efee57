"""What models charge, from LiteLLM's table, which an installed package ships. Reading it imports nothing."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from crewviz.engine import compat
from crewviz.model.price import USUAL_CACHE_MINIMUM, ModelFacts, Price, PriceTier

_Row = dict[str, Any]

_COLUMNS = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cached": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
    "reasoning": "output_cost_per_reasoning_token",
}
_LONG_CONTEXT = re.compile(r"_above_(\d+)k_tokens")
_SERVICE_TIER = re.compile(r"input_cost_per_token_(?!batches)([a-z]+)")
_LOCAL_PROVIDERS = ("ollama", "ollama_chat", "hosted_vllm", "vllm", "lm_studio", "llamafile", "docker_model_runner")


def with_price(facts: ModelFacts) -> ModelFacts:
    name = facts.name.removeprefix(f"{facts.provider}/")
    # Ollama also passes models on to its paid service.
    if facts.provider in _LOCAL_PROVIDERS and not name.endswith("cloud"):
        return replace(facts, price=Price(0, 0))
    row = _row(facts.provider, name)
    return replace(facts, price=_price(row), cache_minimum=row.get("prompt_cache_min_tokens") or USUAL_CACHE_MINIMUM)


def _row(provider: str, name: str) -> _Row:
    """A model has the same name at many providers, each with a price of its own."""
    if name.startswith("ft:"):  # The rest names the customer and the job.
        name = ":".join(name.split(":")[:2])
    if own := load_price_table().get(f"{provider}/{name}"):
        return own
    rows = (load_price_table().get(spelling) or {} for spelling in (name, name.partition("/")[2]))
    # CrewAI says `openai` of any server that speaks its protocol, and of a custom model that names no provider.
    seller = "" if provider == "openai" else provider
    return next((row for row in rows if row and row.get("litellm_provider", "").startswith(seller)), {})


def _price(row: _Row) -> Price | None:
    ranges = [
        (int(each["range"][0]), _rates({**row, **each})) for each in row.get("tiered_pricing", ()) if "range" in each
    ]
    base = ranges[0][1] if ranges else _rates(row)
    if not base.keys() >= {"input", "output"}:
        return None
    tiers = [PriceTier(**{**base, **rates}, above=above) for above, rates in ranges[1:]]
    sizes = sorted({int(found[1]) for column in row if (found := _LONG_CONTEXT.search(column))})
    for service in (None, *(found[1] for column in row if (found := _SERVICE_TIER.fullmatch(column)))):
        suffix = f"_{service}" if service else ""
        rates = dict(base)
        if service:
            rates.pop("reasoning", None)
            rates |= _rates(row, suffix)
            tiers.append(PriceTier(**rates, service=service))
        for size in sizes:
            above = f"_above_{size}k_tokens"
            rates |= _rates(row, above) | _rates(row, above + suffix)
            tiers.append(PriceTier(**rates, above=size * 1000, service=service))
    return Price(**base, tiers=tuple(tiers))


def _rates(row: _Row, suffix: str = "") -> _Row:
    """In dollars per million tokens. A router's rates are negative, for unknown."""
    rates = {name: row.get(column + suffix) for name, column in _COLUMNS.items()}
    return {name: round(rate * 1e6, 9) for name, rate in rates.items() if isinstance(rate, int | float) and rate >= 0}


@cache
def load_price_table() -> dict[str, _Row]:
    """Some versions of CrewAI come with none; every price is then unknown."""
    for package, file in compat.PRICE_TABLES:
        if (spec := find_spec(package)) and spec.origin and (path := Path(spec.origin).parent / file).is_file():
            return dict(json.loads(path.read_bytes()))
    return {}
