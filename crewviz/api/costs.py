"""`CostReport`: what a run costs, as a value that displays."""

from __future__ import annotations

from dataclasses import fields

from crewviz.analysis.billing import Pricing
from crewviz.analysis.cost import cost_report
from crewviz.model import costs
from crewviz.model.sizes import RunSize


class CostReport(costs.CostReport):
    """Tokens and dollars per task, per run and per month, against the naive estimate. None means unknown."""

    __slots__ = ()

    def _repr_html_(self) -> str:
        from crewviz.render.results.costs import cost_html

        return cost_html(self)


def report_on(sizes: RunSize, price: Pricing, runs_per_day: float | None) -> CostReport:
    report = cost_report(sizes, price, runs_per_day)
    return CostReport(*(getattr(report, field.name) for field in fields(report)))
