"""Prices each call by its own model, and sets the total against the naive estimate and the context window."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real

from crewviz.analysis.forecast.what_if import without_context
from crewviz.analysis.wording import listing, quote
from crewviz.model.calls import Usage
from crewviz.model.costs import NEAR_WINDOW, Charge, CostReport, WindowUse
from crewviz.model.errors import InputError
from crewviz.model.price import Price
from crewviz.model.sizes import CallSize, RunSize

Pricing = Price | Mapping[str, Price] | None
"""One price for every model, prices for some models by name, or None for the prices stored in the run."""


def total_cost(sizes: RunSize, price: Pricing = None) -> float | None:
    return charge("total", sizes.calls, price_list(sizes, price)).cost


def cost_report(sizes: RunSize, price: Pricing = None, runs_per_day: float | None = None) -> CostReport:
    if runs_per_day is not None and (
        isinstance(runs_per_day, bool) or not isinstance(runs_per_day, Real) or not 0 <= runs_per_day < math.inf
    ):
        raise InputError(f"runs_per_day must be a number, 0 or more, such as 50; got {runs_per_day!r:.60}.")
    prices = price_list(sizes, price)
    unpriced = tuple(model for model, known in prices.items() if known is None)
    return CostReport(
        tasks=tuple(charge(task.name, task.calls, prices) for task in sizes.tasks),
        crew=charge("the crew's own calls", sizes.crew_calls, prices) if sizes.crew_calls else None,
        total=charge("total", sizes.calls, prices),
        naive=charge("naive estimate", without_context(sizes).calls, prices),
        runs_per_day=runs_per_day,
        near_window=tuple(use for use in window_use(sizes) if use.share >= NEAR_WINDOW),
        unpriced=unpriced,
        basis=sizes.basis,
        notes=tuple(_notes(sizes, unpriced)),
    )


def price_list(sizes: RunSize, price: Pricing, other_models: Sequence[str] = ()) -> dict[str, Price | None]:
    """The price of each model that the run called. `other_models` may be named in `price` though it did not."""
    models = list(dict.fromkeys(call.model for call in sizes.calls))
    if isinstance(price, Price):
        return dict.fromkeys(models, price)
    given = {} if price is None else price
    if not isinstance(given, Mapping) or not all(
        isinstance(name, str) and isinstance(value, Price) for name, value in given.items()
    ):
        raise InputError(
            f"price must be a Price, such as Price(input=3, output=15), or a dict of them by model; got {price!r:.60}."
        )
    overrides = {_bare(name): value for name, value in given.items()}
    known = [*models, *other_models, *(facts.name for facts in sizes.models)]
    if overrides and models and not overrides.keys() & set(map(_bare, known)):
        raise InputError(
            f"price names {listing(map(quote, given))}, but this run calls "
            f"{listing(quote(model) if model else 'no named model' for model in models)}. "
            "Use those names, or give one Price for all models."
        )
    stored = {facts.name: facts.price for facts in sizes.models}
    return {model: given.get(model) or overrides.get(_bare(model)) or stored.get(model) for model in models}


def _bare(model: str) -> str:
    """CrewAI drops the provider from some model names, so `openai/gpt-4o` must match `gpt-4o`."""
    return model.rpartition("/")[2]


def charge(name: str, calls: Sequence[CallSize], prices: Mapping[str, Price | None]) -> Charge:
    billed = [(_billed(call), prices[call.model]) for call in calls]
    amounts = [_dollars(usage, price) for usage, price in billed if price is not None]
    return Charge(
        name=name,
        input_tokens=sum(usage.input_tokens for usage, _ in billed),
        output_tokens=sum(usage.output_tokens for usage, _ in billed),
        cached_tokens=sum(usage.cached_tokens for usage, _ in billed),
        cost=math.fsum(amounts) / 1e6 if len(amounts) == len(billed) else None,
        models=tuple(dict.fromkeys(call.model for call in calls)),
    )


def _billed(call: CallSize) -> Usage:
    return call.usage or (Usage(0, 0) if call.failed else Usage(call.input_tokens, call.output_tokens))


def _dollars(usage: Usage, price: Price) -> float:
    """For a million such calls."""
    cached = min(usage.cached_tokens, usage.input_tokens)
    cached_price = price.input if price.cached is None else price.cached
    return (usage.input_tokens - cached) * price.input + cached * cached_price + usage.output_tokens * price.output


def window_use(sizes: RunSize) -> Iterator[WindowUse]:
    """Each task's fullest prompt, where its model's window is known."""
    windows = {facts.name: facts.context_window for facts in sizes.models}
    for position, task in enumerate(sizes.tasks):
        uses = [
            WindowUse(position, call.model, (call.usage or call).input_tokens, window)
            for call in task.calls
            if (window := windows.get(call.model))
        ]
        if uses:
            yield max(uses, key=lambda use: use.share)


def _notes(sizes: RunSize, unpriced: Sequence[str]) -> Iterator[str]:
    calls = [call for call in sizes.calls if not call.failed]
    reported = sum(call.usage is not None for call in calls)
    if sizes.version_caveat:
        yield sizes.version_caveat
    if sizes.basis == "rehearsal":
        yield "Prompts are counted and answers are scripted: real answers may be longer or shorter."
    elif sizes.basis == "forecast" and reported:
        yield "The provider's counts are scaled with the change."
    elif reported:
        share = "every call" if reported == len(calls) else f"{reported} of {len(calls)} calls; the rest are counted"
        yield f"Tokens are as the provider reported them for {share}."
    elif sizes.basis == "recording":
        yield "The provider reported no usage, so tokens are counted."
    counted_models = {call.model for call in calls if call.usage is None}
    if inexact := [quote(m.name) for m in sizes.models if m.name in counted_models and not m.counts_exactly]:
        yield f"Counts for {listing(inexact)} are estimates, made with OpenAI's vocabulary."
    if len(calls) < len(sizes.calls):
        yield "Calls that failed are not charged."
    if sizes.lower_bound:
        yield "Some tools are stand-ins, so every figure is a lower bound."
    if unpriced:
        whose = f" for {listing(map(quote, unpriced))}" if all(unpriced) else ""
        yield f"No price is known{whose}. Give one with `Price(input=..., output=...)`."
