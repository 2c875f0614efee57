"""Forecasts a chain of tasks that is given only as sizes, with the same arithmetic as a real crew."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial

from crewviz.analysis.forecast.change_input import read_change, token_count
from crewviz.analysis.forecast.rewiring import plan_change
from crewviz.analysis.forecast.what_if import BlankSummary, forecast
from crewviz.analysis.task_lookup import find_task
from crewviz.model.change import PlannedTask
from crewviz.model.errors import InputError
from crewviz.model.limits import MAX_TASKS
from crewviz.model.outline import CrewOutline, TaskOutline
from crewviz.model.sizes import CallSize, RunSize, TaskSize
from crewviz.model.trace import Kickoff, Trace


def chain_sizes(
    base_tokens: object, output_tokens: object, context: object = "all_prior", summary_after: object = None
) -> tuple[RunSize, tuple[PlannedTask, ...]]:
    """Check the arguments of `forecast_chain`, and return the chain's sizes and its planned tasks."""
    outputs = _read_sizes("output_tokens", output_tokens)
    if isinstance(base_tokens, Iterable) and not isinstance(base_tokens, str):
        bases = _read_sizes("base_tokens", base_tokens)
    else:
        bases = [token_count("base_tokens", base_tokens)] * len(outputs)
    if len(bases) != len(outputs):
        raise InputError(
            f"base_tokens has {len(bases)} sizes and output_tokens has {len(outputs)}. "
            "Give one base for all tasks, or one for each."
        )
    outline = CrewOutline("chain", tuple(TaskOutline(f"task_{position + 1}") for position in range(len(outputs))))
    blanks = [CallSize("", base, 0, carries_context=True, answers=True) for base in bases]
    silent = tuple(
        TaskSize(task.name, position, (call,), call.input_tokens, passed_tokens=0)
        for position, (task, call) in enumerate(zip(outline.tasks, blanks, strict=True))
    )
    change = read_change(outline, partial(find_task, outline), context, None, summary_after)
    plan = plan_change(outline, replace(change, output_tokens=dict(enumerate(outputs))))
    sizes = forecast(
        RunSize(Trace((Kickoff(outline, ()),)), silent),
        plan,
        lambda summary: BlankSummary(replace(silent[summary.anchor], name=summary.outline.name, original=None)),
    )
    return sizes, tuple(task if task.original is None else replace(task, answer_tokens=None) for task in plan)


def _read_sizes(argument: str, given: object) -> list[int]:
    """Check an argument that lists a token count for each task, and return the counts."""
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        raise InputError(f"{argument} must list one size for each task, such as [500] * 5; got {given!r:.60}.")
    sizes = [token_count(argument, size) for size, _ in zip(given, range(MAX_TASKS + 1), strict=False)]
    if not 1 <= len(sizes) <= MAX_TASKS:
        raise InputError(f"{argument} must list between 1 and {MAX_TASKS:,} tasks, such as [500] * 5.")
    return sizes
