"""Puts spans together as runs, and says which runs cannot be had from them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime, timezone

from crewviz.analysis.wording import counted
from crewviz.importing.prompts import is_an_agents
from crewviz.importing.spans import CUT, Crew, Damaged, Exchange, Flow, Span, Step, Task
from crewviz.model.limits import MAX_NESTING

_PARTS = (Crew, Flow, Step, Task, Exchange)


class SpanTrees:
    """A collector of spans from any number of files, in any order. A span that comes twice counts once."""

    def __init__(self) -> None:
        self._traces: defaultdict[str, dict[str, Span]] = defaultdict(dict)
        self.count = 0
        self.has_a_run = False
        """After `runs`, whether any span is a crew's or a Flow's, or is a piece of one."""
        self.lone_calls: list[Span] = []
        """After `runs`, the calls to a model that belong to no crew or Flow."""

    def add(self, span: Span) -> None:
        known = self._traces[span.trace].get(span.id)
        self.count += known is None
        if known is None or _worth(span) > _worth(known):
            self._traces[span.trace][span.id] = span

    def runs(self, report: Callable[[str], None]) -> Iterator[Span]:
        """Yield the span of each outermost crew or Flow that is whole, and `report` each one that is not."""
        for trace in sorted(self._traces):
            yield from self._runs_in(self._traces.pop(trace), report)
        if agents := [span for span in self.lone_calls if _is_of_a_run(span)]:
            report(f"Left out: {counted(len(agents), 'call')} by agents in no crew or Flow, as in {agents[0].file}.")

    def _runs_in(self, spans: dict[str, Span], report: Callable[[str], None]) -> Iterator[Span]:
        runs, pieces = self._sort_out(spans)
        self.has_a_run |= bool(runs or pieces)
        # A crew whose parent is missing was started by another service, or by a step of a Flow that lasted round it.
        flows = [run for run in runs if isinstance(run.part, Flow)]
        pieces += (run for run in runs if runs[run] and any(_is_during(run, flow) for flow in flows))
        whole = [run for run in runs if run not in pieces]
        for run in whole:
            if fault := _fault_in(run) or next((_fault_of(each) for each in pieces if _is_during(each, run)), None):
                report(not_opened(run, fault))
            else:
                yield run
        if lost := next((each for each in pieces if not any(_is_during(each, run) for run in whole)), None):
            report(not_opened(lost, _fault_of(lost)))

    def _sort_out(self, spans: dict[str, Span]) -> tuple[dict[Span, bool], list[Span]]:
        """Link a trace's spans. Return its runs, each with whether an ancestor is missing, and the pieces of others."""
        root = Span("", "")
        in_order = sorted(spans.values(), key=lambda span: (span.start, -span.end, span.id))
        for span in in_order:
            spans.get(span.parent, root).children.append(span)
        reached = set(root.walk())
        runs: dict[Span, bool] = {}
        pieces = [span for span in in_order if span not in reached and _is_of_a_run(span)]  # Their parents form a loop.
        for top in root.children:
            parts = [top] if isinstance(top.part, _PARTS) else list(top.nearest(*_PARTS))
            is_damaged = isinstance(top.part, Damaged)
            runs |= {span: bool(top.parent) for span in parts if isinstance(span.part, Crew | Flow)}
            others = [span for span in parts if span not in runs]
            if ((top.parent or is_damaged) and any(map(_is_of_a_run, others))) or (top.part == CUT and not parts):
                pieces.append(top)
            else:
                self.lone_calls += (call for span in others for call in span.walk() if isinstance(call.part, Exchange))
        return runs, pieces


def _worth(span: Span) -> tuple[bool, bool, int]:
    """Rank the copies of one span, of which one may be cut short, or have had its messages removed."""
    messages = span.part.messages if isinstance(span.part, Exchange) else ()
    return not isinstance(span.part, Damaged), bool(span.crewai_version), len(messages)


def _is_of_a_run(span: Span) -> bool:
    if isinstance(span.part, Exchange):
        return is_an_agents(span.part.messages)
    return isinstance(span.part, Crew | Flow | Step | Task)


def _is_during(span: Span, run: Span) -> bool:
    """Return whether a span from outside a run began while it lasted, or at no known time."""
    return span is not run and (not span.start or run.start <= span.start <= run.end)


def _fault_of(span: Span) -> str:
    if isinstance(span.part, Damaged):
        return span.part.reason
    return f"its span {span.parent:.16} is missing"


def _fault_in(run: Span) -> str | None:
    """Return why a run's own spans cannot be used, or None."""
    level = [run]
    for _ in range(MAX_NESTING):
        if damaged := next((span for span in level if isinstance(span.part, Damaged)), None):
            return _fault_of(damaged)
        level = [child for span in level for child in span.children]
    return f"its spans have more than {MAX_NESTING} levels of nesting" if level else None


def not_opened(span: Span, fault: str, remedy: str = "Export that trace again, whole") -> str:
    """Return the sentences that say which run is left out, why, and what to do."""
    when = f" at {datetime.fromtimestamp(span.start, timezone.utc):%Y-%m-%d %H:%M:%S} UTC" if span.start else ""
    return f"The run{when} in {span.file} (trace {span.trace:.32}) was not opened: {fault}. {remedy}."
