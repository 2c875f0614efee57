"""What the explorer and the chain's sliders take to a page that has no kernel. This runs in the notebook's kernel."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import accumulate
from typing import Any

from crewviz.analysis.cost import cost_report
from crewviz.analysis.forecast.chain_curves import chain_curves
from crewviz.model.costs import DAYS_PER_MONTH
from crewviz.model.price import Price
from crewviz.render.page.explorer_page import ExplorerPage
from crewviz.render.page.report import page_json
from crewviz.render.results.chain import SLIDERS, chain_shell, chain_view

_EXPLORER_TRAITS = ("_shell", "lens", "step", "follow")
_MOST_TASKS = next(slider.most for slider in SLIDERS if slider.name == "tasks")
_LEAST_SIZES = {"base_tokens": 1, "output_tokens": 1, "summary_tokens": 1}


def explorer_part(page: ExplorerPage, traits: Callable[[tuple[str, ...]], Mapping[str, Any]]) -> dict[str, Any]:
    """The report's page, opened where the widget stands."""
    data = json.loads(page_json(replace(page, can_rehearse=False, can_forecast=False)))
    return {"kind": "explorer", "state": {**traits(_EXPLORER_TRAITS), "page": data}}


def chain_part(settings: Mapping[str, int], price: Price) -> dict[str, Any] | None:
    """Every position of the sliders, in little room.

    At one price, each figure is a straight line in each of the three sizes, and a short chain is the start of a long
    one. So the page needs only the longest chain at the least sizes, and what one more token of each size adds.
    """
    if price.tiers or max(settings["tasks"], settings["summary_after"]) > _MOST_TASKS:
        return None
    lengths = range(1, _MOST_TASKS + 1)
    sums = {
        "least": _LEAST_SIZES,
        "daysPerMonth": DAYS_PER_MONTH,
        "byLength": [chain_view(chain_curves(length, summary_after=1, **_LEAST_SIZES), price, 0) for length in lengths],
        "bySummary": [
            {
                "least": list(_series(after, _LEAST_SIZES, price)),
                **{name: list(_series(after, {**_LEAST_SIZES, name: 2}, price)) for name in _LEAST_SIZES},
            }
            for after in lengths
        ],
    }
    return {"kind": "chain", "state": {**settings, "_shell": chain_shell(), "sums": sums}}


def _series(summary_after: int, sizes: Mapping[str, int], price: Price) -> Iterator[dict[str, list[float]]]:
    """For each wiring, its figures at each length of chain."""
    for curve in chain_curves(_MOST_TASKS, summary_after=summary_after, **sizes):
        spent = accumulate(charge.cost or 0 for charge in cost_report(curve.sizes, price).tasks)
        costs = [cost for cost, task in zip(spent, curve.sizes.tasks, strict=True) if task.original is not None]
        yield {"perTask": list(curve.per_task), "totals": list(curve.totals), "costs": costs}
