"""Finds text that belongs to one run in the prompts of another."""

from __future__ import annotations

from collections.abc import Sequence

from crewviz.analysis.leaks.evidence import leaks_between
from crewviz.analysis.leaks.left_over import leaks_through_state
from crewviz.analysis.leaks.run_text import RunText
from crewviz.analysis.leaks.suspects import suspect_pairs
from crewviz.model.finding import Leak
from crewviz.model.trace import Trace


def find_leaks(traces: Sequence[Trace]) -> list[Leak]:
    """Return every text of one run that reached a prompt of another, ordered by source and target."""
    runs = [RunText(trace) for trace in traces]
    leaks = [leak for source, target in suspect_pairs(runs) for leak in leaks_between(runs, source, target)]
    by_state = {(leak.source_run, leak.target_run, leak.text): leak for leak in leaks_through_state(runs)}
    return sorted([*leaks, *by_state.values()], key=lambda leak: (leak.source_run, leak.target_run))
