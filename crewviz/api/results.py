"""What the methods of a `Run` return: `CostReport`, `Forecast` and `Trail`, each with a notebook display."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any, Literal

from crewviz.analysis.billing import Pricing
from crewviz.analysis.cost import cost_report
from crewviz.analysis.forecast import result
from crewviz.analysis.forecast.chain import chain_sizes
from crewviz.analysis.trail import Corpus, mentions_of
from crewviz.analysis.wording import counted, dollars, quote
from crewviz.model import costs
from crewviz.model.errors import InputError
from crewviz.model.sizes import RunSize
from crewviz.model.trace import Trace


class CostReport(costs.CostReport):
    """Tokens and dollars per task, per run and per month, against the naive estimate. None means unknown."""

    __slots__ = ()

    def __repr__(self) -> str:
        cost = "cost unknown" if self.per_run is None else f"{dollars(self.per_run)} a run"
        floor = "at least " if self.is_floor else ""
        return f"<CostReport {floor}{self.total.input_tokens:,} in, {self.total.output_tokens:,} out, {cost}>"

    def __str__(self) -> str:
        from crewviz.render.plain_text import cost_text

        return cost_text(self)

    def _repr_html_(self) -> str:
        from crewviz.render.results.costs import cost_html

        return cost_html(self)


def build_cost_report(sizes: RunSize, price: Pricing, runs_per_day: float | None) -> CostReport:
    """Price a run's sizes, and return the result as the public `CostReport`."""
    report = cost_report(sizes, price, runs_per_day)
    return CostReport(*(getattr(report, field.name) for field in fields(report)))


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


class Trail:
    """The places where a text appears in a run, as found by `Run.follow`. Reworded text is not found.

    Attributes:
        told: The positions of the tasks that have the text in a prompt, in order.
        said: The positions of the tasks that have the text in their answer.
        origins: The positions of the tasks that said the text without having been told it.
        mentions: Each place, with its `task`, `call`, `kind`, `source` and `excerpt`.
    """

    def __init__(self, trace: Trace, corpus: Corpus, text: str) -> None:
        if not isinstance(text, str) or not text.strip():
            raise InputError(f'follow needs some words to look for, as in run.follow("4471"); got {text!r:.60}.')
        self._trace = trace
        self.text = text
        self.mentions = tuple(mentions_of(corpus, text))
        told = {each.task for each in self.mentions if each.is_in_a_prompt}
        said = {each.task for each in self.mentions if each.kind == "answer"}
        firsts = {each.task: each for each in reversed(self.mentions)}
        origins = {task for task in said if not firsts[task].is_in_a_prompt}
        self.told, self.said, self.origins = (
            tuple(task for task in range(len(trace.tasks)) if task in tasks) for tasks in (told, said, origins)
        )

    def __repr__(self) -> str:
        told, said = counted(len(self.told), "task"), f"{len(self.said):,}"
        return f"<Trail of {quote(self.text[:30])}: told to {told}, said by {said}>"

    def __str__(self) -> str:
        from crewviz.render.plain_text import trail_text

        return trail_text(self._trace, self.text, self.mentions, self.origins)

    def _repr_html_(self) -> str:
        from crewviz.render.results.findings import trail_html

        return trail_html(self._trace, self.text, self.mentions, self.origins)
