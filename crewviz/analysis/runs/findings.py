"""Checks every run of one crew, and gives each finding once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace

from crewviz.analysis.checks import coverage, in_order, run_checks
from crewviz.analysis.runs.batch import Batch
from crewviz.analysis.task_kinds import task_kinds
from crewviz.model.finding import Finding, NotChecked


def check_batch(batch: Batch, names: Sequence[str]) -> tuple[tuple[Finding, ...], tuple[NotChecked, ...]]:
    """Return each finding with the number of runs that had it, and the checks that no run allowed.

    Positions are those of the typical run. `names` has what to call each run.
    """
    having: dict[Hashable, list[tuple[int, Finding]]] = {}
    gaps: dict[str, list[NotChecked]] = {}
    for index, trace in enumerate(batch.traces):
        findings, unchecked = run_checks(trace, None, batch.price_for(trace), batch.evidence(index))
        kinds, met = task_kinds(trace), Counter[Hashable]()
        for found in (each for each in findings if each.code not in coverage.CODES):
            kind = None if found.task is None else kinds[found.task]
            # A task may have two findings of one code. Those of a fan-out's tasks are all one.
            met[found.code, found.task] += 1
            same = having.setdefault((found.code, kind, met[found.code, found.task]), [])
            if not same or same[-1][0] != index:
                same.append((index, found))
        for gap in {each.code: each for each in unchecked if each.code not in coverage.CODES}.values():
            gaps.setdefault(gap.code, []).append(gap)
    # A step that one run passed by may have run in another.
    unseen = list(coverage.unseen([batch.traces[index] for index in batch.ranked]))
    merged = [_merged(batch, same, names) for same in having.values()]
    merged += [replace(each, runs=len(batch.ranked)) for each in unseen if isinstance(each, Finding)]
    never = (same[0] for same in gaps.values() if len(same) == len(batch.traces))
    return in_order(merged), (*never, *(each for each in unseen if isinstance(each, NotChecked)))


def _merged(batch: Batch, same: list[tuple[int, Finding]], names: Sequence[str]) -> Finding:
    """Return one finding for all the runs that had it: as an error if any was, and as the most typical run had it."""
    usual = batch.totals[batch.typical]
    index, found = min(
        same,
        key=lambda pair: (
            pair[1].severity != "error",
            pair[0] != batch.typical,
            abs(batch.totals[pair[0]] - usual),
        ),
    )
    trace, count = batch.traces[index], len(batch.traces)
    kinds = task_kinds(trace)
    if kinds != task_kinds(batch.traces[batch.typical]):
        task = None if found.task is None else batch.positions.get(kinds[found.task])
        found = replace(found, task=task, related=(), change=None)
    lead = f"In {len(same):,} of {count:,} runs"
    if len({each.message for _, each in same}) > 1 or len(same) < count:
        lead += f"{', such as' if same[1:] else ','} {'the typical one' if index == batch.typical else names[index]}"
    return replace(found, message=f"{lead}: {found.message}", runs=len(same))
