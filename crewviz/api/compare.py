"""`compare`, for two runs or two sets of them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import overload

from crewviz.analysis.billing import Pricing
from crewviz.api.comparison import Comparison
from crewviz.api.run import Run
from crewviz.api.run_sources import as_runs
from crewviz.api.runs_comparison import RunsComparison

_Several = Sequence[Run] | str | os.PathLike[str]


@overload
def compare(before: Run, after: Run, *, price: Pricing = None) -> Comparison: ...
@overload
def compare(before: _Several, after: _Several | Run, *, price: Pricing = None) -> RunsComparison: ...
@overload
def compare(before: Run, after: _Several, *, price: Pricing = None) -> RunsComparison: ...
def compare(before: object, after: object, *, price: Pricing = None) -> Comparison | RunsComparison:
    """Set two runs side by side: before against after an edit, or a rehearsal against a recording.

    Given `Runs`, lists or folders, it compares the two sets: their cost, their failures and what their results hold.

    >>> real = crewviz.record(crew, {"topic": "tides"})
    >>> crew.tasks[2].context = [crew.tasks[1]]
    >>> edited = crewviz.rehearse(crew, outputs=real)
    >>> [(edge.source_name, edge.target_name) for edge in crewviz.compare(real, edited).edges_removed]
    [('research', 'edit')]
    """
    if isinstance(before, Run) and isinstance(after, Run):
        return Comparison(before, after, price)
    return RunsComparison(as_runs(before, "compare", "before"), as_runs(after, "compare", "after"), price)
