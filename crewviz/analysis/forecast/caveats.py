"""Writes what the reader must know about a forecast."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from crewviz.analysis.billing import prompt_tokens
from crewviz.analysis.forecast.changed_crew import changed_crews
from crewviz.analysis.forecast.models import facts_of
from crewviz.analysis.forecast.state import carried, resizes
from crewviz.analysis.import_notes import floor_reason
from crewviz.analysis.wording import counted, listing, quote
from crewviz.model.change import PlannedTask
from crewviz.model.costs import NEAR_WINDOW
from crewviz.model.sizes import RunSize, TaskSize

SIZE_NOT_QUALITY = "This forecasts size, not the quality of the answers."
# CrewAI's limit is a quarter of the window, by a count that is often higher than ours.
_SHARE_PREVIEWED = 0.18
_GUESSED_WINDOW = 7000


def caveats(before: RunSize, after: RunSize, plan: Sequence[PlannedTask]) -> Iterator[str]:
    """Yield what the reader must know about this forecast, one sentence each."""
    yield SIZE_NOT_QUALITY
    if before.trace.is_partial:
        yield floor_reason(before.trace)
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
        yield "What memory recalls is held as it was, though new or resized answers may change it."
    yield from dict.fromkeys(_lever_caveats(before, after, plan))
    if before.trace.flows:
        yield from dict.fromkeys(_flow_caveats(before, after, plan))


def _lever_caveats(before: RunSize, after: RunSize, plan: Sequence[PlannedTask]) -> Iterator[str]:
    """Yield the caveats on new models and on cut tool results."""
    trace = before.trace
    for planned in (each for each in plan if each.model):
        new, prompt = facts_of(trace, planned.model or ""), trace.tasks[planned.anchor].first_prompt
        if prompt and (new not in trace.models or new.provider != prompt.provider):
            yield (
                f"{quote(new.name)} is taken to get the same prompts and to give answers as long. Rehearse the change "
                "to see its window, and whether CrewAI words tools or output models differently for it."
            )
    for crew in changed_crews(trace, plan):
        if crew.switch.tasks and not crew.switch.for_all and crew.kickoff.outline.process == "hierarchical":
            yield "The manager keeps its model unless every task gets the same one. Only delegated work moves."
        if crew.cuts_by_agent:
            yield "On this CrewAI the cut also reaches the agent's other tasks, which the forecast leaves as they were."
    limited = [each.anchor for each in plan if each.max_tool_result]
    if limited and all(trace.tasks[at].input_tokens == after.trace.tasks[at].input_tokens for at in limited):
        if not any(each.changes_tool_use for each in plan):
            yield "No tool's result in this run is over the limit, so nothing is cut. A coworker's answer never is."
    elif limited:
        yield "A tool's result loses its end. The model is taken to make the same calls all the same."


def _flow_caveats(before: RunSize, after: RunSize, plan: Sequence[PlannedTask]) -> Iterator[str]:
    """Yield the caveats on what a change leaves as it was in a Flow's other kickoffs."""
    trace, resized = before.trace, resizes(before, plan, after)
    readers = (
        task.name
        for task in (trace.tasks if resized else ())
        if any(not resize.is_whole(tokens) for call in task.calls for resize, tokens in carried(call, resized))
    )
    if names := dict.fromkeys(map(quote, readers)):
        yield f"The state carries only part of a changed answer to {listing(names)}. That part is held at its size."
    changed = [crew.kickoff for crew in changed_crews(trace, plan)]
    starts = {kickoff.first_task for kickoff in changed}
    untouched = [each.outline for each in trace.kickoffs if each.first_task not in starts]
    for kickoff in changed:
        if twins := untouched.count(kickoff.outline):
            yield (
                f"{quote(kickoff.outline.name)} has {counted(twins, 'other kickoff')}, left as before, so the code is "
                "for this one alone. Give a task by its name to change every kickoff of it."
            )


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
        if before.trace.outline.has_manager(planned.anchor):
            yield f"The manager gets {name} as it gets every task, and pays for each time that it delegates it."
        if following is None or following.crew_start != planned.outline.crew_start:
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
