"""Moves a crew's records into a Flow's run, where its tasks have other positions, and back out again."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache

from crewviz.model.calls import Call, Segment
from crewviz.model.flow import Kickoff
from crewviz.model.outline import NodeId
from crewviz.model.trace import Trace


def flat_node(node: NodeId, first_task: int) -> NodeId:
    """Each crew numbers the tasks outside it from 1, so their ids take its position."""
    return node + first_task if isinstance(node, int) else f"{node}@{first_task}"


def own_node(node: NodeId | None, kickoff: Kickoff) -> NodeId | None:
    """None for a task of another kickoff."""
    if isinstance(node, str):
        name = node.rpartition("@")[0]
        return name if any(task.id == name for task in kickoff.outline.outside) else None
    return node - kickoff.first_task if node is not None and node in kickoff.tasks else None


def moved(call: Call, task: int | None, segment_for: Callable[[Segment], tuple[Segment, ...]]) -> Call:
    return replace(call, task=task, segments=tuple(new for old in call.segments for new in segment_for(old)))


def crew_alone(trace: Trace, kickoff: Kickoff) -> Trace:
    """One kickoff of a Flow's run, as the run of a crew."""

    @cache
    def segment_for(segment: Segment) -> tuple[Segment, ...]:
        return (segment if segment.source is None else replace(segment, source=own_node(segment.source, kickoff)),)

    def own(position: int | None) -> int | None:
        return position - kickoff.first_task if position is not None and position in kickoff.tasks else None

    runs = [trace.tasks[position] for position in kickoff.tasks]
    first = sum(each.crew_calls for each in trace.kickoffs if each.first_task < kickoff.first_task)
    hooks = kickoff.outline.functions
    return replace(
        trace,
        outline=kickoff.outline,
        tasks=tuple(
            replace(run, calls=tuple(moved(call, at, segment_for) for call in run.calls), step=None, kickoff=None)
            for at, run in enumerate(runs)
        ),
        inputs=kickoff.inputs,
        missing_inputs=kickoff.missing_inputs,
        crew_calls=tuple(
            moved(call, None, segment_for) for call in trace.crew_calls[first : first + kickoff.crew_calls]
        ),
        hook_invocations=tuple(invocation for invocation in trace.hook_invocations if invocation.function in hooks),
        edits=tuple(
            replace(edit, task=edit.task - kickoff.first_task, source=own(edit.source))
            for edit in trace.edits
            if edit.task in kickoff.tasks
        ),
        memory=tuple(replace(record, writer=own(record.writer)) for record in trace.memory),
        flows=(),
        steps=(),
        kickoffs=(),
        state_writes=(),
        cut_loops=(),
        left_over=(),
    )
