"""What each call is billed for, and at which rates."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from crewviz.analysis.wording import listing, quote
from crewviz.model.calls import Usage
from crewviz.model.errors import InputError
from crewviz.model.price import ModelFacts, Price, Rates
from crewviz.model.sizes import CallSize, RunSize

Pricing = Price | Mapping[str, Price] | None
"""One price for every model, prices for some models by name, or None for the prices stored in the run."""


class Billed(NamedTuple):
    call: CallSize
    usage: Usage
    facts: ModelFacts
    price: Price | None

    @property
    def rates(self) -> Rates | None:
        return self.price and self.price.rates_for(self.usage.input_tokens, self.call.service_tier)

    @property
    def dollars(self) -> float | None:
        if (rates := self.rates) is None:
            return None
        usage = self.usage
        read = min(usage.cached_tokens, usage.input_tokens)
        written = min(usage.cache_write_tokens, usage.input_tokens - read)
        reasoning = min(usage.reasoning_tokens, usage.output_tokens)
        items = (
            (usage.input_tokens - read - written, rates.input),
            (read, rates.input if rates.cached is None else rates.cached),
            (written, rates.input if rates.cache_write is None else rates.cache_write),
            (usage.output_tokens - reasoning, rates.output),
            (reasoning, rates.output if rates.reasoning is None else rates.reasoning),
        )
        return sum(tokens * rate for tokens, rate in items) / 1e6


class Bill(NamedTuple):
    crew: list[Billed]
    tasks: list[list[Billed]]

    @property
    def calls(self) -> list[Billed]:
        return [*self.crew, *(call for task in self.tasks for call in task)]


def bill(sizes: RunSize, price: Pricing = None, other_models: Sequence[ModelFacts] = ()) -> Bill:
    """`other_models` may be named in `price` though this run did not call them."""
    stored = {(facts.provider, facts.name): facts for facts in sizes.models}
    models = {key: stored.get(key) or ModelFacts(key[1], provider=key[0]) for key in map(_model_key, sizes.calls)}
    prices = _prices(models, price, [*sizes.models, *other_models])
    cache: set[Hashable] = set()

    def billed(call: CallSize) -> Billed:
        facts = models[_model_key(call)]
        return Billed(call, call.usage or _counted(call, facts, cache), facts, prices[_model_key(call)])

    return Bill(list(map(billed, sizes.crew_calls)), [list(map(billed, task.calls)) for task in sizes.tasks])


def dollars(calls: Iterable[Billed]) -> float | None:
    amounts = [call.dollars for call in calls]
    return None if None in amounts else math.fsum(filter(None, amounts))


def total_cost(sizes: RunSize, price: Pricing = None) -> float | None:
    return dollars(bill(sizes, price).calls)


def _model_key(call: CallSize) -> tuple[str, str]:
    return call.provider, call.model


def _counted(call: CallSize, facts: ModelFacts, cache: set[Hashable]) -> Usage:
    """The longest start that is in the cache is read from it, and the rest up to the last breakpoint is written."""
    if call.failed:
        return Usage(0, 0)
    prefixes = [prefix for prefix in call.prefixes if prefix.tokens >= facts.cache_minimum]
    read = max((prefix.tokens for prefix in prefixes if prefix.key in cache), default=0)
    cache.update(prefix.key for prefix in prefixes)
    written = max((prefix.tokens for prefix in prefixes), default=0) - read
    return Usage(call.input_tokens, call.output_tokens, read, written)


def _prices(
    models: Mapping[tuple[str, str], ModelFacts], price: Pricing, others: Sequence[ModelFacts]
) -> dict[tuple[str, str], Price | None]:
    if isinstance(price, Price):
        return dict.fromkeys(models, price)
    given = {} if price is None else price
    if not isinstance(given, Mapping) or not all(
        isinstance(name, str) and isinstance(value, Price) for name, value in given.items()
    ):
        raise InputError(
            f"price must be a Price, such as Price(input=3, output=15), or a dict of them by model; got {price!r:.60}."
        )
    known = [*models.values(), *others]
    if given and models and not set(map(_bare, given)) & {_bare(facts.name) for facts in known}:
        called = dict.fromkeys(quote(facts.name) if facts.name else "no named model" for facts in models.values())
        raise InputError(
            f"price names {listing(map(quote, given))}, but this run calls {listing(called)}. "
            "Use those names, or give one Price for all models."
        )
    # A name that singles out one provider's model is not taken for another's.
    full_names = set(map(_full_name, known))
    loose = {_bare(name): value for name, value in given.items() if name not in full_names}
    return {
        key: given.get(_full_name(facts)) or given.get(facts.name) or loose.get(_bare(facts.name)) or facts.price
        for key, facts in models.items()
    }


def _full_name(facts: ModelFacts) -> str:
    return f"{facts.provider}/{facts.name.removeprefix(f'{facts.provider}/')}"


def _bare(model: str) -> str:
    """CrewAI drops the provider from some model names, so `openai/gpt-4o` must match `gpt-4o`."""
    return model.rpartition("/")[2]
