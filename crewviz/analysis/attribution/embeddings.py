"""Adds up a run's embedding requests, model by model."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from crewviz.analysis.prices import with_price
from crewviz.model.price import Embeddings


def by_model(requests: Iterable[Embeddings], when: datetime | None) -> tuple[Embeddings, ...]:
    totals: dict[tuple[str, str], Embeddings] = {}
    for each in requests:
        so_far = totals.get((each.name, each.provider)) or with_price(replace(each, requests=0, tokens=0), when)
        totals[each.name, each.provider] = replace(
            so_far,
            requests=so_far.requests + each.requests,
            tokens=so_far.tokens + each.tokens,
            is_estimate=so_far.is_estimate or each.is_estimate,
        )
    return tuple(totals[key] for key in sorted(totals))
