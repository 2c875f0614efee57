"""CrewAI's context rule, stated once. The graph, what-if and the checks all ask here."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from crewviz.model.outline import CrewOutline, NodeId, TaskOutline


def context_sources(task: TaskOutline, position: int) -> Sequence[NodeId]:
    """The tasks whose outputs are pasted into this task's prompt, in prompt order and with duplicates."""
    if task.context_mode == "explicit":
        return task.context
    if task.context_mode == "none" or task.is_async:
        return ()
    return range(position)


def condition_source(task: TaskOutline, position: int) -> int | None:
    """The task whose output a conditional task tests: always the one before it, whatever `context` says."""
    return position - 1 if task.conditional and position > 0 else None


def agent_plans(outline: CrewOutline, position: int) -> bool:
    """An agent that plans is never told the context."""
    agent = outline.tasks[position].agent
    return agent is not None and outline.agents[agent].planning


def parallel_batches(tasks: Sequence[TaskOutline]) -> Iterator[range]:
    """The stretches of adjacent async tasks. The tasks of one stretch run at the same time."""
    start = 0
    for position, is_async in enumerate([*(task.is_async for task in tasks), False]):
        if not is_async:
            if position > start:
                yield range(start, position)
            start = position + 1
