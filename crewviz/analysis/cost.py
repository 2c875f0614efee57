"""Prices each call by its own model, and sets the total against the naive estimate and the context window."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Real

from crewviz.analysis.billing import Billed, Pricing, bill, cost_of, prompt_tokens
from crewviz.analysis.cost_notes import caching_notes, cost_notes, qualifiers
from crewviz.analysis.forecast.rounds import assumption_note, floor_note
from crewviz.analysis.forecast.what_if import without_context
from crewviz.model.costs import NEAR_WINDOW, Charge, CostReport, WindowUse
from crewviz.model.errors import InputError
from crewviz.model.sizes import RunSize


def cost_report(sizes: RunSize, price: Pricing = None, runs_per_day: float | None = None) -> CostReport:
    """Build a run's cost report: each task's charge, the total, the naive estimate and the notes."""
    if runs_per_day is not None and (
        isinstance(runs_per_day, bool) or not isinstance(runs_per_day, Real) or not 0 <= runs_per_day < math.inf
    ):
        raise InputError(f"runs_per_day must be a number, 0 or more, such as 50; got {runs_per_day!r:.60}.")
    billed, naive = bill(sizes, price), bill(without_context(sizes), price)
    calls = billed.calls
    unpriced = tuple(dict.fromkeys(each.call.model for each in calls if each.price is None))
    return CostReport(
        tasks=tuple(charge(task.name, own) for task, own in zip(sizes.tasks, billed.tasks, strict=True)),
        crew=charge("the crew's own calls", billed.crew) if billed.crew else None,
        total=replace(charge("total", calls), cost=billed.total),
        naive=replace(charge("naive estimate", naive.calls), cost=naive.total),
        runs_per_day=runs_per_day,
        near_window=tuple(use for use in window_use(sizes) if use.share >= NEAR_WINDOW),
        unpriced=unpriced,
        basis="forecast" if sizes.is_forecast else sizes.trace.kind,
        notes=(
            *filter(None, [floor_note(sizes, price), assumption_note(sizes)]),
            *cost_notes(sizes, billed, unpriced),
            *caching_notes(calls),
        ),
        is_floor=sizes.is_floor or any(each.price is None for each in billed.embeddings),
        embeddings=charge("embeddings", billed.embeddings) if billed.embeddings else None,
        client_retries=sum(call.client_retries for call in sizes.calls),
        qualifiers=tuple(qualifiers(sizes)),
    )


def charge(name: str, calls: Sequence[Billed]) -> Charge:
    """Add up the tokens and the cost of some calls, as one row of a cost report."""
    return Charge(
        name=name,
        input_tokens=sum(each.usage.input_tokens for each in calls),
        output_tokens=sum(each.usage.output_tokens for each in calls),
        cached_tokens=sum(each.usage.cached_tokens for each in calls),
        cost=cost_of(calls),
        models=tuple(dict.fromkeys(each.call.model for each in calls)),
        cache_write_tokens=sum(each.usage.cache_write_tokens for each in calls),
        reasoning_tokens=sum(each.usage.reasoning_tokens for each in calls),
    )


def window_use(sizes: RunSize) -> Iterator[WindowUse]:
    """Yield each task's fullest prompt against its model's context window, where that window is known."""
    windows = {facts.name: facts.context_window for facts in sizes.trace.models}
    for position, task in enumerate(sizes.tasks):
        uses = [
            WindowUse(position, call.model, prompt_tokens(sizes, call), window)
            for call in task.calls
            if (window := windows.get(call.model))
        ]
        if uses:
            yield max(uses, key=lambda use: use.share)
