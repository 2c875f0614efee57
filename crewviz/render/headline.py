"""What stands above every picture of a run: its name, its basis and the main figures."""

from __future__ import annotations

from dataclasses import dataclass

from crewviz.analysis.wording import counted, listing
from crewviz.model.costs import CostReport
from crewviz.model.trace import Trace
from crewviz.render.narration import earlier_output_tokens
from crewviz.render.sentence import dollars
from crewviz.render.theme import shorten


@dataclass(frozen=True, slots=True)
class Stat:
    value: str
    label: str
    detail: str = ""


@dataclass(frozen=True, slots=True)
class Headline:
    title: str
    basis: str
    facts: str
    stats: tuple[Stat, ...]
    failure: str | None
    caveat: str | None


def headline(trace: Trace, costs: CostReport) -> Headline:
    total, floor = trace.input_tokens, "≥ " if trace.lower_bound else ""
    models = listing(shorten(model, 40) for model in dict.fromkeys(call.model for call in trace.calls) if model)
    if not all(facts.counts_exactly for facts in trace.models):
        models += " (token counts are estimates)"
    naive = f"With no context passed: {costs.naive.input_tokens:,} input tokens, {dollars(costs.naive.cost)} a run."
    ratio = costs.input_ratio or 1
    version = trace.crewai_version and f"CrewAI {shorten(trace.crewai_version, 20)}"
    span = "per run" if trace.status == "completed" else "so far"
    stats = (
        Stat(f"{floor}{total:,}", "input tokens" if ratio < 1.05 else f"input tokens, {ratio:.1f}× naive", naive),
        Stat(_share(earlier_output_tokens(trace), total), "is earlier output"),
        Stat("unknown", f"cost {span}", " ".join(costs.notes))
        if costs.per_run is None
        else Stat(floor + dollars(costs.per_run), f"{span}, naive {dollars(costs.naive.cost)}", " ".join(costs.notes)),
    )
    return Headline(
        title=shorten(trace.outline.name, 80),
        basis=_basis(trace),
        facts=" · ".join(filter(None, [counted(len(trace.tasks), "task"), trace.outline.process, models, version])),
        stats=stats,
        failure=_failure(trace),
        caveat=trace.version_caveat,
    )


def _share(part: int, whole: int) -> str:
    """Rounding never turns some into none, or most into all."""
    share = part / (whole or 1)
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def _basis(trace: Trace) -> str:
    if trace.origin == "rehearsal":
        return "Rehearsal: scripted answers, nothing spent"
    return "Live: a real run in progress" if trace.status == "running" else "Recording of a real run"


def _failure(trace: Trace) -> str | None:
    if trace.status in ("running", "completed"):
        return None
    opening = "The run failed" if trace.status == "failed" else "The run was interrupted"
    return f"{opening}: {shorten(trace.error, 600)}" if trace.error else f"{opening}."
