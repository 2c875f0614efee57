"""The cross-references inside a trace. Views follow them unchecked, so a file's are all checked here."""

from __future__ import annotations

import json
from collections.abc import Container
from typing import NoReturn

from crewviz.model import limits
from crewviz.model.calls import Call
from crewviz.model.outline import CrewOutline, NodeId
from crewviz.model.run_file.faults import Fault, expected, require_at_most
from crewviz.model.trace import Trace


def check_references(trace: Trace) -> None:
    outline = trace.outline
    positions = range(len(outline.tasks))
    nodes: set[NodeId] = {*positions, *(task.id for task in outline.outside)}
    if not outline.tasks and not trace.flows:  # A Flow may call no model.
        raise Fault("is empty", "run.outline.tasks")
    _check_outline(outline, nodes, "run.outline")
    _check_flow(trace, positions)
    if len(trace.tasks) != len(positions):
        raise Fault(f"has {len(trace.tasks)} entries, but the outline has {len(positions)} tasks", "run", "tasks")
    for number, call in enumerate(trace.crew_calls):
        _check_call(call, None, nodes, f"run.crew_calls[{number}]")
    for position, task in enumerate(trace.tasks):
        for number, call in enumerate(task.calls):
            _check_call(call, position, nodes, f"run.tasks[{position}].calls[{number}]")
        for recall in task.recalls:
            _refers(recall.record, range(len(trace.memory)), "memory record", f"run.tasks[{position}].recalls")
    for number, edit in enumerate(trace.edits):
        _refers(edit.task, positions, "task", f"run.edits[{number}].task")
        _refers(edit.source, positions, "task", f"run.edits[{number}].source")
    for number, record in enumerate(trace.memory):
        _refers(record.writer, positions, "task", f"run.memory[{number}].writer")
    for number, model in enumerate(trace.models):
        if model.context_window == 0:
            raise Fault("should be null when it is unknown, never 0", f"run.models[{number}].context_window")


def _check_outline(outline: CrewOutline, nodes: set[NodeId], place: str) -> None:
    require_at_most(len(outline.tasks), limits.MAX_SAVED_TASKS, "tasks")
    require_at_most(len(outline.outside), limits.MAX_SAVED_TASKS, "tasks from outside the crew")
    if len(nodes) != len(outline.tasks) + len(outline.outside):
        raise Fault("uses one id twice", f"{place}.outside")
    for position, task in enumerate(outline.tasks):
        _refers(task.agent, range(len(outline.agents)), "agent", f"{place}.tasks[{position}].agent")
        _refers(task.crew_start, range(position + 1), "task", f"{place}.tasks[{position}].crew_start")
        for source in task.context:
            _refers(source, nodes, "task", f"{place}.tasks[{position}].context")
    for misspelt in outline.misspelt_context:
        _refers(misspelt.task, range(len(outline.tasks)), "task", f"{place}.misspelt_context")


def _check_flow(trace: Trace, positions: range) -> None:
    steps = range(len(trace.steps))
    for number, step in enumerate(trace.steps):
        place = f"run.steps[{number}]"
        _refers(step.flow, range(len(trace.flows)), "Flow", f"{place}.flow")
        _refers(step.parent, range(number), "earlier step", f"{place}.parent")
        _refers(step.trigger, range(number), "earlier step", f"{place}.trigger")
        for position in step.tasks:
            _refers(position, positions, "task", f"{place}.tasks")
    for position, task in enumerate(trace.tasks):
        _refers(task.step, steps, "step", f"run.tasks[{position}].step")
        _refers(task.kickoff, range(len(trace.kickoffs)), "kickoff", f"run.tasks[{position}].kickoff")
    for number, kickoff in enumerate(trace.kickoffs):
        place, own = f"run.kickoffs[{number}]", kickoff.outline
        if not own.tasks:
            raise Fault("is empty", f"{place}.outline.tasks")
        _refers(kickoff.step, steps, "step", f"{place}.step")
        _refers(kickoff.tasks[-1], positions, "task", f"{place}.first_task")
        _check_outline(own, {*range(len(own.tasks)), *(task.id for task in own.outside)}, f"{place}.outline")
    for number, write in enumerate(trace.state_writes):
        _refers(write.task, positions, "task", f"run.state_writes[{number}].task")
        _refers(write.step, steps, "step", f"run.state_writes[{number}].step")
    for number, loop in enumerate(trace.cut_loops):
        _refers(loop.after, steps, "step", f"run.cut_loops[{number}].after")


def _check_call(call: Call, owner: int | None, nodes: set[NodeId], place: str) -> None:
    if call.task != owner:
        raise Fault(f"is {call.task}, but the call is filed under {owner}", place, "task")
    for message in {segment.message for segment in call.segments}:
        _refers(message, range(len(call.envelopes)), "message", f"{place}.segments")
    for source in {segment.source for segment in call.segments} - nodes:
        _refers(source, nodes, "task", f"{place}.segments")
    for number, envelope in enumerate(call.envelopes):
        if envelope.extra and not _is_message_extra(envelope.extra):
            fault = expected("a JSON object with no role or content", envelope.extra)
            raise Fault(fault.problem, place, "envelopes", number, "extra")


def _refers(target: NodeId | None, existing: Container[NodeId], kind: str, place: str) -> None:
    if target is not None and target not in existing:
        raise Fault(f"refers to {kind} {target!r:.40}, which does not exist", place)


def _is_message_extra(text: str) -> bool:
    try:
        extra = json.loads(text, parse_constant=_refuse)
    except (ValueError, RecursionError):
        return False
    require_at_most(_depth(extra), limits.MAX_NESTING, "levels of nesting")
    return isinstance(extra, dict) and not {"role", "content"} & extra.keys()


def _refuse(constant: str) -> NoReturn:
    raise ValueError(constant)


def _depth(value: object) -> int:
    depth, level = 0, [value]
    while level := [
        child
        for parent in level
        if isinstance(parent, list | dict)
        for child in (parent.values() if isinstance(parent, dict) else parent)
    ]:
        depth += 1
    return depth
