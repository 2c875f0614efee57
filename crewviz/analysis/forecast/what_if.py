"""Forecasts the sizes of a changed crew from those of one run. It counts no text that the run already counted."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from crewviz.analysis.billing import prompt_tokens
from crewviz.analysis.context_rule import context_sources
from crewviz.analysis.forecast.resizing import resized, with_context_of
from crewviz.analysis.forecast.rounds import with_tool_use
from crewviz.analysis.wording import listing, quote
from crewviz.model.change import PlannedTask
from crewviz.model.costs import NEAR_WINDOW
from crewviz.model.outline import NodeId
from crewviz.model.sizes import ContextItem, RunSize, TaskSize

SIZE_NOT_QUALITY = "This forecasts size, not the quality of the answers."
# CrewAI's limit is a quarter of the window, by a count that is often higher than ours.
_SHARE_PREVIEWED = 0.18
_GUESSED_WINDOW = 7000


class BlankSummary(NamedTuple):
    """A summary task before it has its context and the size of its answer."""

    task: TaskSize
    planning: tuple[tuple[int, int, int], ...] = ()
    """For each of the crew's own calls that it lengthens: the call's index, and the input and output that it adds."""


def forecast(
    before: RunSize, plan: Sequence[PlannedTask], blank_summary: Callable[[PlannedTask], BlankSummary]
) -> RunSize:
    """Return the sizes that a run would have with the planned tasks. `blank_summary` sizes each new summary task."""
    crew_calls = list(before.crew_calls)
    implicit: dict[NodeId, ContextItem] = {}
    listed: dict[NodeId, ContextItem] = {
        node: ContextItem(node, tokens) for node, tokens in before.leftovers.items() if isinstance(node, str)
    }
    tasks: list[TaskSize] = []
    outlines = [planned.outline for planned in plan]
    skipped: set[int] = set()
    upstream_changed = False
    for position, planned in enumerate(plan):
        if planned.original is not None:
            task = before.tasks[planned.original]
        elif not tasks[-1].finished:
            task = TaskSize(planned.outline.name, None)
        else:
            task, planning = blank_summary(planned)
            for index, more_input, more_output in planning:
                crew_calls[index] = resized(crew_calls[index], more_input, more_output)
        if planned.changes_tool_use:
            task = with_tool_use(task, planned.tool_calls, planned.tool_result_tokens)
        if task.continues is not None and planned.original is not None:
            earlier = next(each for each in tasks if each.original == task.continues)
            growth = _conversation_tokens(earlier) - _conversation_tokens(before.tasks[task.continues])
            task = replace(task, calls=tuple(resized(call, growth * call.carries_context) for call in task.calls))
        if planned.rewired or upstream_changed:
            sources = context_sources(outlines, position, skipped)
            if planned.outline.context_mode == "explicit":
                task = _with_context(task, tuple(listed[source] for source in sources if source in listed), before)
            else:
                task = _with_context(task, tuple(map(implicit.__getitem__, sources)), before)
        if planned.answer_tokens is not None:
            task = _with_answer(task, planned.answer_tokens)
            upstream_changed = True
        # A skipped task leaves an empty slot among all prior outputs, but no slot in a list.
        implicit[position] = ContextItem(position, task.passed_tokens or 0)
        if task.skipped:
            skipped.add(position)
        if task.passed_tokens is not None:
            listed[position] = implicit[position]
        elif planned.original in before.leftovers:
            listed[position] = ContextItem(position, before.leftovers[planned.original])
        tasks.append(task)
    return replace(before, tasks=tuple(tasks), crew_calls=tuple(crew_calls), is_forecast=True)


def _conversation_tokens(task: TaskSize) -> int:
    """Return the size of the task's conversation when the task ends."""
    return next((call.input_tokens + call.output_tokens for call in reversed(task.calls) if call.answers), 0)


def without_context(sizes: RunSize) -> RunSize:
    """Return the naive estimate: the run's sizes if no task had been passed any other's output."""
    return replace(sizes, tasks=tuple(_with_context(task, (), sizes) for task in sizes.tasks), is_forecast=True)


def _with_context(task: TaskSize, context: tuple[ContextItem, ...], sizes: RunSize) -> TaskSize:
    """Return the task's sizes with these upstream outputs as its context."""
    carrier = next((call for call in task.calls if call.carries_context), None)
    if carrier is None:
        return task
    tokens = sum([piece.tokens for piece in context])
    if tokens or len(context) > 1:
        tokens += sizes.trace.context_header_tokens + sizes.trace.divider_tokens * (len(context) - 1)
    calls = tuple(with_context_of(call, tokens) if call.carries_context else call for call in task.calls)
    prompt_tokens = task.prompt_tokens and task.prompt_tokens + tokens - carrier.context_tokens
    return replace(task, calls=calls, context=context, prompt_tokens=prompt_tokens)


def _with_answer(task: TaskSize, tokens: int) -> TaskSize:
    """Return the task's sizes with an answer of this many tokens, also in the calls that quote the answer."""
    if task.passed_tokens is None:
        return task
    growth = tokens - task.answer_tokens
    calls = tuple(resized(call, growth * call.answer_copies, growth * call.answers) for call in task.calls)
    passed = tokens if task.rewritten else max(0, task.passed_tokens + growth)
    return replace(task, calls=calls, answer_tokens=tokens, passed_tokens=passed)


def caveats(before: RunSize, after: RunSize, plan: Sequence[PlannedTask]) -> Iterator[str]:
    """Yield what the reader must know about this forecast, one sentence each."""
    yield SIZE_NOT_QUALITY
    if before.trace.is_partial:
        yield "Some tools are stand-ins, or a Flow's loop was cut, so every figure is a lower bound."
    if unfinished := [quote(task.name) for task in before.tasks if not task.finished]:
        yield f"The run did not finish {listing(unfinished)}, so the totals cover only the calls that were made."
    for position, planned in enumerate(plan):
        if planned.rewired or planned.answer_tokens is not None:
            yield from _task_caveats(before, plan, position)
    retooled = [task for task, planned in zip(after.tasks, plan, strict=True) if planned.changes_tool_use]
    if large := [quote(task.name) for task in retooled if _may_get_previews(task, after)]:
        yield f"CrewAI may swap results this large for a short preview in {listing(large)}. Rehearse to see that."
    if full := [quote(task.name) for task in after.tasks if _nears_its_window(task, after)]:
        yield f"A later call of {listing(full)} nears the window. If CrewAI summarises it, that is not forecast."
    if any(task.outline.memory for task in plan) and any(task.answer_tokens is not None for task in plan):
        yield "Memory is held as it was: new or resized answers may change what is saved and recalled."


def _may_get_previews(task: TaskSize, sizes: RunSize) -> bool:
    """Return whether the task's tool results are so large that CrewAI may replace them with previews."""
    window = (
        next((facts.context_window for facts in sizes.trace.models if facts.name == task.calls[0].model), None)
        if task.calls
        else None
    )
    use = task.tools.use if task.tools else None
    return bool(use and use.calls and use.result_tokens > _SHARE_PREVIEWED * (window or _GUESSED_WINDOW))


def _nears_its_window(task: TaskSize, sizes: RunSize) -> bool:
    """Return whether any of the task's calls after its first prompt nears the model's context window."""
    windows = {facts.name: facts.context_window or math.inf for facts in sizes.trace.models}
    later = [call for call in task.calls if call.carries_context][1:]
    return any(prompt_tokens(sizes, call) >= NEAR_WINDOW * windows.get(call.model, math.inf) for call in later)


def _task_caveats(before: RunSize, plan: Sequence[PlannedTask], position: int) -> Iterator[str]:
    """Yield the caveats on one rewired, resized or inserted task."""
    planned, name = plan[position], quote(plan[position].outline.name)
    if planned.original is None:
        following = plan[position + 1].outline if position + 1 < len(plan) else None
        if following is None:
            yield f"{name} comes last, so the summary becomes the crew's result."
        elif following.conditional:
            yield f"The condition of {quote(following.name)} now tests the summary. Its verdict is assumed to hold."
        elif following.is_async and plan[position - 1].outline.is_async:
            yield f"{name} stands between async tasks, which no longer run at the same time."
        return
    task = before.tasks[planned.original]
    if task.skipped:
        yield f"{name} was skipped in this run, so changing it changes nothing."
    elif planned.rewired and planned.outline.is_async and planned.outline.context_mode == "all_prior":
        yield f"{name} is async, so with no list of tasks it gets no context at all."
    elif planned.rewired and task.calls and not any(call.carries_context for call in task.calls):
        yield f"No call of {name} holds its context, because its agent plans; rewiring it changes nothing."
    if planned.answer_tokens is not None and task.rewritten:
        yield f"A guardrail or callback rewrites the answer of {name}. The result is assumed to be the size given."
