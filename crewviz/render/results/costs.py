"""The displays of a cost report and of a forecast, which draws a bar for each task against the original."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from crewviz.analysis.billing import total_cost
from crewviz.analysis.cost import cost_report
from crewviz.analysis.forecast.result import Forecast
from crewviz.model.costs import CostReport
from crewviz.model.sizes import RunSize, TaskSize
from crewviz.render.results.page import render
from crewviz.render.task_labels import TaskLabels
from crewviz.render.theme import KIND_COLOURS, OUTSIDE_COLOUR, SUMMARY_COLOUR, faded, task_colour

BASIS_LABELS = {
    "rehearsal": "Rehearsal: scripted answers",
    "recording": "Recording",
    "import": "Import",
    "forecast": "Forecast",
}
_MOST_SLICES = 12
_Colours = Callable[[int], str]


def cost_html(report: CostReport) -> str:
    return render("costs", report=report, basis=BASIS_LABELS[report.basis])


@dataclass(frozen=True)
class _Row:
    """One task's bar in a forecast. `was` is its input tokens before the change, if it existed then."""

    task: TaskSize
    colour: str
    was: int | None
    slices: list[tuple[str, str, int]]
    """A label, a colour and a size for each part of the bar."""


def forecast_html(forecast: Forecast) -> str:
    sizes, before = forecast.sizes, forecast.before
    # A chain that is made from sizes alone has no run behind it.
    colour_at: _Colours = TaskLabels(sizes.trace).colour if sizes.trace.tasks else task_colour
    rows = [
        _Row(
            task,
            _colour(task, colour_at),
            None if before is None or task.original is None else before.tasks[task.original].input_tokens,
            _slices(task, sizes, colour_at),
        )
        for task in sizes.tasks
    ]
    changed = before is not None and any(task.has_code for task in forecast.plan)
    return render(
        "forecast",
        rows=rows,
        widest=max([1, *(max(row.task.input_tokens, row.was or 0) for row in rows)]),
        sizes=sizes,
        before=before,
        report=cost_report(sizes),
        cost_before=None if before is None else total_cost(before),
        has_other_calls=any(row.task.input_tokens > row.task.prompt_tokens for row in rows),
        code=[
            ("Python", forecast.to_code("python")),
            ("YAML", forecast.to_code("yaml")),
            ("JSONC", forecast.to_code("jsonc")),
        ]
        if changed
        else [],
        notes=forecast.notes,
    )


def _colour(task: TaskSize, colour_at: _Colours) -> str:
    """Return a task's colour from the original run, or the colour of an inserted summary."""
    return SUMMARY_COLOUR if task.original is None else colour_at(task.original)


def _slices(task: TaskSize, sizes: RunSize, colour_at: _Colours) -> list[tuple[str, str, int]]:
    """Return the label, colour and tokens of each part of a task's bar."""
    received = sum(part.tokens for part in task.context)
    context = [
        (f"from {sizes.tasks[part.source].name}", _colour(sizes.tasks[part.source], colour_at), part.tokens)
        if isinstance(part.source, int)
        else ("from outside the crew", OUTSIDE_COLOUR, part.tokens)
        for part in task.context
    ]
    if len(context) > _MOST_SLICES:
        context = [(f"from {len(context)} tasks", task_colour(0), received)]
    slices = [
        ("its own prompt", KIND_COLOURS["task"], task.prompt_tokens - received),
        *context,
        ("its other calls", faded(KIND_COLOURS["agent"], 0.3), task.input_tokens - task.prompt_tokens),
    ]
    return [part for part in slices if part[2] > 0]
