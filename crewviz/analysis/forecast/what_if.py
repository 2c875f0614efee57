"""Forecasts the sizes of a changed crew from those of one run. It counts no text that the run already counted."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from crewviz.analysis.context_rule import context_sources
from crewviz.analysis.forecast.changed_crew import changed_crews
from crewviz.analysis.forecast.memory import with_facts_of, with_recall
from crewviz.analysis.forecast.models import facts_of, with_models
from crewviz.analysis.forecast.resizing import resized, with_context_of
from crewviz.analysis.forecast.rounds import with_tool_use
from crewviz.analysis.forecast.state import Resize, resize_of, state_growth
from crewviz.analysis.forecast.tool_results import with_results_cut
from crewviz.analysis.measure import measure
from crewviz.analysis.tokens import count_tokens
from crewviz.model.change import Change, PlannedTask
from crewviz.model.outline import NodeId
from crewviz.model.sizes import ContextItem, RunSize, TaskSize

_UNLIMITED = 10**12


class BlankSummary(NamedTuple):
    """A summary task before it has its context and the size of its answer."""

    task: TaskSize
    planning: tuple[tuple[int, int, int], ...] = ()
    """For each of the crew's own calls that it lengthens: the call's index, and the input and output that it adds."""


def with_models_and_cuts(before: RunSize, change: Change) -> RunSize:
    """Return a run's sizes with the change's models and limits on tool results, but wired as it was."""
    trace, called = before.trace, {facts.name for facts in before.trace.models}
    # A summary, or a coworker who is now assumed to work, may use a model that the run never called.
    idle = (
        {agent.model for agent in trace.outline.agents} - called if change.tool_calls or change.summary_after else set()
    )
    if not (change.model or change.max_tool_result or idle):
        return before
    trace = replace(trace, models=(*trace.models, *(facts_of(trace, model) for model in sorted(idle))))
    trace = with_results_cut(trace, change.max_tool_result) if change.max_tool_result else trace
    sizes = measure(with_models(trace, change.model) if change.model else trace)
    return replace(sizes, token_ratios=before.token_ratios)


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
    handed_on: dict[int, Resize] = {}
    crews = changed_crews(before.trace, plan) if before.trace.tasks else []  # A chain has sizes and no calls.
    new_roles = {position: roles for crew in crews if (roles := crew.new_roles) for position in crew.tasks}
    for position, planned in enumerate(plan):
        if planned.original is not None:
            task = _as_planned(before, planned, handed_on, new_roles.get(position, ()))
            task = with_recall(task, tasks, before.tasks[: planned.original])
        elif not tasks[-1].finished:
            task = TaskSize(planned.outline.name, None)
        else:
            task, planning = blank_summary(planned)
            for index, more_input, more_output in planning:
                crew_calls[index] = resized(crew_calls[index], more_input, more_output)
        if task.continues is not None:
            joined = (each for each in reversed(tasks) if task.continues in (each.original, each.continues))
            earlier = next(joined)
            growth = conversation_tokens(earlier) - conversation_tokens(before.tasks[task.continues])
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
            handed_on |= resize_of(before, plan, position, task)
        # A skipped task leaves an empty slot among all prior outputs, but no slot in a list.
        implicit[position] = ContextItem(position, task.passed_tokens or 0)
        if task.skipped:
            skipped.add(position)
        if task.passed_tokens is not None:
            listed[position] = implicit[position]
        elif planned.original in before.leftovers:
            listed[position] = ContextItem(position, before.leftovers[planned.original])
        tasks.append(task)
    for index, call in enumerate(before.trace.crew_calls if handed_on else ()):
        crew_calls[index] = resized(crew_calls[index], state_growth(call, handed_on))
    return replace(before, tasks=tuple(tasks), crew_calls=tuple(crew_calls), is_forecast=True)


def _as_planned(
    before: RunSize, planned: PlannedTask, handed_on: Mapping[int, Resize], new_roles: Sequence[str]
) -> TaskSize:
    """Return a task of the run with what the state now carries to it, its new coworkers and its new tool use."""
    trace, task = before.trace, before.tasks[planned.anchor]
    if handed_on or new_roles:
        run = trace.tasks[planned.anchor]
        # Each of the two tools for delegating lists every coworker, unless a manager is told whom to ask.
        lists_all = any(
            "coworker" in each.text for each in getattr(run.first_prompt, "segments", ()) if each.kind == "tools"
        )
        roles = 2 * sum(count_tokens(f", {role}") for role in new_roles) * (lists_all and not planned.outline.assignee)
        growths = [state_growth(call, handed_on) + roles * call.is_own_work for call in run.calls]
        # In a rehearsal, the reply to memory's first call is the task's description again.
        start = next((index for index, call in enumerate(run.calls) if call.purpose == "task"), 0)
        calls = (
            replace(
                resized(call, more, more * (index < start and call.purpose == "memory" and call.usage is None)),
                resent_tokens=call.resent_tokens and call.resent_tokens + more,
            )
            for index, (call, more) in enumerate(zip(task.calls, growths, strict=True))
        )
        task = replace(task, calls=tuple(calls), prompt_tokens=task.prompt_tokens + sum(growths[start : start + 1]))
    if not (planned.changes_tool_use and (tools := task.tools)):
        return task
    size = planned.tool_result_tokens
    if tools.coworker is None:
        size = min(size or tools.use.result_tokens, planned.max_tool_result or _UNLIMITED)
    elif planned.model and planned.outline.assignee:
        model = facts_of(trace, planned.model)
        coworker = replace(tools.coworker, model=model.name, provider=model.provider)
        task = replace(task, tools=replace(tools, coworker=coworker))
    return with_tool_use(task, planned.tool_calls, size)


def conversation_tokens(task: TaskSize) -> int:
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
    return replace(task, calls=with_facts_of(calls, tokens), answer_tokens=tokens, passed_tokens=passed)
