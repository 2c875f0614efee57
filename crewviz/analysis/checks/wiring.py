"""Checks on how tasks and agents are tied together. They need only the outline, so they survive a failed run."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from crewviz.analysis import versions
from crewviz.analysis.checks.checked_run import CheckedCrew, finding
from crewviz.analysis.checks.context import unmet_mentions
from crewviz.analysis.checks.flows import tasks_reaching_prompts
from crewviz.analysis.checks.mentions import Mentions
from crewviz.analysis.context_rule import (
    can_isolate,
    condition_source,
    unset_means,
)
from crewviz.analysis.forecast.rewiring import step_before
from crewviz.analysis.wording import listing, quote
from crewviz.model.finding import Finding
from crewviz.model.outline import READS_TASK_OUTPUTS


def async_gets_no_context(crew: CheckedCrew) -> Iterator[Finding]:
    """Report each async task that sets no `context`, and so gets none of the earlier outputs."""
    mentions = Mentions(crew)
    for batch in crew.parallel_batches():
        earlier = range(crew.positions.start, batch.start)
        for position in batch:
            if earlier and crew.tasks[position].context_mode == "all_prior":
                wanted = {*step_before(crew.outline.tasks, position), *mentions.may_ask_for(position)}
                yield finding(
                    "async-gets-no-context",
                    position,
                    f"{crew.name(position)} is async and sets no `context`, so it is told nothing of "
                    f"{crew.names(earlier)}. Only synchronous tasks get earlier outputs by default.",
                    "List the tasks that it needs in `context=[...]`"
                    + (
                        ", or set `context=[]` if it needs none."
                        if can_isolate(crew.tasks[position].context_rule)
                        else "."
                    ),
                    earlier,
                    {"context": crew.in_every_repeat({position: sorted(wanted.intersection(earlier))})},
                )


def async_shares_agent(crew: CheckedCrew) -> Iterator[Finding]:
    """Report async tasks that run at the same time on one agent, on versions of CrewAI where that raises."""
    managed = crew.declared.process == "hierarchical"
    for batch in crew.parallel_batches() if crew.trace.crewai_version in versions.BUSY_AGENT_RAISES else ():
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


def condition_tests_previous_task(crew: CheckedCrew) -> Iterator[Finding]:
    """Report each conditional task whose condition tests the previous task, which its `context` does not list."""
    for position, task in crew.tasks.items():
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


def stale_context(crew: CheckedCrew) -> Iterator[Finding]:
    """Report each task that lists itself or a skippable task, and so can get an earlier kickoff's output."""
    for position, task in crew.tasks.items():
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


def context_outside_crew(crew: CheckedCrew) -> Iterator[Finding]:
    """Report each task whose `context` lists a task that is not in the crew."""
    for outside in (each for each in crew.outline.outside if each.id in crew.received):
        effect = (
            "It is passed whatever that task last produced, in some other run."
            if outside.has_output
            else "That task never runs here, so CrewAI silently passes nothing."
        )
        for position, task in crew.tasks.items():
            if outside.id in task.context:
                yield finding(
                    "context-outside-crew",
                    position,
                    f"{crew.name(position)} lists {crew.name(outside.id)}, which is not in this crew. {effect}",
                    "Add that very `Task` object to the crew's `tasks`, or pass its text in through a `{placeholder}`.",
                    [outside.id],
                )


def duplicate_context(crew: CheckedCrew) -> Iterator[Finding]:
    """Report each task whose `context` lists the same task more than once."""
    for position, task in crew.tasks.items():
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


def misspelt_context(crew: CheckedCrew) -> Iterator[Finding]:
    """Report each misspelling of the `context` key in a configuration file, which CrewAI ignores."""
    for slip in crew.declared.misspelt_context:
        position = crew.positions[slip.task]
        task = crew.tasks[position]
        effect = ""
        if task.context_mode == "all_prior":
            effect = (
                f", so the task gets {'no context' if task.is_async else unset_means(crew.outline.tasks, position)}"
            )
        yield finding(
            "misspelt-context",
            position,
            f"{crew.name(position)} has the key {quote(slip.key)} ({slip.place}). CrewAI ignores it{effect}.",
            "Spell the key `context`.",
        )


def twin_tasks(crew: CheckedCrew) -> Iterator[Finding]:
    """Report tasks with identical text, which copying the crew would confuse when it rewires `context`."""
    by_text: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for position, task in crew.tasks.items():
        by_text[task.description, task.expected_output].append(position)
    for *earlier, last in by_text.values():
        listing_one = (position for position, task in crew.tasks.items() if not set(earlier).isdisjoint(task.context))
        if earlier and (who := crew.names(listing_one)):
            yield finding(
                "twin-tasks",
                last,
                f"{crew.names([*earlier, last])} have the same description and expected output. `kickoff_for_each` "
                f"and `Crew.copy` tell tasks apart by that text, so there {who} would be wired to {crew.name(last)}.",
                "Make their descriptions differ, if only by a word.",
                earlier,
            )


def unused_output(crew: CheckedCrew) -> Iterator[Finding]:
    """Report each task whose output no task, file or callback takes. It is a warning if that task is costly."""
    trace = crew.trace
    recalled = {trace.memory[recall.record].writer for run in crew.runs.values() for recall in run.recalls}
    tested = {condition_source(task, position) for position, task in crew.tasks.items()}
    in_state = {write.task for write in trace.state_writes}
    taken = crew.received | recalled | tested | in_state
    # Any task from the last unconditional one on can turn out to be the result.
    first_result = max((position for position, task in crew.tasks.items() if not task.conditional), default=0)
    unread = [
        position
        for position, task in crew.tasks.items()
        if not (position in taken or position >= first_result or task.output_file)
        if not any(function.kind in ("callback", "task_callback") for function in task.functions)
    ]
    if not unread or crew.kickoff is not crew.repeats[0]:
        return
    # `missing-context` says which task should read these.
    spoken_for = tasks_reaching_prompts(trace).union(*(unmet for _, unmet in unmet_mentions(crew)))
    may_be_read = crew.declared.reads_task_outputs or any(
        READS_TASK_OUTPUTS.search(f.source or "") for f in crew.functions
    )
    for position in (each for each in unread if each not in spoken_for):
        copies = crew.in_every_repeat({position: []})
        rest = (replace(task, calls=()) if at in copies else task for at, task in enumerate(crew.sizes.tasks))
        paid = crew.bill - crew.bill_of(replace(crew.sizes, tasks=tuple(rest)))
        is_costly, has_tools = crew.is_costly(paid) and not may_be_read, bool(crew.tasks[position].tools)
        if has_tools and not is_costly:
            continue  # It may do its work through them.
        share = f" The task costs {paid / crew.bill:.0%} of the run, and its answer" if paid > 0 else " Its answer"
        found = finding(
            "unused-output",
            position,
            f"No task, file or callback takes the output of {crew.name(position)}, and it is not the crew's result."
            f"{share} is kept only in `tasks_output`{', which the project may read' if may_be_read else ''}.",
            "List it in a later task's `context`, or give it an `output_file`. "
            + ("If its tools do all its work, ask for a one-line answer." if has_tools else "Or remove the task."),
        )
        yield replace(found, severity="warning") if is_costly else found


def usage_overcounted(crew: CheckedCrew) -> Iterator[Finding]:
    """Report agents that share one LLM object, whose usage CrewAI then counts once for each agent."""
    managers = {task.agent for task in crew.declared.tasks} if crew.declared.process == "hierarchical" else set()
    sharers: defaultdict[int, list[int]] = defaultdict(list)
    for index, agent in enumerate(crew.declared.agents):
        if agent.listed or index in managers:
            sharers[agent.llm_object].append(index)
    for agents in sharers.values():
        # A model class of the user's own adds nothing to the tally, unless a recording shows that it does.
        model = crew.declared.agents[agents[0]]
        is_tallied = not model.has_custom_model or any(
            call.usage for call in crew.kickoff.calls if call.model == model.model
        )
        if len(agents) > 1 and is_tallied:
            yield finding(
                "usage-overcounted",
                None,
                f"{listing(quote(crew.declared.agents[index].role) for index in agents)} share one LLM object. CrewAI "
                f"adds up its tally once for each agent, so `token_usage` shows {len(agents)} times what they used. "
                "The bill itself is not affected.",
                "Give each agent its own `LLM(...)`, or read the totals from `crewviz.record`.",
                sorted(position for agent in agents for position in crew.tasks_of_agent(agent)),
            )
