"""`Forecast`: a run's sizes after a change, with what the reader must know about them."""

from __future__ import annotations

import copy
from functools import partial
from typing import Any, TypeVar

from crewviz.analysis.billing import Pricing, total_cost
from crewviz.analysis.forecast.caveats import SIZE_NOT_QUALITY, caveats
from crewviz.analysis.forecast.change_code import Language, change_code
from crewviz.analysis.forecast.models import ModelSwitch
from crewviz.analysis.forecast.rewiring import plan_change
from crewviz.analysis.forecast.rounds import assumption_note, floor_note
from crewviz.analysis.forecast.summary_prompt import blank_summary
from crewviz.analysis.forecast.what_if import forecast, with_models_and_cuts
from crewviz.analysis.wording import quote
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
        _refuse_models_for_no_one(trace, change)
        plan = plan_change(trace.outline, change)
        run = with_models_and_cuts(before, change)
        return cls(forecast(run, plan, partial(blank_summary, run, plan)), plan, before, change)

    @property
    def change(self) -> dict[str, Any]:
        """The change, as the plain dict that `what_if` takes as keywords. A `Task` is given by its position."""
        return copy.deepcopy(self._change.keywords)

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
        return tuple(dict.fromkeys(caveats(self.before, self.sizes, self.plan)))

    def cost(self, price: Pricing = None) -> float | None:
        """Return the dollars for one run, or None when a model's price is unknown."""
        return total_cost(self.sizes, price)

    def to_code(self, language: Language = "python") -> str:
        """Return the change as code to paste, in `"python"`, `"yaml"` or `"jsonc"`."""
        return change_code((self.before or self.sizes).trace, self.plan, language)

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


def _refuse_models_for_no_one(trace: Trace, change: Change) -> None:
    """Raise `InputError` if a model is given to some of a manager's tasks, and one of them names no agent."""
    for position in change.model:
        task = trace.outline.tasks[position]
        is_managers = trace.outline.has_manager(position) and not task.assignee
        if is_managers and not ModelSwitch(trace.kickoff_of(position), change.model).for_all:
            raise InputError(
                f"{quote(task.name)} names no agent, and its manager has one model for all tasks. "
                "Give every task the same model, or give this task an agent."
            )
