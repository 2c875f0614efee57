"""CrewAI's context rule, stated once. The graph, what-if and the checks all ask here."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from functools import cache
from itertools import groupby

from crewviz.analysis import versions
from crewviz.model.outline import ContextRule, CrewOutline, NodeId, TaskOutline

UNSET_MEANS: dict[ContextRule, str] = {
    "0.80": "only the output of the step before",
    "0.102": "every output since the last async tasks began",
    "0.120": "every output since the last async tasks began",
    "1.14.5": "every earlier output",
}


@cache
def rule_of(version: str) -> ContextRule:
    """Return the context rule that this version of CrewAI follows."""
    return next(rule for rule, held_in in versions.CONTEXT_RULES.items() if version in held_in)


def can_isolate(rule: ContextRule) -> bool:
    """Return whether `None` and `[]` mean no context under this rule. Under older rules they mean unset."""
    return rule in versions.EMPTY_CONTEXT_ISOLATES


def unset_means(tasks: Sequence[TaskOutline], position: int) -> str:
    """Describe, in words, what this synchronous task gets when it sets no `context`."""
    rule = tasks[position].context_rule
    follows_async = any(task.is_async for task in tasks[tasks[position].crew_start : position])
    return UNSET_MEANS[rule if follows_async or rule == "0.80" else "1.14.5"]


def context_sources(tasks: Sequence[TaskOutline], position: int, skipped: Container[int] = ()) -> Sequence[NodeId]:
    """Return the tasks whose outputs are pasted into this task's prompt, in prompt order and with duplicates."""
    task = tasks[position]
    if task.context_mode == "explicit":
        return task.context
    if task.context_mode == "none" or task.is_async:
        return ()
    if task.context_rule == "1.14.5":
        return range(task.crew_start, position)
    return _kept_by_older_crewai(tasks, position, skipped)


def _kept_by_older_crewai(tasks: Sequence[TaskOutline], position: int, skipped: Container[int]) -> list[int]:
    """Return the tasks whose outputs a task with no `context` gets under the rules before CrewAI 1.14.5."""
    kept: list[int] = []
    batch: list[int] = []
    start = tasks[position].crew_start
    for at, task in enumerate(tasks[start : position + 1], start):
        if task.is_async:
            batch.append(at)
            continue
        # Waiting for a batch replaces what was kept. When a conditional task does the waiting, the batch is lost.
        kept, batch = batch if batch and not task.conditional else kept, []
        if at < position and task.context_rule != "0.80":
            kept.append(at)
        elif at < position and at not in skipped:
            kept = [at]
    return kept


def condition_source(task: TaskOutline, position: int) -> int | None:
    """Return the task whose output a conditional task tests: always the previous one, whatever `context` says."""
    return position - 1 if task.conditional and position > task.crew_start else None


def agent_plans(outline: CrewOutline, position: int) -> bool:
    """Return whether the task's agent plans its work, in which case the agent never sees the context."""
    agent = outline.tasks[position].agent
    return agent is not None and outline.agents[agent].planning


def parallel_batches(tasks: Sequence[TaskOutline]) -> Iterator[range]:
    """Yield the positions of each stretch of adjacent async tasks, which run at the same time."""
    for (is_async, _), group in groupby(range(len(tasks)), lambda at: (tasks[at].is_async, tasks[at].crew_start)):
        if is_async:
            positions = list(group)
            yield range(positions[0], positions[-1] + 1)
