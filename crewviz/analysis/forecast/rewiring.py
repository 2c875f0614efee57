"""Works out the crew that a change leads to, and refuses wiring that CrewAI would."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from crewviz.analysis.context_rule import can_isolate, context_sources, parallel_batches
from crewviz.analysis.forecast.marks import size_mark
from crewviz.analysis.wording import quote
from crewviz.model.change import Change, PlannedTask
from crewviz.model.errors import InputError
from crewviz.model.outline import CrewOutline, NodeId, TaskOutline

SUMMARY_DESCRIPTION = "Summarise the work so far. Keep every fact, figure and decision that later tasks need."
SUMMARY_PREFIX = "summary_after_"
SUMMARISER_GOAL, SUMMARISER_BACKSTORY = "Keep what matters", "You write exact summaries."


def plan_change(outline: CrewOutline, change: Change) -> tuple[PlannedTask, ...]:
    """Return the tasks of the crew after a change. Raises `InputError` for wiring that CrewAI would refuse."""
    plan = [
        PlannedTask(
            task,
            position,
            answer_tokens=change.output_tokens.get(position),
            tool_calls=change.tool_calls.get(position),
            tool_result_tokens=change.tool_result_tokens.get(position),
            model=change.model.get(position),
            max_tool_result=change.max_tool_result.get(position),
        )
        for position, task in enumerate(outline.tasks)
    ]
    for position, sources in change.context.items():
        _refuse_later_sources(outline, position, sources or ())
        if (
            sources == ()
            and position > outline.tasks[position].crew_start
            and not can_isolate(outline.tasks[position].context_rule)
        ):
            raise InputError(
                f"{quote(outline.tasks[position].name)} cannot be given no context: before CrewAI 0.120, `context=[]` "
                "means the same as leaving it unset. List a task with a short output, or upgrade CrewAI."
            )
        plan[position] = _with_sources(plan[position], sources)
    for inserted, (position, tokens) in enumerate(sorted(change.summary_after.items())):
        plan = _with_summary(plan, position + inserted, tokens)
    _refuse_parallel_sources(plan)
    return tuple(plan)


def previous_step(tasks: Sequence[TaskOutline], position: int) -> range:
    """Return the position of the task before this one, or those of the whole parallel batch that ends there."""
    first = tasks[position].crew_start if position < len(tasks) else 0
    start = max(position - 1, first)
    while start > first and tasks[start].is_async and tasks[start - 1].is_async:
        start -= 1
    return range(start, position)


def step_before(tasks: Sequence[TaskOutline], position: int) -> range:
    """Return the positions of the last task or batch that has ended when this task starts.

    An async task does not wait for its own batch.
    """
    while position > tasks[position].crew_start and tasks[position].is_async and tasks[position - 1].is_async:
        position -= 1
    return previous_step(tasks, position)


def is_summary(task: TaskOutline) -> bool:
    """Return whether the task is a summary, planned or pasted earlier."""
    return task.named and task.name.startswith(SUMMARY_PREFIX)


def covered_by(tasks: Sequence[TaskOutline], source: NodeId) -> list[NodeId]:
    """Return the tasks whose work a source hands on: itself, and for a summary all that it covers too."""
    found = [source]
    for node in found:
        if isinstance(node, int) and is_summary(tasks[node]):
            found += [each for each in context_sources(tasks, node) if each not in found]
    return found


def summariser_role(summary: TaskOutline) -> str:
    """Return the role of the agent that a summary gets. CrewAI tells agents apart by their roles."""
    return f"Summariser of {summary.name.removeprefix(SUMMARY_PREFIX)}"


def _with_sources(task: PlannedTask, sources: Sequence[NodeId] | None) -> PlannedTask:
    """Return the planned task with these sources as its context. None leaves `context` unset."""
    if not sources and not can_isolate(task.outline.context_rule):
        sources = None
    outline = replace(
        task.outline,
        context_mode="all_prior" if sources is None else "explicit" if sources else "none",
        context=tuple(sources or ()),
    )
    return task if outline == task.outline else replace(task, outline=outline, rewired=True)


def _with_summary(plan: list[PlannedTask], anchor: int, tokens: int) -> list[PlannedTask]:
    """Return the plan with a summary task inserted after `anchor`.

    The summary reads what would have crossed its place in the crew, and later tasks read it instead.
    """
    place = anchor + 1
    covered = {anchor}
    later = []
    tasks = [task.outline for task in plan]
    for position in range(place, len(plan)):
        task = plan[position]
        sources = context_sources(tasks, position)
        crossing = {source for source in sources if isinstance(source, int) and source < place}
        covered |= crossing
        moved: list[NodeId] = []
        for source in sources:
            if source not in crossing:
                moved.append(source + 1 if isinstance(source, int) else source)
            elif place not in moved:
                moved.append(place)
        if crossing:
            task = _with_sources(task, moved)
        elif moved:
            task = replace(task, outline=replace(task.outline, context=tuple(moved)))
        if task.outline.crew_start >= place:
            task = replace(task, outline=replace(task.outline, crew_start=task.outline.crew_start + 1))
        later.append(task)
    summary = TaskOutline(
        name=_unused_summary_name(tasks, anchor),
        description=SUMMARY_DESCRIPTION,
        expected_output=f"A summary of at most {max(1, round(tokens * 0.75))} words {size_mark(tokens)}.",
        context_mode="explicit",
        context=tuple(sorted(covered)),
        context_rule=tasks[anchor].context_rule,
        crew_start=tasks[anchor].crew_start,
    )
    return [*plan[:place], PlannedTask(summary, None, plan[anchor].original, True, tokens), *later]


def _unused_summary_name(tasks: Sequence[TaskOutline], anchor: int) -> str:
    """Return a name for the summary after `anchor` that is new in its crew, and the same in every forecast."""
    task = tasks[anchor]
    taken = [each.name for each in tasks if each.crew_start == task.crew_start]
    number = sum(not is_summary(each) for each in tasks[task.crew_start : anchor + 1])
    has_own_name = task.named and task.name.isidentifier() and taken.count(task.name) == 1
    stem = SUMMARY_PREFIX + (task.name if has_own_name else f"task_{number}")
    names = (stem if count == 1 else f"{stem}_{count}" for count in range(1, len(tasks) + 2))
    return next(name for name in names if name not in taken)


def _refuse_later_sources(outline: CrewOutline, position: int, sources: Sequence[NodeId]) -> None:
    """Raise `InputError` if a task would take context from itself, a later task or another kickoff."""
    name = quote(outline.tasks[position].name)
    for source in sources:
        if source == position:
            raise InputError(
                f"{name} cannot be its own context: it has no output until it has run. List earlier tasks."
            )
        if isinstance(source, int) and outline.tasks[source].crew_start != outline.tasks[position].crew_start:
            raise InputError(
                f"{name} cannot take {quote(outline.tasks[source].name)} as context: they are in different kickoffs of "
                "the Flow, where text travels through the state. List tasks of its own crew."
            )
        if isinstance(source, int) and source > position:
            raise InputError(
                f"{name} cannot take {quote(outline.tasks[source].name)} as context: CrewAI rejects a dependency on "
                "a future task. List earlier tasks only, or reorder the crew."
            )


def _refuse_parallel_sources(plan: list[PlannedTask]) -> None:
    """Raise `InputError` if a rewired async task would take context from its own parallel batch."""
    tasks = [task.outline for task in plan]
    for batch in parallel_batches(tasks):
        for position in batch:
            for source in tasks[position].context if plan[position].rewired else ():
                if isinstance(source, int) and source in batch:
                    raise InputError(
                        f"{quote(tasks[position].name)} cannot take {quote(tasks[source].name)} as context: both are "
                        "async and run at the same time, which CrewAI rejects. Make one of them synchronous, or put "
                        "a synchronous task between them."
                    )
