"""Checks on how tasks and agents are tied together. They need only the outline, so they survive a failed run."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from crewviz.analysis import versions
from crewviz.analysis.checks.checked_run import CheckedRun, finding
from crewviz.analysis.checks.needs import Needs
from crewviz.analysis.context_rule import (
    can_isolate,
    condition_source,
    parallel_batches,
    unset_means,
)
from crewviz.analysis.wording import listing, quote
from crewviz.model.finding import Finding


def async_gets_no_context(crew: CheckedRun) -> Iterator[Finding]:
    needs = Needs(crew)
    for batch in parallel_batches(crew.tasks):
        for position in batch:
            if batch.start > 0 and crew.tasks[position].context_mode == "all_prior":
                yield finding(
                    "async-gets-no-context",
                    position,
                    f"{crew.name(position)} is async and sets no `context`, so it is told nothing of "
                    f"{crew.names(range(batch.start))}. Only synchronous tasks get earlier outputs by default.",
                    "List the tasks that it needs in `context=[...]`"
                    + (", or set `context=[]` if it needs none." if can_isolate(crew.tasks[0].context_rule) else "."),
                    range(batch.start),
                    {"context": {position: list(needs.of(position))}},
                )


def async_shares_agent(crew: CheckedRun) -> Iterator[Finding]:
    managed = crew.outline.process == "hierarchical"
    for batch in parallel_batches(crew.tasks) if crew.trace.crewai_version in versions.BUSY_AGENT_RAISES else ():
        first_task: dict[int, int] = {}
        for position in batch:
            agent = crew.tasks[position].agent
            if agent is not None and (first := first_task.setdefault(agent, position)) != position:
                yield finding(
                    "async-shares-agent",
                    position,
                    f"{crew.name(first)} and {crew.name(position)} run at the same time on one agent, "
                    f"{quote(crew.outline.role_of(position))}. An agent does one task at a time, so the kickoff "
                    "can raise whenever they overlap.",
                    "The manager takes every task of a hierarchical crew: drop `async_execution`, or use "
                    "`Process.sequential` with an agent for each task."
                    if managed
                    else "Give each async task its own `Agent` object, or drop `async_execution`.",
                    [first],
                )


def condition_tests_previous_task(crew: CheckedRun) -> Iterator[Finding]:
    for position, task in enumerate(crew.tasks):
        tested = condition_source(task, position)
        if tested is None or not task.context or tested in task.context:
            continue
        # A condition that reads some task's `.output` has already chosen what to test.
        if any(fn.kind == "condition" and re.search(r"\.output\b", fn.source or "") for fn in task.functions):
            continue
        after_skip = ", or an empty string when that task is skipped" if crew.tasks[tested].conditional else ""
        yield finding(
            "condition-tests-previous-task",
            position,
            f"{crew.name(position)} lists {crew.names(task.context)} as context, but its condition is given the "
            f"output of {crew.name(tested)}, the task just before it{after_skip}.",
            "Move it right after the task that it should test, or have the condition ignore its argument and read "
            "that task's `.output.raw`.",
            [tested],
        )


def stale_context(crew: CheckedRun) -> Iterator[Finding]:
    for position, task in enumerate(crew.tasks):
        for source in task.context:
            if source == position:
                yield finding(
                    "stale-context",
                    position,
                    f"{crew.name(position)} lists itself. It gets nothing on the first kickoff, and its own last "
                    "answer on every later one.",
                    "Take it out of its own `context`.",
                    change={"context": {position: [each for each in task.context if each != position]}},
                )
            elif isinstance(source, int) and crew.tasks[source].conditional:
                yield finding(
                    "stale-context",
                    position,
                    f"{crew.name(position)} lists {crew.name(source)}, which can be skipped. A skip does not clear "
                    "the task's old output, so a second kickoff of this crew can pass on the first one's answer.",
                    "Build a fresh crew for each kickoff, or leave `context` unset, which passes nothing for a "
                    "skipped task.",
                    [source],
                )


def context_outside_crew(crew: CheckedRun) -> Iterator[Finding]:
    for outside in crew.outline.outside:
        effect = (
            "It is passed whatever that task last produced, in some other run."
            if outside.has_output
            else "That task never runs here, so CrewAI silently passes nothing."
        )
        for position, task in enumerate(crew.tasks):
            if outside.id in task.context:
                yield finding(
                    "context-outside-crew",
                    position,
                    f"{crew.name(position)} lists {crew.name(outside.id)}, which is not in this crew. {effect}",
                    "Add that very `Task` object to the crew's `tasks`, or pass its text in through a `{placeholder}`.",
                    [outside.id],
                )


def duplicate_context(crew: CheckedRun) -> Iterator[Finding]:
    for position, task in enumerate(crew.tasks):
        for source, times in Counter(task.context).items():
            if times > 1:
                yield finding(
                    "duplicate-context",
                    position,
                    f"{crew.name(position)} lists {crew.name(source)} {'twice' if times == 2 else f'{times} times'}, "
                    "and CrewAI pastes the output in each time.",
                    "List it once in `context`.",
                    [source],
                    {"context": {position: list(dict.fromkeys(task.context))}},
                )


def misspelt_context(crew: CheckedRun) -> Iterator[Finding]:
    for slip in crew.outline.misspelt_context:
        task = crew.tasks[slip.task]
        effect = ""
        if task.context_mode == "all_prior":
            effect = f", so the task gets {'no context' if task.is_async else unset_means(crew.tasks, slip.task)}"
        yield finding(
            "misspelt-context",
            slip.task,
            f"{crew.name(slip.task)} has the key {quote(slip.key)} ({slip.place}). CrewAI ignores it{effect}.",
            "Spell the key `context`.",
        )


def twin_tasks(crew: CheckedRun) -> Iterator[Finding]:
    by_text: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for position, task in enumerate(crew.tasks):
        by_text[task.description, task.expected_output].append(position)
    for *earlier, last in by_text.values():
        listing_one = (
            position for position, task in enumerate(crew.tasks) if not set(earlier).isdisjoint(task.context)
        )
        if earlier and (who := crew.names(listing_one)):
            yield finding(
                "twin-tasks",
                last,
                f"{crew.names([*earlier, last])} have the same description and expected output. `kickoff_for_each` "
                f"and `Crew.copy` tell tasks apart by that text, so there {who} would be wired to {crew.name(last)}.",
                "Make their descriptions differ, if only by a word.",
                earlier,
            )


def unused_output(crew: CheckedRun) -> Iterator[Finding]:
    trace = crew.trace
    recalled = {trace.memory[recall.record].writer for run in trace.tasks for recall in run.recalls}
    tested = {condition_source(task, position) for position, task in enumerate(crew.tasks)}
    taken = crew.received | recalled | tested
    # Any task from the last unconditional one on can turn out to be the result.
    first_result = max((position for position, task in enumerate(crew.tasks) if not task.conditional), default=0)
    for position, task in enumerate(crew.tasks[:first_result]):
        has_callback = any(function.kind in ("callback", "task_callback") for function in task.functions)
        # A task with tools may do its work through them.
        if position not in taken and not task.output_file and not has_callback and not task.tools:
            yield finding(
                "unused-output",
                position,
                f"No task, file or callback takes the output of {crew.name(position)}, and it is not the crew's "
                "result. It is paid for, then kept only in `tasks_output`.",
                "List it in a later task's `context`, give it an `output_file`, or remove the task.",
            )


def usage_overcounted(crew: CheckedRun) -> Iterator[Finding]:
    managers = {task.agent for task in crew.tasks} if crew.outline.process == "hierarchical" else set()
    sharers: defaultdict[int, list[int]] = defaultdict(list)
    for index, agent in enumerate(crew.outline.agents):
        if agent.listed or index in managers:
            sharers[agent.llm_object].append(index)
    for agents in sharers.values():
        if len(agents) > 1:
            yield finding(
                "usage-overcounted",
                None,
                f"{listing(quote(crew.outline.agents[index].role) for index in agents)} share one LLM object. CrewAI "
                f"adds up its tally once for each agent, so `token_usage` shows {len(agents)} times what they used. "
                "The bill itself is not affected.",
                "Give each agent its own `LLM(...)`, or read the totals from `crewviz.record`.",
                (position for position, task in enumerate(crew.tasks) if task.agent in agents),
            )
