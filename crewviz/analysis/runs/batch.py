"""The runs of one crew, with what each cost and what its answers repeat."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from crewviz.analysis.billing import Pricing, bill, cost_of, price_among
from crewviz.analysis.measure import measure
from crewviz.analysis.reuse import EdgeKey, Evidence, RunReuse, Source, Tally, reuse_in
from crewviz.analysis.task_kinds import TaskKind, first_positions, task_kinds
from crewviz.model.outline import NodeId
from crewviz.model.price import ModelFacts
from crewviz.model.trace import Trace


class Spending(NamedTuple):
    """What one run was billed: in all, and for each task in order."""

    cost: float | None
    tokens: int
    task_costs: list[float | None]
    task_tokens: list[int]
    is_floor: bool


class Batch:
    """The runs of one crew or Flow, oldest first. Runs go by their indexes here."""

    def __init__(self, traces: Sequence[Trace], price: Pricing = None, models: Sequence[ModelFacts] = ()) -> None:
        """`models` are those of any other runs that `price` was given for."""
        self.traces, self.price = traces, price
        self.models = tuple(dict.fromkeys([*models, *(model for trace in traces for model in trace.models)]))
        self.completed = [index for index, trace in enumerate(traces) if trace.status == "completed"]

    @cached_property
    def spending(self) -> list[Spending]:
        return list(map(self._spending, self.traces))

    @cached_property
    def is_priced(self) -> bool:
        """Whether runs are compared in dollars. If a price is unknown, or all are free, they are compared in tokens."""
        costs = [each.cost for each in self.spending]
        return None not in costs and any(costs)

    @cached_property
    def totals(self) -> list[float]:
        """Each run's cost, in dollars or in tokens."""
        return [each.cost or 0 if self.is_priced else each.tokens for each in self.spending]

    def amounts(self, index: int) -> list[float]:
        """Return the cost of each task of a run, in the unit of `totals`."""
        spending = self.spending[index]
        return [cost or 0 for cost in spending.task_costs] if self.is_priced else list(spending.task_tokens)

    @cached_property
    def by_kind(self) -> list[dict[TaskKind, float]]:
        """For each run, the cost of each kind of task that it has."""
        runs = []
        for index, trace in enumerate(self.traces):
            amounts: dict[TaskKind, float] = {}
            for kind, amount in zip(task_kinds(trace), self.amounts(index), strict=True):
                amounts[kind] = amounts.get(kind, 0) + amount
            runs.append(amounts)
        return runs

    @cached_property
    def ranked(self) -> list[int]:
        """The completed runs from the cheapest to the dearest, or all the runs if none completed."""
        return sorted(self.completed or range(len(self.traces)), key=self.totals.__getitem__)

    @property
    def typical(self) -> int:
        """The run of median cost. Of two in the middle, it is the cheaper."""
        return self.ranked[(len(self.ranked) - 1) // 2]

    @cached_property
    def positions(self) -> dict[TaskKind, int]:
        """The position in the typical run of the first task of each kind."""
        return first_positions(self.traces[self.typical])

    @cached_property
    def reuse(self) -> list[RunReuse]:
        return list(map(reuse_in, self.traces))

    @cached_property
    def tally(self) -> Tally:
        tally = Tally()
        for trace, reuse in zip(self.traces, self.reuse, strict=True):
            tally.add(trace, reuse)
        return tally

    def place(self, key: EdgeKey) -> tuple[int, Source] | None:
        """Return the task and the source that a key means in the typical run, or None if that run lacks either."""
        outside = (task.id for task in self.traces[self.typical].outline.outside)
        nodes: dict[TaskKind, NodeId | None] = {None: None, **{node: node for node in outside}, **self.positions}
        if key.task not in self.positions or key.writer not in nodes:
            return None
        return self.positions[key.task], Source(key.kind, nodes[key.writer], key.tool)

    def evidence(self, index: int) -> Evidence:
        return Evidence(self.reuse[index], self.tally)

    def price_for(self, trace: Trace) -> Pricing:
        """Return the price to use for one run. One that names only other runs' models is none of its business."""
        return price_among(self.price, trace, self.models)

    def _spending(self, trace: Trace) -> Spending:
        sizes = measure(trace)
        billed = bill(sizes, self.price_for(trace))
        tokens = [sum(each.usage.input_tokens + each.usage.output_tokens for each in task) for task in billed.tasks]
        own = sum(each.usage.input_tokens + each.usage.output_tokens for each in billed.crew)
        return Spending(billed.total, own + sum(tokens), list(map(cost_of, billed.tasks)), tokens, sizes.is_floor)
