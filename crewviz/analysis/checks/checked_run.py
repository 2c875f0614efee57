"""The run under check, with what several checks need to know of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from crewviz.analysis.billing import Pricing
from crewviz.analysis.context_rule import context_sources, parallel_batches
from crewviz.analysis.wording import listing, quote
from crewviz.model.finding import Finding, Severity
from crewviz.model.outline import NodeId
from crewviz.model.sizes import RunSize
from crewviz.model.trace import Kickoff

SEVERITIES: dict[str, Severity] = {
    "implicit-context-growth": "warning",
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
    "hook-returns-none": "warning",
    "memory-calls-openai": "warning",
    "step-callback-unused": "note",
    "stale-state": "warning",
    "unheard-label": "warning",
    "label-as-data": "warning",
    "and-passes-last": "warning",
    "or-loser-paid": "warning",
    "unread-state": "note",
}


def finding(
    code: str,
    task: int | None,
    message: str,
    fix: str,
    related: Iterable[NodeId] = (),
    change: dict[str, Any] | None = None,
) -> Finding:
    """Build a finding with the severity that belongs to its code."""
    return Finding(code, SEVERITIES[code], task, message, fix, tuple(dict.fromkeys(related)), change)


class CheckedRun:
    """The subject of a check: one kickoff of a run, or the whole run. Tasks go by their positions in the run."""

    def __init__(self, sizes: RunSize, price: Pricing = None, kickoff: Kickoff | None = None) -> None:
        self.trace, self.sizes, self.price = sizes.trace, sizes, price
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


class CheckedCrew(CheckedRun):
    """One kickoff of a crew, on its own or in a Flow."""

    def __init__(self, sizes: RunSize, price: Pricing, kickoff: Kickoff) -> None:
        super().__init__(sizes, price, kickoff)
        self.kickoff = kickoff
        self.declared = kickoff.outline
        """The crew's own outline, for its settings and agents. Its tasks are numbered from 0."""

    def tasks_of_agent(self, agent: int) -> list[int]:
        """Return the positions of the tasks that an agent of `declared` works on."""
        return [
            position for position, task in zip(self.positions, self.declared.tasks, strict=True) if task.agent == agent
        ]

    def parallel_batches(self) -> Iterator[range]:
        """Yield the positions in the run of each batch of async tasks that run at the same time."""
        first = self.positions.start
        return (range(first + batch.start, first + batch.stop) for batch in parallel_batches(self.declared.tasks))
