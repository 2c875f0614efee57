"""`Forecast`: the size and cost of a crew that has not run."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from crewviz.analysis.billing import Pricing
from crewviz.analysis.forecast import result
from crewviz.analysis.forecast.chain import chain_sizes
from crewviz.api.costs import CostReport, build_cost_report


class Forecast(result.Forecast):
    """The predicted size of a run, worked out with no kickoff. Returned by `Run.what_if` and `forecast_chain`."""

    def cost_report(self, price: Pricing = None, *, runs_per_day: float | None = None) -> CostReport:
        """Return the cost per task, per run and per month, against the naive estimate."""
        return build_cost_report(self.sizes, price, runs_per_day)

    def _repr_html_(self) -> str:
        from crewviz.render.results.costs import forecast_html

        return forecast_html(self)


def forecast_chain(
    base_tokens: int | Iterable[int],
    output_tokens: Iterable[int],
    *,
    context: Literal["all_prior", "previous", "none"] | Mapping[Any, Any] = "all_prior",
    summary_after: Mapping[Any, int] | None = None,
) -> Forecast:
    """Forecast a chain of tasks from sizes alone, with no crew.

    `base_tokens` is a task's prompt without any context: one size for all, or one each. `output_tokens` has one
    size for each task. `context` may also be a dict, and `summary_after` is one, both as for `Run.what_if`.

    >>> [task.input_tokens for task in crewviz.forecast_chain(base_tokens=800, output_tokens=[500] * 3).tasks]
    [800, 1300, 1800]
    """
    return Forecast(*chain_sizes(base_tokens, output_tokens, context, summary_after))
