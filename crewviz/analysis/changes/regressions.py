"""Finds what makes a later run worse than an earlier one, apart from its findings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from crewviz.analysis.compare import Matches, match_tasks, task_names
from crewviz.analysis.flow_routes import Route
from crewviz.analysis.graph import GraphEdge, edges_into
from crewviz.analysis.wording import listing, quote
from crewviz.model.finding import Finding, NotChecked
from crewviz.model.outline import NodeId
from crewviz.model.trace import Trace

LOST_SOURCE, TOKEN_GROWTH, NOT_COMPARED = "lost-source", "token-growth", "not-compared"
LOST_DETAIL, MORE_FAILURES = "lost-detail", "more-failures"
CODES = (LOST_SOURCE, TOKEN_GROWTH, LOST_DETAIL, MORE_FAILURES)
DEFAULT_MAX_GROWTH = 10.0
_IF_MEANT = "If that is meant, save a new baseline."


def lost_sources(before: Trace, after: Trace, matches: Matches) -> Iterator[Finding]:
    """Yield an error for each task that ran both times, and no longer gets another task's text or its knowledge."""
    partner: dict[NodeId, int | None] = {was: now for was, now in matches if was is not None}
    for was, now in matches:
        if was is None or now is None or not (before.tasks[was].first_prompt and after.tasks[now].first_prompt):
            continue
        kept = {
            (_identity(after, edge.source), edge.kind == "memory") for edge in edges_into(after, now) if edge.tokens
        }
        lost: dict[NodeId, None] = {}
        for edge in edges_into(before, was):
            source = partner[edge.source] if isinstance(edge.source, int) else _identity(before, edge.source)
            # What memory happens to recall does not stand in for a whole output.
            is_kept = (source, False) in kept or (source, edge.kind == "memory") in kept
            if edge.tokens and not is_kept and not _may_be_unseen(edge, after, source, now):
                lost[edge.source] = None
        what = [f"the output of {task_names(before, lost)}"] * bool(lost)
        what += ["its knowledge"] * (_has_knowledge(before, was) and not _has_knowledge(after, now))
        if what:
            message = f"{task_names(after, [now])} no longer gets {', or '.join(what)}."
            related = tuple(source for node in lost if (source := partner.get(node)) is not None)
            yield Finding(LOST_SOURCE, "error", now, message, f"Pass it on again. {_IF_MEANT}", related)


def _identity(trace: Trace, node: NodeId) -> NodeId:
    """Return a task's position, or the name of one from outside the crew."""
    return node if isinstance(node, int) else trace.outline.node_name(node)


def _may_be_unseen(edge: GraphEdge, after: Trace, source: NodeId | None, reader: int) -> bool:
    """Return whether an edge may be missing by chance, or only because a rehearsal held something back."""
    if edge.kind == "memory":
        return after.outline.tasks[reader].memory
    if edge.kind == "callback" and isinstance(source, int):
        return any(not invocation.ran for invocation in after.tasks[source].invocations)
    return False


def _has_knowledge(trace: Trace, position: int) -> bool:
    agent = trace.outline.tasks[position].agent
    return trace.kickoff_of(position).outline.knowledge or (agent is not None and trace.outline.agents[agent].knowledge)


def token_growth(before: Trace, after: Trace, max_growth: float) -> Iterator[Finding]:
    """Yield an error if the input tokens, or else all tokens, grew by more than `max_growth` percent."""
    for what, old, new in (
        ("Input tokens", before.input_tokens, after.input_tokens),
        ("Input and output tokens", _all_tokens(before), _all_tokens(after)),
    ):
        if old and 100 * (new - old) > max_growth * old:
            growth = 100 * (new - old) / old
            places = next((digits for digits in range(6) if round(growth, digits) > max_growth), 6)
            message = f"{what} grew by {growth:,.{places}f}%, from {old:,} to {new:,}. The limit is {max_growth:g}%."
            fix = f"Shorten what the tasks that grew are told, or raise max_growth. {_IF_MEANT}"
            yield Finding(TOKEN_GROWTH, "error", None, message, fix)
            return


def _all_tokens(trace: Trace) -> int:
    return trace.input_tokens + trace.output_tokens


def on_other_routes(before: Sequence[Route], after: Sequence[Route], max_growth: float) -> Iterator[Finding]:
    """Yield the lost sources, growth and failures on each route that a Flow was rehearsed on both before and after."""
    for new in after:
        old = next((route.trace for route in before if route.plan == new.plan), None)
        if old is None or old.status != "completed":
            continue
        found = [*lost_sources(old, new.trace, match_tasks(old.outline, new.trace.outline))]
        found += token_growth(old, new.trace, max_growth)
        found += unfit_runs(old, new.trace) if old.calls and new.trace.status != "completed" else ()
        for each in found:
            yield replace(each, task=None, related=(), message=f"Where {new.description}: {each.message}")


def unrelated_runs(before: Trace, after: Trace, matches: Matches) -> Iterator[Finding]:
    """Yield an error if both runs have tasks and none is in both, so that no lost source could be seen."""
    if before.tasks and after.tasks and all(None in match for match in matches):
        message = "The runs have no task in common, by name or by description."
        yield Finding(NOT_COMPARED, "error", None, message, "Check the two paths, or save a new baseline.")


def untaken_routes(trace: Trace) -> Iterator[NotChecked]:
    """Yield a "not checked" entry if a Flow's run left out a label of one of its routers."""
    taken = {(step.flow, step.name, step.route) for step in trace.steps if step.route is not None}
    labels = sorted(
        {
            label
            for flow, router, _ in taken
            for label in trace.flows[flow].choices(router)
            if (flow, router, label) not in taken
        }
    )
    if labels:
        yield NotChecked(
            NOT_COMPARED,
            f"Only one route was compared, which does not take {listing(map(quote, labels))}. Save a baseline for "
            "each route, or give `crewviz diff` two projects.",
        )


def unfit_runs(before: Trace, after: Trace) -> Iterator[Finding]:
    """Yield an error for each run that cannot be judged: one that did not complete, or called no model."""
    for word, run in (("earlier", before), ("later", after)):
        if run.status != "completed":
            message = f"The {word} run did not complete, so only part of it was compared. {run.error or ''}".strip()
            yield Finding(NOT_COMPARED, "error", None, message, "Make it complete, and compare again.")
        elif not run.calls:
            message = f"The {word} run called no model, so there was nothing to compare."
            yield Finding(NOT_COMPARED, "error", None, message, "Give it inputs or routes that lead to a model call.")
