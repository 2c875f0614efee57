"""`Forecast`: the size and cost of a crew that has not run."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from typing import Any, Literal

from crewviz.analysis.billing import Pricing, total_cost
from crewviz.analysis.forecast.chain import chain_sizes
from crewviz.analysis.forecast.change_code import Language, change_code
from crewviz.analysis.forecast.in_a_flow import flow_caveats, refuse_outside_crews
from crewviz.analysis.forecast.rewiring import plan_change
from crewviz.analysis.forecast.summary_prompt import blank_summary
from crewviz.analysis.forecast.what_if import SIZE_NOT_QUALITY, caveats, forecast
from crewviz.analysis.tool_floor import assumption_note, floor_note
from crewviz.api.costs import CostReport, report_on
from crewviz.model.change import Change, PlannedTask
from crewviz.model.outline import CrewOutline
from crewviz.model.sizes import RunSize, TaskSize
from crewviz.model.trace import Trace


class Forecast:
    """Sizes worked out by arithmetic. It comes from `Run.what_if` or `forecast_chain`."""

    def __init__(
        self,
        sizes: RunSize,
        plan: tuple[PlannedTask, ...],
        outline: CrewOutline,
        before: RunSize | None = None,
        more_notes: Iterable[str] = (),
    ) -> None:
        self._sizes = sizes
        self._plan = plan
        self._outline = outline
        self._before = before
        self._more_notes = tuple(dict.fromkeys(more_notes))

    @property
    def tasks(self) -> tuple[TaskSize, ...]:
        """In run order, with any summary tasks in their places. Each one's `original` is its position before."""
        return self._sizes.tasks

    @property
    def input_tokens(self) -> int:
        return self._sizes.input_tokens

    @property
    def output_tokens(self) -> int:
        return self._sizes.output_tokens

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What the forecast assumes, and what it cannot tell."""
        if self._before is None:
            return (SIZE_NOT_QUALITY,)
        tool_notes = filter(None, [floor_note(self._sizes), assumption_note(self._sizes)])
        return (*caveats(self._before, self._sizes, self._plan), *self._more_notes, *tool_notes)

    def cost(self, price: Pricing = None) -> float | None:
        """Dollars for one run, or None when a model's price is unknown."""
        return total_cost(self._sizes, price)

    def cost_report(self, price: Pricing = None, *, runs_per_day: float | None = None) -> CostReport:
        """The cost per task, per run and per month, against the naive estimate."""
        return report_on(self._sizes, price, runs_per_day)

    def to_code(self, language: Language = "python") -> str:
        """The change, to paste: `"python"`, `"yaml"` or `"jsonc"`."""
        return change_code(self._outline, self._plan, language)

    def __repr__(self) -> str:
        was = "" if self._before is None else f" (was {self._before.input_tokens:,})"
        return f"<Forecast: {len(self.tasks)} tasks, {self.input_tokens:,} input tokens{was}>"

    def _repr_html_(self) -> str:
        from crewviz.render.results.forecast import forecast_html

        return forecast_html(self._sizes, self._before, self._outline, self._plan, self.notes)


def forecast_change(trace: Trace, sizes: RunSize, change: Change) -> Forecast:
    refuse_outside_crews(trace, change)
    plan = plan_change(trace.outline, change)
    return Forecast(
        forecast(sizes, plan, partial(blank_summary, trace)), plan, trace.outline, sizes, flow_caveats(trace, change)
    )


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
    sizes, plan = chain_sizes(base_tokens, output_tokens, context, summary_after)
    return Forecast(sizes, plan, CrewOutline("chain", ()))
