"""Forecasts the calls with which memory saves an answer: one to pick out its facts, and one for each fact."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from crewviz.analysis.forecast.resizing import resized
from crewviz.model.limits import MOST_FACTS
from crewviz.model.sizes import CallSize, TaskSize

# In tokens, of filler. The answer that was saved may have been scripted, in longer sentences.
_LONGEST_FACT = 15
FULL_RECALL = 245
"""The tokens of five short records in a prompt, with CrewAI's wording round them."""


def saving_calls(task: TaskSize) -> tuple[CallSize, ...]:
    """Return the calls with which memory saved the task's own answer, or none."""
    first = next((at for at, call in enumerate(task.calls) if call.saves_fact and not call.by_coworker), 0)
    return tuple(call for call in task.calls[first - 1 :] if call.purpose == "memory") if first else ()


def with_facts_of(calls: Sequence[CallSize], answer_tokens: int) -> tuple[CallSize, ...]:
    """Return a task's calls with one for each fact of an answer of this size. What a real model saved stays."""
    places = [at for at, call in enumerate(calls) if call.saves_fact and not call.by_coworker]
    if not places or calls[places[0]].usage:
        return tuple(calls)
    picking, saves = calls[places[0] - 1], [calls[at] for at in places]
    fact = min(max(1, picking.output_tokens / len(saves)), _LONGEST_FACT)
    wanted = max(1, min(MOST_FACTS, round(answer_tokens / fact + 0.6)))
    picking = resized(picking, 0, round(wanted * fact) - picking.output_tokens)
    later = (call for call in calls[places[0] :] if not call.saves_fact)
    return (*calls[: places[0] - 1], picking, *saves[:wanted], *saves[-1:] * (wanted - len(saves)), *later)


def coworkers_saving_calls(task: TaskSize, answer_tokens: int) -> tuple[CallSize, ...]:
    """Return the calls with which memory would save a coworker's answer of this size, as it saved the task's."""
    calls = [resized(call, (answer_tokens - task.answer_tokens) * call.answer_copies) for call in saving_calls(task)]
    return tuple(replace(call, by_coworker=True, answer_copies=0) for call in with_facts_of(calls, answer_tokens))
