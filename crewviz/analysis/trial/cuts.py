"""The trial of every edge: each alone, and then those that looked idle together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from crewviz.analysis.context_rule import can_isolate, context_sources
from crewviz.analysis.reuse import Source, edge_key
from crewviz.analysis.task_kinds import crew_shape, task_kinds
from crewviz.analysis.trial.judging import Judgement
from crewviz.analysis.trial.plan import Edge, Planner
from crewviz.analysis.trial.testing import Arm, Tester
from crewviz.analysis.wording import listing, quote
from crewviz.model.outline import NodeId
from crewviz.model.trial import Setting, TrialResult


class EdgeTrial:
    """A trial of all the edges of one crew's runs."""

    def __init__(self, planner: Planner) -> None:
        self._planner, self._trace = planner, planner.typical
        self._edges = planner.edges()
        self._alone: dict[Edge, Judgement] = {}
        self._kept: dict[Edge, str] = {}
        """Why each edge that is idle alone is not cut."""
        self._cuts: dict[int, list[Edge]] = {}

    def first_arms(self) -> Iterator[Arm]:
        """Yield the requests that will be sent if nothing is in doubt, taking every doubtful edge to be idle."""
        for edge in self._edges:
            yield from self._arms([edge])
        for task in {edge.task for edge in self._edges}:
            yield from self._arms([edge for edge in self._edges if edge.task == task and edge.is_doubtful])

    def run(self, tester: Tester) -> tuple[list[TrialResult], list[Setting]]:
        """Test every edge, and return the results with the cuts that held together."""
        self._kept, self._cuts = {}, {}
        # The doubtful edges are seen through first, so that a small budget ends with a cut to offer.
        for are_doubtful in (True, False):
            edges = [edge for edge in self._edges if edge.is_doubtful == are_doubtful]
            for edge in edges:
                self._alone[edge] = tester.test(self._arms([edge]))
            idle = [edge for edge in edges if self._alone[edge].verdict == "no difference"]
            for task in dict.fromkeys(edge.task for edge in idle):
                self._try_together(tester, task, [edge for edge in idle if edge.task == task])
        settings = list(self._settings())
        ordered = sorted(self._edges, key=lambda edge: (edge.task, str(edge.source.node).zfill(9)))
        return [self._result(edge, settings) for edge in ordered], settings

    def _arms(self, edges: Sequence[Edge]) -> list[Arm]:
        cases, keys = dict.fromkeys(case for edge in edges for case in edge.cases), [edge.key for edge in edges]
        return [(self._planner.request(case), self._planner.without(case, keys)) for case in cases]

    def _try_together(self, tester: Tester, task: int, idle: list[Edge]) -> None:
        """Add to a task's cuts as many of these edges as can go together, the dearest first."""
        cuts = self._cuts.setdefault(task, [])
        if tester.test(self._arms([*cuts, *idle])).verdict == "no difference":
            cuts += idle
            return
        # Only context can be cut by a change, so it has the first claim.
        for edge in sorted(idle, key=lambda each: (each.source.kind != "context", -each.tokens)):
            together = tester.test(self._arms([*cuts, edge]))
            if together.verdict == "no difference":
                cuts.append(edge)
            else:
                others = listing(quote(self._trace.outline.node_name(each.source.node or 0)) for each in cuts)
                self._kept[edge] = f"It is kept, as it cannot be shown to be idle with {others} cut. {together.message}"

    def _settings(self) -> Iterator[Setting]:
        """Yield each task's new context. An edit to a crew changes every kickoff of it, so a cut must hold in all."""
        trace, kinds = self._trace, task_kinds(self._trace)
        cut = {edge.key for edges in self._cuts.values() for edge in edges}
        twins: dict[object, list[int]] = {}
        for kickoff in trace.kickoffs:
            for index, position in enumerate(kickoff.positions):
                twins.setdefault((crew_shape(kickoff.outline), index), []).append(position)

        def goes(source: NodeId, position: int, other: int) -> bool:
            moved = source + other - position if isinstance(source, int) else source
            return edge_key(kinds, other, Source("context", moved)) in cut

        for positions in twins.values():
            for position in positions:
                sources = context_sources(trace.outline.tasks, position)
                kept = [each for each in sources if not all(goes(each, position, other) for other in positions)]
                # Before CrewAI 0.120, an empty list brings every earlier output.
                kept = kept or list(sources[-1:]) * (not can_isolate(trace.outline.tasks[position].context_rule))
                if len(kept) < len(sources):
                    yield Setting("context", position, kept)

    def _result(self, edge: Edge, settings: Sequence[Setting]) -> TrialResult:
        found, node = self._alone[edge], edge.source.node
        is_context = edge.source.kind == "context"
        is_cut = is_context and any(each.task == edge.task and node not in each.value for each in settings)
        remark = self._kept.get(edge, "")
        if found.verdict == "no difference" and not (is_cut or remark):
            remark = "The crew's wiring cannot lose it alone." if is_context else "To cut it, edit the Flow's step."
        return TrialResult(
            *(edge.task, node, found.verdict, found.lost, edge.tokens, "context" if is_context else "state"),
            f"Alone it makes no difference. {remark}" if edge in self._kept else f"{found.message} {remark}".strip(),
            *(is_cut, found.answers_with, found.answers_without),
        )
