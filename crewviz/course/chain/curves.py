"""How three ways of wiring a chain grow with its length."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import accumulate

from crewviz.analysis.forecast.chain import chain_sizes
from crewviz.model.sizes import RunSize


@dataclass(frozen=True, slots=True)
class Curve:
    """The input tokens of a chain under one wiring, at each length."""

    name: str
    sizes: RunSize
    """The chain at its full length."""
    per_task: tuple[int, ...]
    """Each task's input, leaving out the summary task's."""
    totals: tuple[int, ...]
    """The input of a chain of one task, of two, and so on, with the summary task's once a task follows it."""


def chain_curves(
    tasks: int, base_tokens: int, output_tokens: int, summary_after: int, summary_tokens: int
) -> tuple[Curve, Curve, Curve]:
    """Return the curves of three wirings: all prior, a summary after `summary_after` tasks, and previous only."""
    outputs = [output_tokens] * tasks
    summary = {summary_after - 1: summary_tokens} if summary_after < tasks else {}
    return (
        _curve("All prior (the default)", chain_sizes(base_tokens, outputs)[0]),
        _curve("With a summary task", chain_sizes(base_tokens, outputs, summary_after=summary)[0]),
        _curve("Previous only", chain_sizes(base_tokens, outputs, "previous")[0]),
    )


def _curve(name: str, sizes: RunSize) -> Curve:
    """Build a wiring's curve from the sizes of its full-length chain."""
    running = accumulate(task.input_tokens for task in sizes.tasks)
    points = [
        (task.input_tokens, total)
        for task, total in zip(sizes.tasks, running, strict=True)
        if task.original is not None
    ]
    per_task, totals = zip(*points, strict=True)
    return Curve(name, sizes, per_task, totals)
