"""Forecasts the prompts that get an earlier kickoff's answer through a Flow's state."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from crewviz.model.calls import Call
from crewviz.model.change import PlannedTask
from crewviz.model.sizes import RunSize, TaskSize

# Escapes and a change of case cost a few tokens of what is recognised.
_WHOLE = 0.85


class Resize(NamedTuple):
    """The size of what a task hands to its Flow, before and after a change."""

    old: int
    new: int

    def is_whole(self, tokens: int) -> bool:
        """Return whether a prompt that holds so much of the old answer was given all of it."""
        return tokens >= _WHOLE * self.old

    def of(self, tokens: int) -> int:
        """Return how much of the new answer a prompt holds, if it held so much of the old. An excerpt stays."""
        return round(tokens * self.new / self.old) if self.is_whole(tokens) else min(tokens, self.new)


def resize_of(before: RunSize, plan: Sequence[PlannedTask], position: int, task: TaskSize) -> dict[int, Resize]:
    """Return how a planned task changes what a Flow is handed, by the position in the run of the task that wrote it.

    A summary that only skipped tasks follow takes the place of the crew's result.
    """
    planned = plan[position]
    later = takewhile(lambda each: each.outline.crew_start == planned.outline.crew_start, plan[position + 1 :])
    is_last = all(before.tasks[each.anchor].skipped for each in later)
    if not before.trace.flows or planned.answer_tokens is None or (planned.original is None and not is_last):
        return {}
    finished = (at for at in range(planned.anchor, -1, -1) if not before.tasks[at].skipped)
    source = planned.anchor if planned.original is not None else next(finished, 0)
    old, new = before.tasks[source].passed_tokens, task.passed_tokens
    return {source: Resize(old, new)} if old and new is not None else {}


def resizes(before: RunSize, plan: Sequence[PlannedTask], after: RunSize) -> dict[int, Resize]:
    """Return every change in what a Flow is handed."""
    changes = (resize_of(before, plan, position, task) for position, task in enumerate(after.tasks))
    return {source: resize for change in changes for source, resize in change.items()}


def carried(call: Call, resized: Mapping[int, Resize]) -> Iterator[tuple[Resize, int]]:
    """Yield each resized answer that the state carried into a call, with the tokens that the call holds of it."""
    held = Counter[int]()
    for segment in call.segments:
        if segment.kind == "state" and isinstance(segment.source, int) and segment.source in resized:
            held[segment.source] += segment.tokens
    return ((resized[source], tokens) for source, tokens in held.items())


def state_growth(call: Call, resized: Mapping[int, Resize]) -> int:
    """Return how many tokens a call grows by through the state."""
    return sum(resize.of(tokens) - tokens for resize, tokens in carried(call, resized))
