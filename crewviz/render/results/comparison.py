"""The display of a comparison."""

from __future__ import annotations

from collections.abc import Sequence

from crewviz.analysis.compare import prompt_changes
from crewviz.model.difference import Edge, TaskPair
from crewviz.model.trace import Trace
from crewviz.render.page.diff import word_diff
from crewviz.render.results.page import render

_MOST_CHANGES_SHOWN = 8


def comparison_html(
    before: Trace,
    after: Trace,
    tasks: Sequence[TaskPair],
    costs: tuple[float | None, float | None],
    added: Sequence[Edge],
    removed: Sequence[Edge],
) -> str:
    matches = [
        (pair.before.position if pair.before else None, pair.after.position if pair.after else None) for pair in tasks
    ]
    prompts = [
        (pair, changes)
        for pair, match in zip(tasks, matches, strict=True)
        if (changes := prompt_changes(before, after, matches, *match))
    ]
    return render(
        "comparison",
        before=before,
        after=after,
        tasks=tasks,
        costs=costs,
        widest=max([1, *(side.input_tokens for pair in tasks for side in (pair.before, pair.after) if side)]),
        added=added,
        removed=removed,
        prompts=prompts,
        most_changes=_MOST_CHANGES_SHOWN,
        word_diff=word_diff,
        reported=any(call.usage for trace in (before, after) for call in trace.calls),
    )
