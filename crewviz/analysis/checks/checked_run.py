"""The run under check, with what several checks need to know of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from crewviz.analysis.billing import Pricing, total_cost
from crewviz.analysis.context_rule import context_sources, parallel_batches
from crewviz.analysis.reuse import Evidence
from crewviz.analysis.task_kinds import crew_shape
from crewviz.analysis.wording import dollars, listing, quote
from crewviz.model.finding import Finding, Severity
from crewviz.model.outline import Function, NodeId
from crewviz.model.sizes import RunSize
from crewviz.model.trace import Kickoff

_COSTLY_SHARE = 0.1
SEVERITIES: dict[str, Severity] = {
    "implicit-context-growth": "note",
    "missing-context": "warning",
    "biggest-lever": "note",
    "async-gets-no-context": "warning",
    "async-shares-agent": "error",
    "condition-tests-previous-task": "warning",
    "stale-context": "warning",
    "context-outside-crew": "warning",
    "duplicate-context": "warning",
    "misspelt-context": "warning",
    "twin-tasks": "note",
    "unused-output": "note",
    "missing-input": "error",
    "guardrail-retry-drops-context": "note",
    "planning-drops-context": "warning",
    "callback-return-ignored": "warning",
    "memory-crosses-isolation": "note",
    "context-window": "error",
    "usage-overcounted": "note",
    "task-text-edited": "warning",
    "unused-input": "note",
    "unfilled-placeholder": "warning",
    "ignored-setting": "warning",
    "unreachable-agent": "warning",
    "stale-knowledge": "warning",
    "stored-text": "note",
    "hook-returns-none": "warning",
    "memory-calls-openai": "warning",
    "step-callback-unused": "note",
    "stale-state": "warning",
    "unheard-label": "warning",
    "unreachable-step": "warning",
    "no-model-call": "warning",
    "label-as-data": "warning",
    "and-passes-last": "warning",
    "or-loser-paid": "warning",
    "unread-state": "note",
    "unsourced-detail": "note",
}


def finding(
    code: str,
    task: int | None,
    message: str,
    fix: str,
    related: Iterable[NodeId] = (),
    change: dict[str, Any] | None = None,
) -> Finding:
    """Build a finding with the usual severity of its code."""
    return Finding(code, SEVERITIES[code], task, message, fix, tuple(dict.fromkeys(related)), change)


class CheckedRun:
    """The subject of a check: one kickoff of a run, or the whole run. Tasks go by their positions in the run."""

    def __init__(self, sizes: RunSize, price: Pricing, evidence: Evidence, kickoff: Kickoff | None = None) -> None:
        self.trace, self.sizes, self.price, self.evidence = sizes.trace, sizes, price, evidence
        self.outline = self.trace.outline
        self.positions = kickoff.positions if kickoff else range(len(self.trace.tasks))
        self.tasks = {position: self.outline.tasks[position] for position in self.positions}
        self.runs = {position: self.trace.tasks[position] for position in self.positions}
        self.sources = {position: context_sources(self.outline.tasks, position) for position in self.positions}
        self.received: set[NodeId] = set().union(*self.sources.values())
        self._name_counts = Counter(quote(task.name) for task in self.tasks.values())

    def name(self, node: NodeId) -> str:
        """Return a task's quoted name for a message, with its card's number if another task has the same name."""
        name = quote(self.outline.node_name(node))
        is_shared = isinstance(node, int) and self._name_counts[name] > 1
        return f"{name} (task {int(node) + 1})" if is_shared else name

    def names(self, nodes: Iterable[NodeId]) -> str:
        """Return the tasks' quoted names as a list in prose."""
        return listing(map(self.name, dict.fromkeys(nodes)))

    @cached_property
    def cost(self) -> float | None:
        return total_cost(self.sizes, self.price)

    @cached_property
    def bill(self) -> float:
        return self.bill_of(self.sizes)

    def bill_of(self, sizes: RunSize) -> float:
        """Return what a version of this run costs: in dollars, or in tokens if the run has no price."""
        return (total_cost(sizes, self.price) or 0) if self.cost else sizes.input_tokens + sizes.output_tokens

    def worded(self, part: float) -> str:
        """Return a part of the bill with its unit."""
        return dollars(part, down_to=self.cost / 10) if self.cost else f"{part:,.0f} tokens"

    def is_costly(self, part: float) -> bool:
        """Return whether a part of the bill is large enough for a warning."""
        return part >= _COSTLY_SHARE * self.bill > 0


class CheckedCrew(CheckedRun):
    """One kickoff of a crew, on its own or in a Flow."""

    def __init__(self, sizes: RunSize, price: Pricing, evidence: Evidence, kickoff: Kickoff) -> None:
        super().__init__(sizes, price, evidence, kickoff)
        self.kickoff = kickoff
        self.declared = kickoff.outline
        """The crew's own outline, for its settings and agents. Its tasks are numbered from 0."""

    @cached_property
    def repeats(self) -> list[Kickoff]:
        """Every kickoff of this crew in the run, this one included."""
        shape = crew_shape(self.declared)
        return [each for each in self.trace.kickoffs if each.kind == "crew" and crew_shape(each.outline) == shape]

    def in_every_repeat(self, context: Mapping[int, Sequence[NodeId]]) -> dict[int, list[NodeId]]:
        """Return a rewiring of this kickoff, made in every kickoff of its crew, as an edit to the crew would be."""
        return {
            reader + shift: [source + shift if isinstance(source, int) else source for source in sources]
            for shift in (each.first_task - self.positions.start for each in self.repeats)
            for reader, sources in context.items()
        }

    @property
    def functions(self) -> list[Function]:
        """The crew's hooks and step callbacks, then the functions of each task."""
        return [*self.declared.functions, *(function for task in self.tasks.values() for function in task.functions)]

    def tasks_of_agent(self, agent: int) -> list[int]:
        """Return the positions of the tasks that an agent of `declared` works on."""
        return [
            position for position, task in zip(self.positions, self.declared.tasks, strict=True) if task.agent == agent
        ]

    def parallel_batches(self) -> Iterator[range]:
        """Yield the positions in the run of each batch of async tasks that run at the same time."""
        first = self.positions.start
        return (range(first + batch.start, first + batch.stop) for batch in parallel_batches(self.declared.tasks))
