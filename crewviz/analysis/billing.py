"""What each call is billed for, and at which rates."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from crewviz.analysis.model_families import family_of
from crewviz.analysis.wording import listing, quote
from crewviz.model.calls import Usage
from crewviz.model.errors import InputError
from crewviz.model.price import OTHER_MODELS, Embeddings, ModelFacts, Price, Rates
from crewviz.model.sizes import CallSize, RunSize, TokenRatio
from crewviz.model.trace import Trace

Pricing = Price | Mapping[str, Price] | None
"""One price for every model, prices for some models by name, or None for the prices stored in the run."""

_Model = ModelFacts | Embeddings


class Billed(NamedTuple):
    """One call, with the usage that it is billed for and its model's price."""

    call: CallSize
    usage: Usage
    price: Price | None

    @property
    def rates(self) -> Rates | None:
        """The rates of the call's last request, or None when the price is unknown."""
        last = (self.call.replies or (self.usage,))[-1]
        return self.price and self.price.rates_for(last.input_tokens, self.call.service_tier)

    @property
    def dollars(self) -> float | None:
        """The call's cost, or None when the price is unknown."""
        if (price := self.price) is None:
            return None
        tier, replies = self.call.service_tier, self.call.replies or (self.usage,)
        return sum(_dollars_for(usage, price.rates_for(usage.input_tokens, tier)) for usage in replies)


def _dollars_for(usage: Usage, rates: Rates) -> float:
    """Return the cost of one request, with cache reads, cache writes and reasoning each at its own rate."""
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
    """Every billed call of a run: the crew's own, each task's, and the embedding requests."""

    crew: list[Billed]
    tasks: list[list[Billed]]
    embeddings: list[Billed]
    """One for each embedding model, with all of its requests."""

    @property
    def calls(self) -> list[Billed]:
        return [*self.crew, *(call for task in self.tasks for call in task)]

    @property
    def total(self) -> float | None:
        """The run's cost in dollars, or None when a model's price is unknown.

        Embeddings cost so little that an unknown price for them is left out, and does not hide the rest.
        """
        return cost_of([*self.calls, *(each for each in self.embeddings if each.price)])


def bill(sizes: RunSize, price: Pricing = None, other_models: Sequence[ModelFacts] = ()) -> Bill:
    """Price each call of a run. `other_models` may be named in `price` though this run did not call them."""
    stored = {(facts.provider, facts.name): facts for facts in sizes.trace.models}
    models = {key: stored.get(key) or ModelFacts(key[1], provider=key[0]) for key in map(_model_key, sizes.calls)}
    given = _GivenPrices(price, list(models.values()), [*sizes.trace.models, *sizes.trace.embeddings, *other_models])
    prices = {key: given.named(facts) or given.other or facts.price for key, facts in models.items()}
    cache: dict[Hashable, int] = {}

    def billed(call: CallSize) -> Billed:
        usage = call.usage or _estimated_usage(call, token_ratio(sizes, call.model), cache)
        return Billed(call, usage, prices[_model_key(call)])

    return Bill(
        list(map(billed, sizes.crew_calls)),
        [list(map(billed, task.calls)) for task in sizes.tasks],
        [
            Billed(CallSize(each.name, each.tokens, 0), Usage(each.tokens, 0), given.named(each) or each.price)
            for each in sizes.trace.embeddings
        ],
    )


def cost_of(calls: Iterable[Billed]) -> float | None:
    """Return the calls' total cost in dollars, or None if any call has no price."""
    amounts = [call.dollars for call in calls]
    return None if None in amounts else math.fsum(filter(None, amounts))


def total_cost(sizes: RunSize, price: Pricing = None) -> float | None:
    """Return the run's cost in dollars, or None when a model's price is unknown."""
    return bill(sizes, price).total


def price_of(model: ModelFacts, price: Pricing) -> Price | None:
    """Return one model's price: as the user gave it, or else its own."""
    given = _GivenPrices(price, (), [model])
    return given.named(model) or given.other or model.price


def price_among(price: Pricing, trace: Trace, others: Sequence[ModelFacts]) -> Pricing:
    """Return the given prices for one run of several, without those that name only the models of the others."""
    if not isinstance(price, Mapping):
        return price
    own, known = ({_without_provider(each.name) for each in models} for models in (trace.models, others))
    return {name: each for name, each in price.items() if _without_provider(str(name)) not in known - own}


def token_ratio(sizes: RunSize, model: str) -> TokenRatio:
    """Return the model's tokens for each of ours: as a recording showed, or else as is usual for its family."""
    usual = family_of(model).token_ratio
    return sizes.token_ratios.get(model) or TokenRatio(usual, usual)


def prompt_tokens(sizes: RunSize, call: CallSize) -> int:
    """Return the size of a call's prompt in its own model's tokens."""
    estimate = round(call.input_tokens * token_ratio(sizes, call.model).input)
    return max((usage.input_tokens for usage in call.replies), default=estimate)


def _model_key(call: CallSize) -> tuple[str, str]:
    return call.provider, call.model


def _estimated_usage(call: CallSize, ratio: TokenRatio, cache: dict[Hashable, int]) -> Usage:
    """Work out what the provider would report, and add to `cache` what it would keep.

    The longest start of the request that an earlier one wrote is read. The rest is written, up to the last breakpoint.
    """
    if call.failed:
        return Usage(0, 0)
    minimum = family_of(call.model).cache_minimum
    sizes = ((prefix.key, round(prefix.tokens * ratio.input)) for prefix in call.prefixes)
    kept = {key: tokens for key, tokens in sizes if tokens >= minimum}
    longest = max(kept.values(), default=0)
    found = (kept.get(key, cache[key]) for key in (*kept, *call.look_back) if key in cache)
    read = min(max(found, default=0), longest)
    cache |= kept
    return Usage(round(call.input_tokens * ratio.input), round(call.output_tokens * ratio.output), read, longest - read)


class _GivenPrices:
    """The prices that the user gave, checked against the models that the run calls."""

    def __init__(self, price: Pricing, called: Sequence[ModelFacts], others: Sequence[_Model]) -> None:
        given = {OTHER_MODELS: price} if isinstance(price, Price) else {} if price is None else price
        if not isinstance(given, Mapping) or not all(
            isinstance(name, str) and isinstance(value, Price) for name, value in given.items()
        ):
            raise InputError(
                "price must be a Price, such as Price(input=3, output=15), or a dict of them by model; "
                f"got {price!r:.60}."
            )
        self.other = given.get(OTHER_MODELS)
        self._by_name = {name: value for name, value in given.items() if name != OTHER_MODELS}
        known = [*called, *others]
        if (
            self._by_name
            and called
            and not set(map(_without_provider, self._by_name)) & {_without_provider(each.name) for each in known}
        ):
            names = dict.fromkeys(quote(facts.name) if facts.name else "no named model" for facts in called)
            raise InputError(
                f"price names {listing(map(quote, self._by_name))}, but this run calls {listing(names)}. "
                "Use those names, or give one price for all models."
            )
        # A name that singles out one provider's model is not taken for another's.
        full_names = set(map(_full_name, known))
        self._loose = {
            _without_provider(name): value for name, value in self._by_name.items() if name not in full_names
        }

    def named(self, model: _Model) -> Price | None:
        """Return the price that the user gave for this model by name, or None."""
        by_name = self._by_name
        return (
            by_name.get(_full_name(model)) or by_name.get(model.name) or self._loose.get(_without_provider(model.name))
        )


def _full_name(model: _Model) -> str:
    """Return the model's name as `provider/name`."""
    return f"{model.provider}/{model.name.removeprefix(f'{model.provider}/')}"


def _without_provider(model: str) -> str:
    """Return a model's name without its provider prefix.

    CrewAI drops the provider from some model names, so `openai/gpt-4o` must match `gpt-4o`.
    """
    return model.rpartition("/")[2]
