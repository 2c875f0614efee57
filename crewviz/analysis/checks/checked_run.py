"""The run under check, with what several checks need to know of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any

from crewviz.analysis.billing import Pricing
from crewviz.analysis.context_rule import context_sources
from crewviz.analysis.wording import listing, quote
from crewviz.model.finding import Finding, Severity
from crewviz.model.outline import NodeId
from crewviz.model.sizes import RunSize
from crewviz.model.trace import Trace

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
    return Finding(code, SEVERITIES[code], task, message, fix, tuple(dict.fromkeys(related)), change)


class CheckedRun:
    def __init__(self, trace: Trace, sizes: RunSize, price: Pricing = None) -> None:
        self.trace = trace
        self.outline = trace.outline
        self.tasks = trace.outline.tasks
        self.sizes = sizes
        self.price = price
        self.sources = [context_sources(self.tasks, position) for position in range(len(self.tasks))]
        self.received: set[NodeId] = set().union(*self.sources)
        self._name_counts = Counter(quote(task.name) for task in self.tasks)

    def name(self, node: NodeId) -> str:
        name = quote(self.outline.node_name(node))
        return f"{name} (`tasks[{node}]`)" if isinstance(node, int) and self._name_counts[name] > 1 else name

    def names(self, nodes: Iterable[NodeId]) -> str:
        return listing(map(self.name, dict.fromkeys(nodes)))
