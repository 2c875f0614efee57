"""Checks that answer "I set this, so why does the model never see it?" and its reverse."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from crewviz.analysis import versions
from crewviz.analysis.checks.checked_run import CheckedCrew, CheckedRun, finding
from crewviz.analysis.checks.mentions import gives_work_to
from crewviz.analysis.wording import listing, quote
from crewviz.model.finding import Finding
from crewviz.model.outline import DroppedArgument

_ONLY_FOR_DISPLAY = ("verbose", "name", "full_output")
_TEMPLATE_PAIR = ("system_template", "prompt_template")


def dropped_argument(crew: CheckedCrew) -> Iterator[Finding]:
    """Report each argument of an agent, a task or a crew that CrewAI does not know, and drops without a word."""
    alike: defaultdict[tuple[str, str], list[DroppedArgument]] = defaultdict(list)
    for dropped in crew.declared.dropped_arguments:
        alike[dropped.owner, dropped.name].append(dropped)
    for (owner, name), (first, *others) in alike.items():
        places = listing(dict.fromkeys(f"`{each.place}`" for each in (first, *others)))
        if first.known_to:
            fix = f"Give it to {' or '.join(f'`{each}`' for each in first.known_to)}, or remove it."
        else:
            fix = f"Did you mean `{first.nearest}`? If not, remove it." if first.nearest else "Remove it."
        found = finding(
            "ignored-setting",
            None if first.task is None else crew.positions[first.task],
            f"`{owner}` has no argument {quote(name)} in CrewAI {crew.trace.crewai_version}, and drops it without a "
            f"word. It is set at {places}.",
            fix,
        )
        # The version that the project asks for may well know it.
        yield replace(found, severity="note") if name in _ONLY_FOR_DISPLAY or crew.trace.version_caveat else found


def lone_template(crew: CheckedCrew) -> Iterator[Finding]:
    """Report each agent with a custom template that CrewAI drops, because it uses none without the other."""
    for index, agent in enumerate(crew.declared.agents):
        if agent.templates and (lacking := [f"`{name}`" for name in _TEMPLATE_PAIR if name not in agent.templates]):
            yield finding(
                "ignored-setting",
                next(iter(crew.tasks_of_agent(index)), None),
                f"The agent {quote(agent.role)} has {listing(f'a `{name}`' for name in agent.templates)} and no "
                f"{' or '.join(lacking)}, so none of that text is sent.",
                'Give it both, such as `system_template="{{ .System }}"` and `prompt_template="{{ .Prompt }}"` with '
                "your words added, or move your words into its `backstory`.",
            )


def unawaited_function(crew: CheckedCrew) -> Iterator[Finding]:
    """Report each `async def` hook or callback that CrewAI calls and never awaits."""
    effects = {"before_kickoff": " and the inputs are lost", "after_kickoff": " and `kickoff()` returns a coroutine"}
    if crew.trace.crewai_version in versions.CALLBACKS_ARE_NOT_AWAITED:
        effects |= dict.fromkeys(("callback", "task_callback", "step_callback"), "")
    for function in dict.fromkeys(each for each in crew.functions if each.is_async and each.kind in effects):
        yield finding(
            "ignored-setting",
            None,
            f"{quote(function.name)} is an `async def`. CrewAI never awaits it, so its code does not run"
            f"{effects[function.kind]}.",
            "Make it a plain `def`.",
        )


def unreachable_agent(crew: CheckedCrew) -> Iterator[Finding]:
    """Report each task that hands work to a coworker whom its manager is not offered."""
    if crew.declared.process != "hierarchical":
        return
    for (position, task), own in zip(crew.tasks.items(), crew.declared.tasks, strict=True):
        for index, agent in enumerate(crew.declared.agents):
            is_offered = agent.role == task.assignee if task.assignee else agent.listed
            if index != own.agent and not is_offered and gives_work_to(task.description, agent.role):
                why = (
                    f"the task's `agent=` leaves the manager only {quote(task.assignee)} to delegate to"
                    if task.assignee
                    else "the manager can delegate only to the crew's `agents`"
                )
                yield finding(
                    "unreachable-agent",
                    position,
                    f"{crew.name(position)} asks for {quote(agent.role)}, but {why}.",
                    "Take `agent=` off the task, so that the manager is offered every coworker, or split the task."
                    if task.assignee
                    else f"Add {quote(agent.role)} to `agents`.",
                )


def stored_text(run: CheckedRun) -> Iterator[Finding]:
    """Report text that a store kept from earlier runs: a rehearsal goes without it, and a real run does not."""
    for stored in {(each.store, each.place): each for each in run.trace.stored}.values():
        passages = f"text that no current source has, such as {quote(stored.example)}"
        reset = 'Empty the store with `crew.reset_memories("knowledge")`, and build the crew again.'
        if run.trace.origin == "recording":
            message = (
                f"Knowledge gave this run {passages}. An edited or removed source keeps its old text in the store."
            )
            yield finding("stale-knowledge", None, message, reset)
            continue
        holds, fix = {
            "knowledge": (f"The knowledge store at `{stored.place}` holds {passages}", reset),
            "memory": (
                f"The memory store at `{stored.place}` holds records from earlier runs",
                "Record a run to see what is recalled, or empty the store with `crewai reset-memories --memory`.",
            ),
            "persist": (
                f"The store of `@persist` at `{stored.place}` holds a state for the id {quote(stored.example)}",
                "Record a run to see that state in the prompts, or kick off with a new `id`.",
            ),
        }[stored.store]
        yield finding("stored-text", None, f"{holds}. A real run can be told more than this rehearsal was.", fix)
