"""Forecasts the calls with which memory saves an answer: one to pick out its facts, and one for each fact."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from crewviz.analysis.forecast.resizing import resized
from crewviz.model.limits import facts_in_filler
from crewviz.model.sizes import CallSize, TaskSize

# The tokens of one sentence of filler.
_FACT = 12
FULL_RECALL = 245
"""The tokens of five short records in a prompt, with CrewAI's wording round them."""
_MOST_RECALLED, _RECORD = 5, 35


def saving_calls(task: TaskSize) -> tuple[CallSize, ...]:
    """Return the calls with which memory saved the task's own answer, without any that merged two records."""
    first = next((at for at, call in enumerate(task.calls) if call.saves_fact and not call.by_coworker), 0)
    return (task.calls[first - 1], *(call for call in task.calls[first:] if call.saves_fact)) if first else ()


def with_facts_of(calls: Sequence[CallSize], answer_tokens: int) -> tuple[CallSize, ...]:
    """Return a task's calls with one for each fact of an answer of this size. What a real model saved stays."""
    places = [at for at, call in enumerate(calls) if call.saves_fact and not call.by_coworker]
    if not places or calls[places[0]].usage:
        return tuple(calls)
    picking, saves = calls[places[0] - 1], [calls[at] for at in places]
    wanted = facts_in_filler(answer_tokens)
    picking = resized(picking, 0, wanted * _FACT - picking.output_tokens)
    later = (call for call in calls[places[0] :] if call.purpose != "memory")
    return (*calls[: places[0] - 1], picking, *saves[:wanted], *saves[-1:] * (wanted - len(saves)), *later)


def coworkers_saving_calls(task: TaskSize, answer_tokens: int) -> tuple[CallSize, ...]:
    """Return the calls with which memory would save a coworker's answer of this size, as it saved the task's."""
    calls = [resized(call, (answer_tokens - task.answer_tokens) * call.answer_copies) for call in saving_calls(task)]
    return tuple(replace(call, by_coworker=True, answer_copies=0) for call in with_facts_of(calls, answer_tokens))


def with_recall(task: TaskSize, earlier: Sequence[TaskSize], earlier_in_the_run: Sequence[TaskSize]) -> TaskSize:
    """Return a rehearsed task with more or fewer records recalled, while the tasks before it have saved only a few."""
    if not any(call.saves_fact and call.usage is None for call in task.calls):
        return task
    growth = _RECORD * (_records_from(earlier) - _records_from(earlier_in_the_run))
    calls = tuple(resized(call, growth * call.carries_context) for call in task.calls)
    return replace(task, calls=calls, prompt_tokens=task.prompt_tokens + growth) if growth else task


def _records_from(tasks: Sequence[TaskSize]) -> int:
    saves = (call for task in tasks for call in task.calls if call.saves_fact)
    return len(list(islice(saves, _MOST_RECALLED)))
