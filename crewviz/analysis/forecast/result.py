"""`Forecast`: a run's sizes after a change, with what the reader must know about them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TypeVar

from crewviz.analysis.billing import Pricing, total_cost
from crewviz.analysis.forecast.change_code import Language, change_code
from crewviz.analysis.forecast.rewiring import plan_change
from crewviz.analysis.forecast.rounds import assumption_note, floor_note
from crewviz.analysis.forecast.summary_prompt import blank_summary
from crewviz.analysis.forecast.what_if import SIZE_NOT_QUALITY, caveats, forecast
from crewviz.analysis.wording import counted, listing, quote
from crewviz.model.change import Change, PlannedTask
from crewviz.model.errors import InputError
from crewviz.model.sizes import RunSize, TaskSize
from crewviz.model.trace import Trace

_Forecast = TypeVar("_Forecast", bound="Forecast")


class Forecast:
    """The predicted sizes of a run after a change."""

    def __init__(
        self, sizes: RunSize, plan: tuple[PlannedTask, ...], before: RunSize | None = None, change: Change | None = None
    ) -> None:
        """Wrap predicted sizes. A chain of tasks, which has no run behind it, has no `before` or `change`."""
        self.sizes, self.plan, self.before = sizes, plan, before
        self._change = change or Change()

    @classmethod
    def of_change(cls: type[_Forecast], before: RunSize, change: Change) -> _Forecast:
        """Forecast a run after a change. Raises `InputError` for a change that CrewAI would refuse."""
        trace = before.trace
        _refuse_outside_crews(trace, change)
        plan = plan_change(trace.outline, change)
        return cls(forecast(before, plan, partial(blank_summary, trace)), plan, before, change)

    @property
    def tasks(self) -> tuple[TaskSize, ...]:
        """The tasks in run order, with any summary tasks in their places. `original` is each one's position before."""
        return self.sizes.tasks

    @property
    def input_tokens(self) -> int:
        return self.sizes.input_tokens

    @property
    def output_tokens(self) -> int:
        return self.sizes.output_tokens

    @property
    def notes(self) -> tuple[str, ...]:
        """What the forecast assumes, and what it cannot tell."""
        return (*self.caveats, *filter(None, [floor_note(self.sizes), assumption_note(self.sizes)]))

    @property
    def caveats(self) -> tuple[str, ...]:
        """The notes on the change itself, without those on the tool use that is assumed."""
        if self.before is None:
            return (SIZE_NOT_QUALITY,)
        across_kickoffs = dict.fromkeys(_other_kickoff_caveats(self.sizes.trace, self._change))
        return (*caveats(self.before, self.sizes, self.plan), *across_kickoffs)

    def cost(self, price: Pricing = None) -> float | None:
        """Return the dollars for one run, or None when a model's price is unknown."""
        return total_cost(self.sizes, price)

    def to_code(self, language: Language = "python") -> str:
        """Return the change as code to paste, in `"python"`, `"yaml"` or `"jsonc"`."""
        return change_code(self.sizes.trace.outline, self.plan, language)

    def __repr__(self) -> str:
        was = "" if self.before is None else f" (was {self.before.input_tokens:,})"
        return f"<Forecast: {len(self.tasks)} tasks, {self.input_tokens:,} input tokens{was}>"


def _refuse_outside_crews(trace: Trace, change: Change) -> None:
    """Raise `InputError` if the change rewires, or puts a summary after, a lone agent or model call."""
    for position in (*change.context, *change.summary_after):
        if trace.kickoff_of(position).kind != "crew":
            raise InputError(
                f"{quote(trace.tasks[position].name)} is in no crew, so it has no context to change and "
                "no task can be put after it. Change its step's code, and rehearse again."
            )


def _other_kickoff_caveats(trace: Trace, change: Change) -> Iterator[str]:
    """Yield the caveats on what a change leaves as it was in a Flow's other kickoffs."""
    resized = {*change.output_tokens, *change.summary_after}
    readers = (
        task.name
        for kickoff in (trace.kickoffs[1:] if resized else ())
        for task in kickoff.tasks
        if any(each.kind == "state" and each.source in resized for call in task.calls for each in call.segments)
    )
    if names := dict.fromkeys(map(quote, readers)):
        yield f"What the state carries to {listing(names)} is held as it was. Rehearse again to see that change."
    changed = {*resized, *change.context}
    untouched = [each for each in trace.kickoffs if changed.isdisjoint(each.positions)]
    for kickoff in (each for each in trace.kickoffs if not changed.isdisjoint(each.positions)):
        if twins := sum(each.outline == kickoff.outline for each in untouched):
            yield f"{quote(kickoff.outline.name)} has {counted(twins, 'other kickoff')}, left as before."
