"""Prices each call by its own model, and sets the total against the naive estimate and the context window."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from numbers import Real

from crewviz.analysis.billing import Billed, Pricing, bill, dollars
from crewviz.analysis.caching import caching_notes
from crewviz.analysis.forecast.what_if import without_context
from crewviz.analysis.tool_floor import assumption_note, floor_note
from crewviz.analysis.wording import listing, quote
from crewviz.model.costs import NEAR_WINDOW, Charge, CostReport, WindowUse
from crewviz.model.errors import InputError
from crewviz.model.sizes import RunSize


def cost_report(sizes: RunSize, price: Pricing = None, runs_per_day: float | None = None) -> CostReport:
    if runs_per_day is not None and (
        isinstance(runs_per_day, bool) or not isinstance(runs_per_day, Real) or not 0 <= runs_per_day < math.inf
    ):
        raise InputError(f"runs_per_day must be a number, 0 or more, such as 50; got {runs_per_day!r:.60}.")
    billed = bill(sizes, price)
    calls = billed.calls
    unpriced = tuple(dict.fromkeys(each.call.model for each in calls if each.price is None))
    return CostReport(
        tasks=tuple(charge(task.name, own) for task, own in zip(sizes.tasks, billed.tasks, strict=True)),
        crew=charge("the crew's own calls", billed.crew) if billed.crew else None,
        total=charge("total", calls),
        naive=charge("naive estimate", bill(without_context(sizes), price).calls),
        runs_per_day=runs_per_day,
        near_window=tuple(use for use in window_use(sizes) if use.share >= NEAR_WINDOW),
        unpriced=unpriced,
        basis=sizes.basis,
        notes=(
            *filter(None, [floor_note(sizes, price), assumption_note(sizes)]),
            *_notes(sizes, unpriced),
            *caching_notes(calls),
        ),
        is_floor=sizes.is_floor or sizes.lower_bound,
    )


def charge(name: str, calls: Sequence[Billed]) -> Charge:
    return Charge(
        name=name,
        input_tokens=sum(each.usage.input_tokens for each in calls),
        output_tokens=sum(each.usage.output_tokens for each in calls),
        cached_tokens=sum(each.usage.cached_tokens for each in calls),
        cost=dollars(calls),
        models=tuple(dict.fromkeys(each.call.model for each in calls)),
        cache_write_tokens=sum(each.usage.cache_write_tokens for each in calls),
        reasoning_tokens=sum(each.usage.reasoning_tokens for each in calls),
    )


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
    if sizes.basis == "rehearsal" and reported:
        yield "The provider's counts come from the recording that was replayed, scaled where a prompt has changed."
    elif sizes.basis == "rehearsal":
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
    if any(counted_models):
        hidden = any(call.prefixes for task in sizes.tasks if task.tools for call in task.calls)
        yield (
            "Counts leave out the few tokens that a provider adds round each message and tool"
            f"{', and the 350 to 590 that Anthropic adds to each call with tools' if hidden else ''}."
        )
    if len(calls) < len(sizes.calls):
        yield "Calls that failed are not charged."
    if sizes.lower_bound:
        yield "Some tools are stand-ins, or a Flow's loop was cut, so every figure is a lower bound."
    if unpriced:
        whose = f" for {listing(map(quote, unpriced))}" if all(unpriced) else ""
        yield f"No price is known{whose}. Give one with `Price(input=..., output=...)`."
