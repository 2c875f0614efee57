"""Says that a run with no tool calls is a floor, and how far above it a few calls would be."""

from __future__ import annotations

from dataclasses import replace

from crewviz.analysis.billing import Pricing, total_cost
from crewviz.analysis.forecast.rounds import with_tool_use
from crewviz.analysis.wording import counted, dollars, listing, quote
from crewviz.model.sizes import RunSize
from crewviz.model.trace import ToolUse

A_FEW_CALLS = ToolUse(calls=3, result_tokens=1000)


def with_a_few_calls(sizes: RunSize) -> RunSize:
    """Return the run's sizes with `A_FEW_CALLS` assumed for each task that was assumed to call none of its tools."""
    calls, size = A_FEW_CALLS.calls, A_FEW_CALLS.result_tokens
    tasks = (with_tool_use(task, calls, size) if task.leaves_tools_idle else task for task in sizes.tasks)
    return replace(sizes, tasks=tuple(tasks), is_forecast=True)


def assumption_note(sizes: RunSize) -> str | None:
    """Return the note on which tool use is assumed in which tasks, or None if no tool call is assumed."""
    names: dict[ToolUse, dict[str, None]] = {}
    for task in sizes.tasks:
        if task.tools and task.tools.is_assumed and task.tools.use.calls:
            names.setdefault(task.tools.use, {})[quote(task.name)] = None
    uses = [
        f"{counted(use.calls, 'call')} of {use.result_tokens:,} tokens in {listing(tasks)}"
        for use, tasks in names.items()
    ]
    return f"Tool use is assumed: {'; '.join(uses)}." if uses else None


def floor_note(sizes: RunSize, price: Pricing = None) -> str | None:
    """Return the note that the figures are a floor, with what a few tool calls would cost, or None if they are not."""
    if not (idle := list(dict.fromkeys(quote(task.name) for task in sizes.tasks if task.leaves_tools_idle))):
        return None
    example = with_a_few_calls(sizes)
    cost = total_cost(example, price)
    has, each = ("has", "") if len(idle) == 1 else ("have", " each")
    return (
        f"These figures are a floor: {listing(idle)} {has} tools or coworkers, and no tool call was assumed. "
        f"With {A_FEW_CALLS.calls} calls of {A_FEW_CALLS.result_tokens:,} tokens{each}, the run would send "
        f"{example.billed.input_tokens:,} input tokens{f' and cost {dollars(cost)}' if cost else ''}. "
        "Set `tool_calls` and `tool_result_tokens` to what you expect."
    )
