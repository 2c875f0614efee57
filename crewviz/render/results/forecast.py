"""The display of a forecast: one bar for each task, against a ghost of the original."""

from __future__ import annotations

from dataclasses import dataclass

from crewviz.analysis.billing import total_cost
from crewviz.analysis.cost import cost_report
from crewviz.analysis.forecast.result import Forecast
from crewviz.model.sizes import RunSize, TaskSize
from crewviz.render.results.page import render
from crewviz.render.theme import KIND_COLOURS, OUTSIDE_COLOUR, SUMMARY_COLOUR, faded, task_colour

_MOST_SLICES = 12


@dataclass(frozen=True)
class _Row:
    task: TaskSize
    colour: str
    was: int | None
    slices: list[tuple[str, str, int]]
    """A label, a colour and a size for each part of the bar."""


def forecast_html(forecast: Forecast) -> str:
    sizes, before = forecast.sizes, forecast.before
    rows = [
        _Row(
            task,
            _colour(task),
            None if before is None or task.original is None else before.tasks[task.original].input_tokens,
            _slices(task, sizes),
        )
        for task in sizes.tasks
    ]
    changed = before is not None and any(task.rewired or task.answer_tokens is not None for task in forecast.plan)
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


def _colour(task: TaskSize) -> str:
    return SUMMARY_COLOUR if task.original is None else task_colour(task.original)


def _slices(task: TaskSize, sizes: RunSize) -> list[tuple[str, str, int]]:
    received = sum(piece.tokens for piece in task.context)
    context = [
        (f"from {sizes.tasks[piece.source].name}", _colour(sizes.tasks[piece.source]), piece.tokens)
        if isinstance(piece.source, int)
        else ("from outside the crew", OUTSIDE_COLOUR, piece.tokens)
        for piece in task.context
    ]
    if len(context) > _MOST_SLICES:
        context = [(f"from {len(context)} tasks", task_colour(0), received)]
    slices = [
        ("its own prompt", KIND_COLOURS["task"], task.prompt_tokens - received),
        *context,
        ("its other calls", faded(KIND_COLOURS["agent"], 0.3), task.input_tokens - task.prompt_tokens),
    ]
    return [piece for piece in slices if piece[2] > 0]
