"""The display of a comparison."""

from __future__ import annotations

from collections.abc import Sequence

from crewviz.analysis.compare import prompt_differences
from crewviz.model.difference import TaskPair
from crewviz.model.trace import Trace
from crewviz.render.page.diff import word_diff
from crewviz.render.results.page import render
from crewviz.render.task_labels import TaskLabels
from crewviz.render.theme import KIND_COLOURS, MUTED

_MOST_CHANGES_SHOWN = 8


def comparison_html(
    before: Trace,
    after: Trace,
    tasks: Sequence[TaskPair],
    crew: TaskPair | None,
    **values: object,
) -> str:
    """Return the HTML that sets two runs side by side: each task's tokens, the changed edges and prompts, and notes.

    `values` go to the template as they are.
    """
    matches = [
        (pair.before.position if pair.before else None, pair.after.position if pair.after else None) for pair in tasks
    ]
    prompts = [
        (pair, changes)
        for pair, match in zip(tasks, matches, strict=True)
        if (changes := prompt_differences(before, after, matches, *match))
    ]
    old, new = TaskLabels(before), TaskLabels(after)
    rows = [(crew, crew.name, MUTED)] if crew else []
    rows += [
        (pair, pair.name, old.colour(was or 0)) if now is None else (pair, new.title(now), new.colour(now))
        for pair, (was, now) in zip(tasks, matches, strict=True)
    ]
    return render(
        "comparison",
        before=before,
        after=after,
        tasks=tasks,
        rows=rows,
        # Elsewhere a task's colour marks the text that it wrote, and these bars are what each task reads.
        bar_colour=KIND_COLOURS["agent"],
        widest=max([1, *(side.input_tokens for pair, *_ in rows for side in (pair.before, pair.after) if side)]),
        prompts=prompts,
        most_changes=_MOST_CHANGES_SHOWN,
        word_diff=word_diff,
        title=new.title,
        **values,
    )
