"""Finds the runs that stand out from the others of their crew, by rules that a few odd runs cannot skew."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from statistics import median
from typing import NamedTuple

from crewviz.analysis.compare import task_names
from crewviz.analysis.runs.batch import Batch
from crewviz.analysis.runs.causes import TASK, Cause, Usual, cause_of
from crewviz.analysis.wording import quote
from crewviz.model.trace import Trace

FEWEST_RUNS = 3
_DEVIATIONS = 4
_MAD_TO_DEVIATION = 1.4826
# How many times the median a value must be, and how many times the highest ordinary value.
_WHOLE_RUN, _ONE_TASK = (1.5, 1.35), (2, 1.7)
_LEAST_SHARE_OF_ONE_TASK = 0.2
_NEVER_USUAL = 5
_USUAL_SAMPLE = 15


class OddRun(NamedTuple):
    """One run that stands out, with the reason."""

    run: int
    cause: Cause
    ratio: float | None = None
    """Its cost as a multiple of the typical run's, if cost is why it stands out."""

    def lead(self, is_priced: bool) -> str:
        """Return the sentence that says how much dearer the run is, or nothing."""
        return f"{self.ratio:,.1f} times the usual {'cost' if is_priced else 'tokens'}." if self.ratio else ""

    def reason(self, trace: Trace, has_text: bool = True) -> str:
        """Return the sentence on the cause. Without `has_text`, `trace` must be one with no text."""
        name = "" if self.cause.task is None else task_names(trace, [self.cause.task])
        return (self.cause.sentence if has_text else self.cause.bare_sentence).replace(TASK, name, 1)


def odd_runs(batch: Batch) -> list[OddRun]:
    """Return the dear runs, dearest first, then the failures, then those with a rare unsourced figure."""
    found: dict[int, OddRun] = {}
    for odd in (*_dear_runs(batch), *_failures(batch), *_unsourced_figures(batch)):
        found.setdefault(odd.run, odd)
    return list(found.values())


def _most_with_one_cause(batch: Batch) -> float:
    """Return how many runs can share a cause before it is simply one of the crew's ways."""
    return max(3, len(batch.completed) / 5)


def _dear_runs(batch: Batch) -> list[OddRun]:
    usual_total = batch.totals[batch.typical]
    if len(batch.completed) < FEWEST_RUNS or not usual_total:
        return []
    dear = _far_above({index: batch.totals[index] for index in batch.completed}, *_WHOLE_RUN)
    for kind in batch.positions:
        amounts = {index: batch.by_kind[index].get(kind, 0) for index in batch.completed}
        least = median(amounts.values()) + _LEAST_SHARE_OF_ONE_TASK * usual_total
        dear |= {index for index in _far_above(amounts, *_ONE_TASK) if amounts[index] > least}
    if not dear:
        return []
    ordinary = [index for index in batch.ranked if index not in dear] or batch.ranked
    usual = Usual([batch.traces[index] for index in ordinary[:: -(-len(ordinary) // _USUAL_SAMPLE)]])
    by_cause: dict[object, list[OddRun]] = {}
    for index in sorted(dear):
        ratio = batch.totals[index] / usual_total
        cause = cause_of(batch.traces[index], usual, ratio)
        task = None if cause.task is None else batch.traces[index].tasks[cause.task].name
        by_cause.setdefault((cause.code, task), []).append(OddRun(index, cause, ratio))
    odd = []
    for same in by_cause.values():
        ratios = {each.run: each.ratio or 0 for each in same}
        kept = set(ratios) if len(same) <= _most_with_one_cause(batch) else _far_above(ratios, *_WHOLE_RUN)
        kept |= {each.run for each in same if ratios[each.run] >= _NEVER_USUAL and each.cause.code != "route"}
        odd += [each for each in same if each.run in kept and batch.totals[each.run] > usual_total]
    return sorted(odd, key=lambda each: -batch.totals[each.run])


def _far_above(values: Mapping[int, float], times_the_median: float, times_the_rest: float) -> set[int]:
    """Return the keys of the values that lie far above the median, and clear of all the others.

    The spread is the median absolute deviation of the logarithms, since costs vary by factors.
    """
    if not (middle := median(values.values())):
        return set()
    spread = _MAD_TO_DEVIATION * median(abs(math.log(max(each / middle, 1e-9))) for each in values.values())
    bar = middle * max(times_the_median, math.exp(_DEVIATIONS * spread))
    bar = max(bar, times_the_rest * max(each for each in values.values() if each < bar))
    return {key for key, value in values.items() if value >= bar}


def _failures(batch: Batch) -> Iterator[OddRun]:
    for index, trace in enumerate(batch.traces if batch.completed else ()):
        if trace.status in ("failed", "interrupted"):
            stopped = (at for at, run in enumerate(trace.tasks) if run.status in ("failed", "running"))
            step = next((step.name for step in reversed(trace.steps) if step.status == "failed"), None)
            task = next(stopped, None)
            place = f" in {TASK}" if task is not None else f" in the step {quote(step)}" if step else ""
            bare = f"It {'failed' if trace.status == 'failed' else 'was interrupted'}{place}"
            error = f": {quote(trace.error, 160)}" if trace.error else ""
            yield OddRun(index, Cause("failure", task, f"{bare}{error}.", f"{bare}."))


def _unsourced_figures(batch: Batch) -> Iterator[OddRun]:
    """Yield each run whose result holds a figure that no prompt did, if that is rare for the crew."""
    having = [index for index in batch.completed if batch.reuse[index].unsourced]
    if len(having) > min(len(batch.completed) / 5, 1 + len(batch.completed) / 20):
        return
    for index in having:
        if figure := next((each for each in batch.reuse[index].unsourced if each.reached_result), None):
            ending = f"no prompt held. It reached the {'last answer' if batch.traces[index].flows else 'result'}."
            said, bare = f"{TASK} said {quote(figure.text)}, which {ending}", f"{TASK} said a figure that {ending}"
            yield OddRun(index, Cause("unsourced-detail", figure.task, said, bare))
