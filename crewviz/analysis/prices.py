"""Looks up what a model charges, offline, in the table that the `genai-prices` package ships."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, timezone
from functools import cache, lru_cache
from typing import TYPE_CHECKING, TypeVar

from crewviz.analysis.wording import listing, quote
from crewviz.model.price import Embeddings, ModelFacts, Price, PriceSource, PriceTier
from crewviz.model.trace import Trace

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, Provider

_Model = TypeVar("_Model", ModelFacts, Embeddings)

_COLUMNS = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cached": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "reasoning": "output_reasoning_mtok",
}
_LOCAL_PROVIDERS = ("ollama", "ollama_chat", "hosted_vllm", "vllm", "lm_studio", "llamafile", "docker_model_runner")


def with_price(model: _Model, when: datetime | None = None) -> _Model:
    """Return the model with the price in force at that time. With no time, use today's price at its dearest hour."""
    name = model.name.removeprefix(f"{model.provider}/")
    # Ollama also passes models on to its paid service.
    if model.provider in _LOCAL_PROVIDERS and not name.endswith("cloud"):
        return replace(model, price=Price(0, 0))
    moment = (when or datetime.now(timezone.utc)).astimezone(timezone.utc).replace(second=0, microsecond=0)
    if (entry := _entry(model.provider, name)) is None:
        return model
    if when is None:
        hours = (moment.replace(hour=hour, minute=0) for hour in range(24))
        moment = max(hours, key=lambda hour: _rates(entry.get_prices(hour), 0).get("input", 0))
    if (price := _price(model.provider, name, moment)) is None:
        return model
    return replace(model, price=price, price_source=_source(moment.date()))


def with_missing_prices(trace: Trace) -> Trace:
    """Give today's price, with a note, to each model that a run was saved with no price for."""
    added: dict[str, None] = {}

    def priced(model: _Model) -> _Model:
        if model.price is not None or (found := with_price(model)).price is None:
            return model
        added[quote(model.name)] = None
        return found

    models, embeddings = tuple(map(priced, trace.models)), tuple(map(priced, trace.embeddings))
    if not added:
        return trace
    note = f"The run was saved with no price for {listing(added)}, so it was given the price of {date.today()}."
    return replace(trace, models=models, embeddings=embeddings, notes=(*trace.notes, note))


def load_price_table() -> list[Provider]:
    """Load the providers and their prices from the table that `genai-prices` ships."""
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot().providers


@lru_cache(maxsize=256)
def _entry(provider: str, name: str) -> ModelInfo | None:
    """Find the model in its provider's list: the same name has other prices at other providers."""
    from genai_prices.data_snapshot import get_snapshot

    for seller, spelling in _spellings(provider, name):
        with suppress(LookupError):
            return get_snapshot().find_provider_model(spelling, None, seller, None)[1]
    return None


def _spellings(provider: str, name: str) -> Iterator[tuple[str | None, str]]:
    """Yield the (provider, name) pairs under which the price table may list a model."""
    if provider:
        yield from ((provider, name), (provider.removesuffix("_ai"), name))
    # CrewAI says `openai` of any server that speaks its protocol, and of a custom model that names no provider.
    if provider in ("", "openai"):
        prefix, slash, rest = name.partition("/")
        yield (prefix, rest) if slash else (None, name)


@lru_cache(maxsize=256)
def _price(provider: str, name: str, moment: datetime) -> Price | None:
    """Return a listed model's price at this moment, with its size and service tiers, or None if it has none."""
    entry = _entry(provider, name)
    assert entry is not None
    standard = entry.get_prices(moment)
    if "input" not in (base := _rates(standard, 0)):
        return None
    services = {variant.when.get("service_tier") for variant in entry.price_variants or ()} - {None, "default"}
    tiers = [PriceTier(**_rates(standard, size + 1), above=size, service=None) for size in _thresholds(standard)]
    for service in sorted(map(str, services)):
        prices = entry.get_prices(moment, {"service_tier": service})
        sizes = sorted({0, *_thresholds(standard), *_thresholds(prices)})
        tiers += [PriceTier(**_rates(prices, size + 1), above=size, service=service) for size in sizes]
    return Price(**base, tiers=tuple(tiers))


def _thresholds(prices: ModelPrice) -> list[int]:
    """Return the prompt sizes above which a rate changes."""
    return sorted({tier.start for key in _COLUMNS.values() for tier in getattr(getattr(prices, key), "tiers", ())})


def _rates(prices: ModelPrice, prompt_tokens: int) -> dict[str, float]:
    """Return the dollars per million tokens for a prompt of that size. An embedding model has no output to price."""
    rates = {"output": 0.0}
    for name, key in _COLUMNS.items():
        if (rate := getattr(prices, key)) is not None:
            passed = [tier.price for tier in getattr(rate, "tiers", ()) if prompt_tokens > tier.start]
            rates[name] = float(passed[-1] if passed else getattr(rate, "base", rate))
    return rates


@cache
def _source(today: date) -> PriceSource:
    """Return the price table's name and the date of its latest change.

    The package does not say when it was published, so its age is told by the latest change that it knows of.
    """
    from genai_prices import __version__

    dated = (model.prices for provider in load_price_table() for model in provider.models)
    starts = (getattr(each.constraint, "start_date", None) for row in dated if isinstance(row, list) for each in row)
    latest = max((start for start in starts if start and start <= today), default=today)
    return PriceSource(f"genai-prices {__version__}", latest.isoformat())
