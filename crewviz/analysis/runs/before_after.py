"""Sets two batches of runs side by side: in pairs with the same inputs where they have those, or else as wholes."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from statistics import fmean
from typing import NamedTuple

from crewviz.analysis.compare import match_tasks
from crewviz.analysis.runs.batch import Batch
from crewviz.analysis.runs.chance import margin
from crewviz.analysis.runs.lost_details import Lost, has_real_result, lost_in_pairs, lost_in_sets
from crewviz.analysis.task_kinds import TaskKind, task_kinds

Measure = Callable[[Batch, int], float]
"""One figure of one run of a batch."""


class Shift(NamedTuple):
    """The mean of a figure before and after, and half the 95% interval of their difference."""

    before: float
    after: float
    margin: float | None

    @property
    def change(self) -> float:
        return self.after - self.before


class BeforeAndAfter:
    """Two batches, of which only the completed runs are measured."""

    def __init__(self, before: Batch, after: Batch) -> None:
        self.before, self.after = before, after
        old, new = _by_inputs(before), _by_inputs(after)
        shared = [(old[inputs], new[inputs]) for inputs in old if inputs in new]
        is_paired = len(shared) > 1 and 2 * len(shared) >= min(len(old), len(new))
        is_one_pair = len(shared) == 1 == len(before.ranked) == len(after.ranked)
        self.pairs = shared if is_paired or is_one_pair else []
        """The runs with the same inputs, before and after. Empty if the two are compared as wholes."""
        self.has_same_inputs = bool(self.pairs) or old.keys() == new.keys() or not (old and new)

    def shift(self, measure: Measure) -> Shift:
        """Return how the mean of a figure moved."""
        groups = self.pairs or [(self.before.ranked, self.after.ranked)]
        old, new = (
            [[measure(batch, index) for index in group[side]] for group in groups]
            for side, batch in enumerate((self.before, self.after))
        )
        if not self.pairs:
            return Shift(fmean(old[0]), fmean(new[0]), margin(old[0], new[0]))
        was, now = list(map(fmean, old)), list(map(fmean, new))
        return Shift(fmean(was), fmean(now), margin([b - a for a, b in zip(was, now, strict=True)]))

    def tasks(self) -> Iterator[tuple[str, TaskKind | None, TaskKind | None]]:
        """Yield each kind of task in the typical runs: its name, and its kind in each batch that has it."""
        old, new = (batch.traces[batch.typical] for batch in (self.before, self.after))
        kinds, seen = (task_kinds(old), task_kinds(new)), (set[TaskKind](), set[TaskKind]())
        # Those in both come first, so that a wider fan-out is not taken for a new task.
        matches = match_tasks(old.outline, new.outline)
        for side, known in enumerate(seen):
            known.update(kinds[side][pair[side] or 0] for pair in matches if None not in pair)
        rows = {}
        for was, now in matches:
            pair = (None if was is None else kinds[0][was], None if now is None else kinds[1][now])
            if None not in pair or not (pair[0] in seen[0] or pair[1] in seen[1]):
                rows[pair] = old.tasks[was or 0].name if now is None else new.tasks[now].name
        return ((name, *pair) for pair, name in rows.items())

    @property
    def has_real_results(self) -> bool:
        """Whether both batches have results in words that can be compared."""
        batches = (self.before, self.after)
        return all(each.completed and has_real_result(each.traces[each.typical]) for each in batches)

    def lost(self) -> list[Lost]:
        """Return the names and figures that the results have lost, by origin, with the clear losses first."""
        if not self.has_real_results:
            return []
        groups = [
            ([self.before.traces[at] for at in old], [self.after.traces[at] for at in new])
            for old, new in self.pairs or [(self.before.completed, self.after.completed)]
        ]
        found = lost_in_pairs(groups) if self.pairs else lost_in_sets(*groups[0])
        return sorted(found, key=lambda each: not each.is_clear)


def _by_inputs(batch: Batch) -> dict[str, list[int]]:
    groups: dict[str, list[int]] = {}
    for index in batch.completed:
        groups.setdefault(json.dumps(batch.traces[index].inputs, sort_keys=True), []).append(index)
    return groups
