"""What the methods of a `Run` return: `CostReport`, `Forecast` and `Trail`, each with a notebook display."""

from __future__ import annotations

from dataclasses import fields

from crewviz.analysis.wording import dollars
from crewviz.analysis.billing import Pricing
from crewviz.analysis.cost import cost_report
from crewviz.model import costs
from crewviz.model.sizes import RunSize


class CostReport(costs.CostReport):
    """Tokens and dollars per task, per run and per month, against the naive estimate. None means unknown."""

    __slots__ = ()

    def __repr__(self) -> str:
        cost = "cost unknown" if self.per_run is None else f"{dollars(self.per_run)} a run"
        floor = "at least " if self.is_floor else ""
        return f"<CostReport {floor}{self.total.input_tokens:,} in, {self.total.output_tokens:,} out, {cost}>"

    def _repr_html_(self) -> str:
        from crewviz.render.results.costs import cost_html

        return cost_html(self)


def build_cost_report(sizes: RunSize, price: Pricing, runs_per_day: float | None) -> CostReport:
    """Price a run's sizes, and return the result as the public `CostReport`."""
    report = cost_report(sizes, price, runs_per_day)
    return CostReport(*(getattr(report, field.name) for field in fields(report)))
