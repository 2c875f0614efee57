"""Names the part of a run's cost that is most worth cutting."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from crewviz.analysis.billing import total_cost
from crewviz.analysis.checks.checked_run import CheckedRun, finding
from crewviz.analysis.checks.growth import leaner_wiring
from crewviz.analysis.forecast.resizing import resized
from crewviz.analysis.forecast.what_if import without_context
from crewviz.analysis.tool_use import plain_tool_name, requests_in
from crewviz.analysis.wording import dollars, listing
from crewviz.model.calls import Call, Segment
from crewviz.model.finding import Finding
from crewviz.model.sizes import RunSize

_WORTH_A_FINDING, _WORTH_A_MENTION = 0.2, 0.05
_NAME_IN_SCHEMA = re.compile(r'"name":\s*"([^"]+)"')


class _Lever(NamedTuple):
    """One part of a run's cost that could be cut, and how to cut it."""

    name: str
    fix: str
    without: RunSize
    """The run with none of it."""


def biggest_lever(crew: CheckedRun) -> Iterator[Finding]:
    """Report the largest part of the run's cost that could be cut: context, tool results, memory or unused tools.

    Where context is all that there is to cut, `implicit-context-growth` speaks for it.
    """
    if crew.trace.status != "completed" or not (others := list(_other_levers(crew))):
        return
    cost = total_cost(crew.sizes, crew.price)

    def amount(sizes: RunSize) -> float:
        return (total_cost(sizes, crew.price) or 0) if cost else sizes.input_tokens + sizes.output_tokens

    def worded(part: float) -> str:
        return dollars(part, down_to=cost / 10) if cost else f"{part:,.0f} tokens"

    context = _Lever(
        "context",
        "List what each task needs in `context=[...]`, or insert a summary task. `run.what_if` sizes both.",
        without_context(crew.sizes),
    )
    total = amount(crew.sizes)
    parts = sorted(((total - amount(lever.without), lever) for lever in (context, *others)), key=lambda each: -each[0])
    if not any(part > _WORTH_A_FINDING * total for part, lever in parts if lever is not context):
        return
    (most, biggest), *rest = parts
    message = f"The biggest lever is {biggest.name}: {worded(most)} of the run's {worded(total)} ({most / total:.0%})."
    if smaller := [f"{lever.name} ({worded(part)})" for part, lever in rest if part > _WORTH_A_MENTION * total]:
        message += f" After it {'comes' if len(smaller) == 1 else 'come'} {listing(smaller)}."
    wiring = leaner_wiring(crew) if biggest is context else {}
    change = {"context": {position: list(kept) for position, kept in wiring.items()}} if wiring else None
    yield finding("biggest-lever", None, message, biggest.fix, change=change)


def _other_levers(crew: CheckedRun) -> Iterator[_Lever]:
    """Yield the parts of the cost, other than context, that this run could cut."""
    calls = crew.trace.calls
    if any(call.purpose == "tool_round" for call in calls):
        yield _Lever(
            "tool results",
            "Have tools return less, or lower the agent's `max_iter`: each result is sent again in every later round. "
            "`run.what_if(tool_result_tokens=...)` sizes it.",
            _sizes_without(crew, lambda call, segment: segment.kind == "tool_result" and segment.part != "memory_tool"),
        )
    if any(task.memory for task in crew.outline.tasks):
        yield _Lever(
            "memory",
            "Turn off `memory` where `context` can carry what a task needs, or give `Memory` a cheaper `llm`.",
            _sizes_without(
                crew, lambda call, segment: segment.kind == "memory" or segment.part == "memory_tool", "memory"
            ),
        )
    if crew.trace.origin == "recording" and any(task.tools for task in crew.outline.tasks):
        used = {plain_tool_name(request.name) for call in calls for request in requests_in(call)}
        yield _Lever(
            "tools that were never used",
            "Offer each task only the tools that it needs, with `Task(tools=[...])`: every call carries their schemas.",
            _sizes_without(crew, lambda call, segment: _is_unused_tool(crew, call, segment, used)),
        )


def _is_unused_tool(crew: CheckedRun, call: Call, segment: Segment, used: set[str]) -> bool:
    """Return whether the segment describes only tools that the run never called."""
    if segment.kind != "tools" or segment.part is not None or call.task is None:
        return False
    named = _NAME_IN_SCHEMA.search(segment.text) if segment.message is None else None
    return used.isdisjoint(map(plain_tool_name, [named[1]] if named else crew.tasks[call.task].tools))


def _sizes_without(crew: CheckedRun, belongs: Callable[[Call, Segment], bool], purpose: str | None = None) -> RunSize:
    """Return the run's sizes without the segments that `belongs` picks, and without the calls of this purpose."""
    tasks = []
    for run, task in zip(crew.trace.tasks, crew.sizes.tasks, strict=True):
        calls = (
            resized(size, -sum([segment.tokens for segment in call.segments if belongs(call, segment)]))
            for call, size in zip(run.calls, task.calls, strict=True)
            if call.purpose != purpose
        )
        tasks.append(replace(task, calls=tuple(calls)))
    return replace(crew.sizes, tasks=tuple(tasks))
