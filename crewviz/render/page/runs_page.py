"""The strip of runs above the explorer: each crew's bars, its headline and the runs that stand out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from crewviz.analysis.runs.batch import Batch
from crewviz.analysis.runs.outliers import FEWEST_RUNS, OddRun, odd_runs
from crewviz.analysis.task_kinds import TaskKind, first_positions
from crewviz.analysis.wording import counted, dollars, listing
from crewviz.model.trace import Trace
from crewviz.render.page.explorer_page import ExplorerPage
from crewviz.render.page.redaction import without_text
from crewviz.render.templating import fill
from crewviz.render.theme import MUTED, TASK_COLOURS, shorten

_MOST_LISTED = 50
# A bar this many times the typical one is cut short, or the rest would be slivers.
_TALLEST = 6
_NOUNS = {"rehearsal": "rehearsal", "recording": "recording", "import": "imported run"}


@dataclass(frozen=True)
class RunsPage:
    """Many runs as the explorer shows them. A run goes by its position among all of them."""

    groups: Sequence[Sequence[int]]
    """The positions of each crew's runs."""
    batches: Sequence[Batch]
    names: Sequence[str]
    problems: Sequence[str] = ()
    runs_per_day: float = 50

    @property
    def opening_run(self) -> int:
        return self.groups[0][self.batches[0].typical]

    @cached_property
    def odd(self) -> dict[int, OddRun]:
        pairs = zip(self.groups, self.batches, strict=True)
        return {group[odd.run]: odd for group, batch in pairs for odd in odd_runs(batch)}

    def at_rate(self, runs_per_day: float) -> RunsPage:
        return replace(self, runs_per_day=runs_per_day)

    def find(self, run: int) -> tuple[Batch, int]:
        """Return the batch that a run is in, and its index there."""
        return self._places[run]

    @cached_property
    def _places(self) -> dict[int, tuple[Batch, int]]:
        pairs = zip(self.groups, self.batches, strict=True)
        return {run: (batch, index) for group, batch in pairs for index, run in enumerate(group)}

    def run_page(self, run: int) -> ExplorerPage:
        """Return the explorer's page for one of the runs, which knows what the others of its crew used."""
        batch, index = self.find(run)
        trace, odd = batch.traces[index], self.odd.get(run)
        return ExplorerPage(
            trace,
            batch.price_for(trace),
            self.runs_per_day,
            evidence=batch.evidence(index),
            position=run,
            cause=odd and odd.cause,
        )

    def strip(self, has_text: bool = True, can_refresh: bool = False) -> list[dict[str, Any]]:
        """Return the data from which the script draws each crew's strip."""
        crews = [f"{shorten(_crew_name(each, has_text), 40)} ({_counted_runs(each)})" for each in self.batches]
        problems = self.problems if has_text else [""] * len(self.problems)
        shared = {"crews": crews, "problems": problems, "can_refresh": can_refresh}
        return [self._crew_strip(number, has_text, shared) for number in range(len(self.batches))]

    def _crew_strip(self, number: int, has_text: bool, shared: dict[str, Any]) -> dict[str, Any]:
        group, batch = self.groups[number], self.batches[number]
        odd = [(run, self.odd[run]) for run in self.odd if self.find(run)[0] is batch]
        numbers = {run: place for place, (run, _) in enumerate(odd[:_MOST_LISTED], 1)}
        reasons = [
            (run, each.lead(batch.is_priced), each.reason(_shown(batch.traces[each.run], has_text), has_text))
            for run, each in odd[:_MOST_LISTED]
        ]
        # The typical run's tasks come first, so that they have the colours that the explorer gives them.
        others = (kind for amounts in batch.by_kind for kind in amounts)
        kinds = list(dict.fromkeys([*first_positions(batch.traces[batch.typical]), *others]))
        has_own_calls = any(trace.crew_calls for trace in batch.traces)
        costs, typical = [each.cost for each in batch.spending], batch.spending[batch.typical]
        floor = "≥ " * any(each.is_floor for each in batch.spending)
        html = fill(
            "strip",
            **shared,
            number=number,
            title=shorten(_crew_name(batch, has_text), 80),
            facts=" · ".join(filter(None, [_counted_runs(batch), _period(batch.traces), _models(batch.traces)])),
            typical="≥ " * typical.is_floor + _amount(batch, batch.totals[batch.typical]),
            total=floor + _amount(batch, sum(batch.totals)),
            unit="Cost" if batch.is_priced else "Tokens",
            is_unpriced=None in costs,
            odd_count=len(odd),
            reasons=reasons,
            too_few=len(batch.completed) < FEWEST_RUNS and FEWEST_RUNS,
        )
        top = min(max(batch.totals), _TALLEST * batch.totals[batch.typical] or max(batch.totals)) or 1
        return {
            "html": html,
            "colours": [*TASK_COLOURS[: len(kinds)], *[MUTED] * has_own_calls],
            "typical": group[batch.typical],
            "bars": [
                {
                    "run": run,
                    "parts": [round(part / top, 4) for part in _parts(batch, index, kinds, has_own_calls)],
                    "isOdd": run in self.odd,
                    "number": numbers.get(run),
                    "hasFailed": batch.traces[index].status in ("failed", "interrupted"),
                    "caption": self._caption(run, has_text),
                }
                for index, run in enumerate(group)
            ],
        }

    def _caption(self, run: int, has_text: bool) -> str:
        """Return the line that tells one run from the others."""
        batch, index = self.find(run)
        trace = batch.traces[index]
        parts = [f"Run {index + 1:,} of {len(batch.traces):,}" + ", the typical one" * (index == batch.typical)]
        parts.append(_amount(batch, batch.totals[index]) + " tokens" * (not batch.is_priced))
        parts.append(trace.status * (trace.status != "completed"))
        parts.append(f"{trace.started.astimezone():%d %b %H:%M:%S}".lstrip("0") if trace.started else "")
        if has_text:
            parts += [self.names[run], *(f"{name}: {str(value)[:80]}" for name, value in trace.inputs.items())]
        return shorten(" · ".join(filter(None, parts)), 220)


def _shown(trace: Trace, has_text: bool) -> Trace:
    return trace if has_text else without_text(trace)


def _crew_name(batch: Batch, has_text: bool) -> str:
    return _shown(batch.traces[batch.typical], has_text).outline.name or "a lone call"


def _counted_runs(batch: Batch) -> str:
    origins = {trace.kind for trace in batch.traces}
    return counted(len(batch.traces), _NOUNS.get(origins.pop(), "run") if len(origins) == 1 else "run")


def _amount(batch: Batch, amount: float) -> str:
    return dollars(amount) if batch.is_priced else f"{amount:,.0f}"


def _parts(batch: Batch, index: int, kinds: Sequence[TaskKind], has_own_calls: bool) -> list[float]:
    """Return the heights of the parts of a run's bar. Past the last colour, tasks share the colours again."""
    parts = [0.0] * min(len(kinds), len(TASK_COLOURS))
    for rank, kind in enumerate(kinds):
        parts[rank % len(parts)] += batch.by_kind[index].get(kind, 0)
    return [*parts, *[max(batch.totals[index] - sum(parts), 0)] * has_own_calls]


def _period(traces: Sequence[Trace]) -> str:
    """Return the days that the runs span, such as "28 Dec to 29 Dec 2026"."""
    if not (days := [trace.started.astimezone().date() for trace in traces if trace.started]):
        return ""
    first, last = min(days), max(days)
    start = f"{first.day} {first:%b}" + f" {first.year}" * (first.year != last.year)
    return f"{start} to " * (first != last) + f"{last.day} {last:%b %Y}"


def _models(traces: Sequence[Trace]) -> str:
    names = dict.fromkeys(call.model for trace in traces for call in trace.calls)
    return listing(shorten(name, 40) for name in names if name)
