"""The task graph: as a crew declares it, and as a run showed it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import TYPE_CHECKING, Any, Literal

from crewviz.analysis.context_rule import condition_source, context_sources
from crewviz.model.flow import FlowOutline
from crewviz.model.outline import CrewOutline, NodeId, TaskOutline
from crewviz.model.trace import TaskRun, Trace

if TYPE_CHECKING:
    import networkx as nx

    TaskGraph = nx.MultiDiGraph[NodeId]

EdgeKind = Literal["explicit", "implicit", "condition", "memory", "callback", "state", "chain"]


@dataclass(frozen=True, slots=True)
class GraphEdge:
    """One edge of the graph."""

    source: NodeId
    target: int
    kind: EdgeKind
    order: int | None = None
    """A context edge's place in the prompt."""
    tokens: int | None = None
    """What it carried, counted once however often it was re-sent. None when nothing has run."""
    via: str | None = None
    """For `state`, the field or argument that carried it."""
    inferred: bool | None = None
    """For `state`, whether it rests on matching a real model's words, which another source may share.

    In an import, it is also set on a context edge that only the prompt's text shows.
    """


def declared_edges(outline: CrewOutline) -> Iterator[GraphEdge]:
    """Yield the context and condition edges that a crew's outline implies."""
    for position, task in enumerate(outline.tasks):
        for order, source in enumerate(context_sources(outline.tasks, position)):
            yield GraphEdge(source, position, _context_kind(task), order)
        if (tested := condition_source(task, position)) is not None:
            yield GraphEdge(tested, position, "condition")


def observed_edges(trace: Trace) -> Iterator[GraphEdge]:
    """Yield every edge along which text reached a task in this run, and the condition edges."""
    for position in range(len(trace.tasks)):
        yield from edges_into(trace, position)


def edges_into(trace: Trace, position: int) -> Iterator[GraphEdge]:
    """Yield the edges along which something reached this task from other tasks."""
    task, run = trace.outline.tasks[position], trace.tasks[position]
    if prompt := run.first_prompt:
        context = (segment for segment in prompt.segments if segment.kind == "context")
        for order, segment in enumerate(context):
            if segment.source is not None:
                inferred = task.context_is_inferred or None
                yield GraphEdge(segment.source, position, _context_kind(task), order, segment.tokens, inferred=inferred)
    tested = condition_source(task, position)
    if tested is not None and run.status != "not_run":
        yield GraphEdge(tested, position, "condition", tokens=0)
    yield from _memory_and_callback_edges(run, position)
    yield from _chain_edges(run, position)
    if run.kickoff:  # State comes from an earlier kickoff.
        yield from _state_edges(run, position, inferred=trace.origin == "recording")


def _chain_edges(run: TaskRun, position: int) -> Iterator[GraphEdge]:
    """Yield an edge from each task whose calls the provider kept, with the most tokens that one call inherited."""
    most: Counter[NodeId] = Counter()
    for call in run.calls:
        tokens: Counter[NodeId] = Counter()
        # It follows the messages, and a long crew's prompts are too many to read whole.
        for segment in takewhile(lambda segment: segment.message is None, reversed(call.segments)):
            if segment.part == "chain" and segment.source is not None and segment.source != position:
                tokens[segment.source] += segment.tokens
        most |= tokens
    for source in reversed(most):
        yield GraphEdge(source, position, "chain", tokens=most[source])


def _state_edges(run: TaskRun, position: int, *, inferred: bool) -> Iterator[GraphEdge]:
    """Yield an edge for each writer and carrier of a Flow's text, with the most tokens that one call held."""
    most: Counter[tuple[NodeId, str | None]] = Counter()
    for call in run.calls:
        tokens: Counter[tuple[NodeId, str | None]] = Counter()
        for segment in call.segments:
            if segment.kind == "state" and segment.source is not None:
                tokens[segment.source, segment.via] += segment.tokens
        most |= tokens
    for (source, via), count in most.items():
        yield GraphEdge(source, position, "state", tokens=count, via=via, inferred=inferred)


def _memory_and_callback_edges(run: TaskRun, position: int) -> Iterator[GraphEdge]:
    """Yield an edge from each task whose memory records or callback text reached this task."""
    for kind in ("memory", "callback"):
        tokens: Counter[NodeId] = Counter()
        for call in run.calls:
            if call is run.first_prompt or (kind == "memory" and call.purpose == "tool_round"):
                for segment in call.segments:
                    if segment.kind == kind and segment.source is not None and not segment.resent:
                        tokens[segment.source] += segment.tokens
        for source, count in tokens.items():
            yield GraphEdge(source, position, kind, tokens=count)


def _context_kind(task: TaskOutline) -> EdgeKind:
    return "explicit" if task.context_mode == "explicit" else "implicit"


def declared_graph(outline: CrewOutline | FlowOutline) -> TaskGraph:
    """Build the networkx graph of a crew's tasks or a Flow's steps, from the outline alone."""
    return _step_graph(outline) if isinstance(outline, FlowOutline) else _task_graph(outline, declared_edges(outline))


def _step_graph(outline: FlowOutline) -> TaskGraph:
    """Build the networkx graph of a Flow's steps, with listen and route edges."""
    import networkx as nx

    graph: TaskGraph = nx.MultiDiGraph(name=outline.name, process="flow")
    for step in outline.steps:
        condition = None if len(step.triggers) < 2 else "and" if step.needs_all else "or"
        graph.add_node(step.name, name=step.name, start=step.is_start, router=step.is_router, condition=condition)
    for step in outline.steps:
        graph.add_edges_from((step.name, each.name, {"kind": "listen"}) for each in outline.listeners(step.name))
        for label in outline.choices(step.name) if step.is_router else ():
            route = {"kind": "route", "label": label, "inferred": label not in step.labels}
            graph.add_edges_from((step.name, each.name, route) for each in outline.listeners(label))
    return graph


def observed_graph(trace: Trace) -> TaskGraph:
    """Build the networkx graph of a run's tasks, with their statuses, their tokens and the observed edges."""
    graph = _task_graph(trace.outline, observed_edges(trace))
    for position, run in enumerate(trace.tasks):
        graph.nodes[position].update(status=run.status, input_tokens=run.input_tokens, output_tokens=run.output_tokens)
        if trace.flows:
            graph.nodes[position]["step"] = run.step
    if trace.flows:
        steps = [{"name": step.name, "visit": step.visit, "route": step.route} for step in trace.steps]
        graph.graph.update(process="flow", steps=steps)
    return graph


def _task_graph(outline: CrewOutline, edges: Iterator[GraphEdge]) -> TaskGraph:
    """Build a networkx graph with a node for each task, inside the crew or outside, and these edges."""
    import networkx as nx

    graph: TaskGraph = nx.MultiDiGraph(name=outline.name, process=outline.process)
    for position, task in enumerate(outline.tasks):
        graph.add_node(position, **_node_attributes(task, outline.role_of(position)), outside=False)
    for outside in outline.outside:
        graph.add_node(outside.id, **_node_attributes(TaskOutline(outside.name, context_mode="none"), ""), outside=True)
    for edge in edges:
        attributes = {name: getattr(edge, name) for name in ("kind", "order", "tokens", "via", "inferred")}
        graph.add_edge(edge.source, edge.target, **{key: val for key, val in attributes.items() if val is not None})
    return graph


def _node_attributes(task: TaskOutline, role: str) -> dict[str, Any]:
    return {
        "name": task.name,
        "agent": role,
        "context_mode": task.context_mode,
        "async_execution": task.is_async,
        "conditional": task.conditional,
        "output_model": task.output_model.name if task.output_model else None,
        "memory": task.memory,
        "callbacks": [function.name for function in task.functions if function.kind in ("callback", "task_callback")],
        "guardrails": [function.name for function in task.functions if function.kind == "guardrail"],
    }
