"""The display of a comparison."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from markupsafe import Markup, escape

from crewviz.analysis.compare import prompt_changes
from crewviz.model.difference import Edge, PromptChange, TaskPair
from crewviz.model.trace import Trace
from crewviz.render.results.page import render

_WORDS = re.compile(r"\S+\s*|\s+")
_LONGEST_STRETCH = 240
_MOST_CHANGES_SHOWN = 8
# Diffing is quadratic, and texts that share little are easier to read whole.
_MOST_WORDS_DIFFED = 1_500
_LEAST_LIKENESS = 0.5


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
        marked=lambda change: escape("").join(_marked(change)),
        reported=any(call.usage for trace in (before, after) for call in trace.calls),
    )


def _marked(change: PromptChange) -> Iterator[Markup]:
    stretches = [(change.before, change.after)]
    old, new = _WORDS.findall(change.before), _WORDS.findall(change.after)
    if old and new and len(old) + len(new) <= _MOST_WORDS_DIFFED:
        matcher = SequenceMatcher(None, [word.strip() for word in old], [word.strip() for word in new])
        if matcher.ratio() >= _LEAST_LIKENESS:
            stretches = [("".join(old[a:b]), "".join(new[c:d])) for _, a, b, c, d in matcher.get_opcodes()]
    for gone, come in stretches:
        if gone.strip() == come.strip():
            yield escape(_clipped(come))
            continue
        if gone:
            yield Markup("<del>{}</del>").format(_clipped(gone))
        if come:
            yield Markup("<ins>{}</ins>").format(_clipped(come))


def _clipped(text: str) -> str:
    half = _LONGEST_STRETCH // 2
    return text if len(text) <= _LONGEST_STRETCH else f"{text[:half]} … {text[-half:]}"
