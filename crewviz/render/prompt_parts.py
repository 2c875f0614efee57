"""Picks out of a prompt the parts that the sentences and panels speak of."""

from __future__ import annotations

from collections.abc import Iterable

from crewviz.analysis.context_rule import context_sources
from crewviz.model.calls import Call, Segment
from crewviz.model.trace import Trace


def parts(call: Call | None, kind: str) -> list[Segment]:
    return [segment for segment in call.segments if segment.kind == kind] if call else []


def inherited(call: Call | None) -> list[Segment]:
    """Earlier calls that the provider puts before this one, under `auto_chain`."""
    return [segment for segment in parts(call, "history") if segment.source is not None]


def tokens_of(things: Iterable[Segment]) -> int:
    return sum(segment.tokens for segment in things)


def earlier_output_tokens(trace: Trace) -> int:
    """Input tokens that are another task's output, counted each time that they are sent."""
    return sum(
        segment.tokens
        for call in trace.calls
        for segment in call.segments
        if (segment.kind == "context" and segment.source != call.task)
        or (segment.kind == "state" and segment.source is not None)
    )


def readers_of(trace: Trace, position: int) -> list[int]:
    """The tasks that were given this one's output in this run."""
    if trace.tasks[position].status != "completed":
        return []
    tasks = trace.outline.tasks
    later = range(position + 1, len(tasks))
    return [other for other in later if position in context_sources(tasks, other) and trace.tasks[other].first_prompt]


def lost_context(first: Call | None, retry: Call) -> list[Segment]:
    """The earlier outputs that the first prompt held and a retry does not."""
    kept = {segment.source for segment in parts(retry, "context")}
    return [segment for segment in parts(first, "context") if segment.source not in kept]


def outputs_in(trace: Trace, prompt: Call | None) -> list[Segment]:
    """Without the empty slots that skipped tasks leave."""
    return [
        segment
        for segment in parts(prompt, "context")
        if segment.tokens or not isinstance(segment.source, int) or trace.tasks[segment.source].status != "skipped"
    ]
