"""The cross-references inside a trace. Views follow them unchecked, so a file's are all checked here."""

from __future__ import annotations

import json
from collections.abc import Container
from typing import NoReturn

from crewviz.model import limits
from crewviz.model.calls import Call
from crewviz.model.outline import CrewOutline, NodeId
from crewviz.model.run_file.codec import Fault, expected, require_at_most
from crewviz.model.trace import Trace


def check_references(trace: Trace) -> None:
    """Raise `Fault` if any index or id in the trace refers to something that does not exist."""
    if not trace.flows and len(trace.kickoffs) != 1:  # A Flow may have any number, even none.
        raise Fault("should have one entry in the run of a crew", "run.kickoffs")
    require_at_most(len(trace.tasks), limits.MAX_SAVED_TASKS, "tasks")
    first_task = 0
    for number, kickoff in enumerate(trace.kickoffs):
        _check_outline(kickoff.outline, f"run.kickoffs[{number}].outline")
        if kickoff.first_task != first_task:
            raise Fault(f"should be {first_task}", f"run.kickoffs[{number}].first_task")
        first_task += len(kickoff.outline.tasks)
    positions = range(first_task)
    nodes: set[NodeId] = {*positions, *(task.id for task in trace.outline.outside)}
    for number in range(len(trace.kickoffs)):
        _check_kickoff(trace, number, nodes)
    _check_flow(trace, positions)
    for number, record in enumerate(trace.memory):
        _require_existing(record.writer, positions, "task", f"run.memory[{number}].writer")
    for number, result in enumerate(trace.trial.results if trace.trial else ()):
        _require_existing(result.task, positions, "task", f"run.trial.results[{number}].task")
        _require_existing(result.source, nodes, "task", f"run.trial.results[{number}].source")
    for number, model in enumerate(trace.models):
        if model.context_window == 0:
            raise Fault("should be null when it is unknown, never 0", f"run.models[{number}].context_window")


def _check_kickoff(trace: Trace, index: int, nodes: set[NodeId]) -> None:
    """Check the references in one kickoff's calls, tasks and edits."""
    kickoff, place, steps = trace.kickoffs[index], f"run.kickoffs[{index}]", range(len(trace.steps))
    if len(kickoff.tasks) != len(kickoff.positions):
        raise Fault(
            f"has {len(kickoff.tasks)} entries, but the outline has {len(kickoff.positions)} tasks", place, "tasks"
        )
    _require_existing(kickoff.step, steps, "step", f"{place}.step")
    for number, call in enumerate(kickoff.crew_calls):
        _check_call(call, None, nodes, f"{place}.crew_calls[{number}]")
    for at, task in enumerate(kickoff.tasks):
        _require_existing(task.step, steps, "step", f"{place}.tasks[{at}].step")
        if task.kickoff != index:
            raise Fault(f"should be {index}", f"{place}.tasks[{at}].kickoff")
        for number, call in enumerate(task.calls):
            _check_call(call, kickoff.first_task + at, nodes, f"{place}.tasks[{at}].calls[{number}]")
        for recall in task.recalls:
            _require_existing(recall.record, range(len(trace.memory)), "memory record", f"{place}.tasks[{at}].recalls")
    for number, edit in enumerate(kickoff.edits):
        _require_existing(edit.task, kickoff.positions, "task", f"{place}.edits[{number}].task")
        _require_existing(edit.source, kickoff.positions, "task", f"{place}.edits[{number}].source")


def _check_outline(outline: CrewOutline, place: str) -> None:
    """Check that a crew's outline has tasks, and that they refer to existing agents and tasks."""
    nodes: set[NodeId] = {*range(len(outline.tasks)), *(task.id for task in outline.outside)}
    if not outline.tasks:
        raise Fault("is empty", f"{place}.tasks")
    require_at_most(len(outline.tasks), limits.MAX_SAVED_TASKS, "tasks")
    require_at_most(len(outline.outside), limits.MAX_SAVED_TASKS, "tasks from outside the crew")
    if len(nodes) != len(outline.tasks) + len(outline.outside):
        raise Fault("uses one id twice", f"{place}.outside")
    for position, task in enumerate(outline.tasks):
        _require_existing(task.agent, range(len(outline.agents)), "agent", f"{place}.tasks[{position}].agent")
        _require_existing(task.crew_start, range(position + 1), "task", f"{place}.tasks[{position}].crew_start")
        for source in task.context:
            _require_existing(source, nodes, "task", f"{place}.tasks[{position}].context")
    for misspelt in outline.misspelt_context:
        _require_existing(misspelt.task, range(len(outline.tasks)), "task", f"{place}.misspelt_context")
    for dropped in outline.dropped_arguments:
        _require_existing(dropped.task, range(len(outline.tasks)), "task", f"{place}.dropped_arguments")


def _check_flow(trace: Trace, positions: range) -> None:
    """Check the references in a Flow's steps, state writes and cut loops."""
    steps = range(len(trace.steps))
    for number, step in enumerate(trace.steps):
        place = f"run.steps[{number}]"
        _require_existing(step.flow, range(len(trace.flows)), "Flow", f"{place}.flow")
        _require_existing(step.parent, range(number), "earlier step", f"{place}.parent")
        _require_existing(step.trigger, range(number), "earlier step", f"{place}.trigger")
        for position in step.tasks:
            _require_existing(position, positions, "task", f"{place}.tasks")
    for number, write in enumerate(trace.state_writes):
        _require_existing(write.task, positions, "task", f"run.state_writes[{number}].task")
        _require_existing(write.step, steps, "step", f"run.state_writes[{number}].step")
    for number, loop in enumerate(trace.cut_loops):
        _require_existing(loop.after, steps, "step", f"run.cut_loops[{number}].after")


def _check_call(call: Call, owner: int | None, nodes: set[NodeId], place: str) -> None:
    """Check that a call is filed under its own task, and that its segments refer to real messages and tasks."""
    if call.task != owner:
        raise Fault(f"is {call.task}, but the call is filed under {owner}", place, "task")
    for message in {segment.message for segment in call.segments}:
        _require_existing(message, range(len(call.envelopes)), "message", f"{place}.segments")
    for source in {segment.source for segment in call.segments} - nodes:
        _require_existing(source, nodes, "task", f"{place}.segments")
    for number, envelope in enumerate(call.envelopes):
        if envelope.extra and not _is_message_extra(envelope.extra):
            fault = expected("a JSON object with no role or content", envelope.extra)
            raise Fault(fault.problem, place, "envelopes", number, "extra")


def _require_existing(target: NodeId | None, existing: Container[NodeId], kind: str, place: str) -> None:
    """Raise `Fault` at `place` unless the target is None or among the existing ones."""
    if target is not None and target not in existing:
        raise Fault(f"refers to {kind} {target!r:.40}, which does not exist", place)


def _is_message_extra(text: str) -> bool:
    """Return whether the text is a JSON object that could hold a message's other keys: no role or content."""
    try:
        extra = json.loads(text, parse_constant=_refuse_constant)
    except (ValueError, RecursionError):
        return False
    require_at_most(_depth(extra), limits.MAX_NESTING, "levels of nesting")
    return isinstance(extra, dict) and not {"role", "content"} & extra.keys()


def _refuse_constant(constant: str) -> NoReturn:
    """Reject `NaN` and `Infinity`, which Python's JSON parser accepts by default."""
    raise ValueError(constant)


def _depth(value: object) -> int:
    """Return how deeply a JSON value is nested, without recursion."""
    depth, level = 0, [value]
    while level := [
        child
        for parent in level
        if isinstance(parent, list | dict)
        for child in (parent.values() if isinstance(parent, dict) else parent)
    ]:
        depth += 1
    return depth
