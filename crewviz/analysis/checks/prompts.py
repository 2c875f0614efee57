"""Checks on what reaches a prompt: too much, too little, or something unexpected."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from crewviz.analysis.checks.checked_run import CheckedCrew, CheckedRun, finding
from crewviz.analysis.context_rule import agent_plans
from crewviz.analysis.cost import window_use
from crewviz.analysis.wording import listing, quote
from crewviz.model.finding import Finding, NotChecked

NO_FINAL_OUTPUT = "Agent completed execution but produced no final output."
_UNNAMED_SCOPE = "/crew/crew"


def missing_input(crew: CheckedCrew) -> Iterator[Finding | NotChecked]:
    """Report each placeholder that no input fills."""
    if unseen := [f"`{{{name}}}`" for name in crew.kickoff.unseen_inputs]:
        yield NotChecked(
            "missing-input",
            f"Loading did not show whether the project's kickoff fills {listing(unseen)}. Make sure that it does.",
        )
    hooks = [function for function in crew.declared.functions if function.kind == "before_kickoff"]
    ran = [invocation.function for invocation in crew.kickoff.hook_invocations if invocation.ran]
    unrun = [quote(hook.name) for hook in hooks if hook not in ran and crew.trace.origin == "rehearsal"]
    for name in crew.kickoff.missing_inputs:
        position, holder = _first_user_of(crew, name)
        effect = (
            "no input has that name, so the kickoff raises"
            if crew.kickoff.inputs
            else "no inputs were given, so the braces go to the model"
        )
        message = f"{holder} uses `{{{name}}}`, but {effect}."
        fix = f'Pass it to the kickoff: `inputs={{"{name}": ...}}`.'
        owners = [
            (upstream, task.output_model.name)
            for upstream, task in crew.tasks.items()
            if upstream < (position or 0)
            and task.output_model
            and any(field.name == name for field in task.output_model.fields)
        ]
        if owners:
            upstream, model = owners[-1]
            message += (
                f" It is a field of {quote(model)}, the output model of {crew.name(upstream)}, but placeholders are "
                "filled once, before any task runs."
            )
            fix = f"Drop the braces and list {crew.name(upstream)} in `context`: the field arrives there, as JSON."
        found = finding("missing-input", position, message, fix, (upstream for upstream, _ in owners[-1:]))
        if unrun:
            found = replace(
                found,
                severity="note",
                message=f"{message} The kickoff hook {listing(unrun)} did not run, and may supply it.",
                fix=f"Check again with `run_callbacks=True`. If it is still missing: {fix[0].lower()}{fix[1:]}",
            )
        yield found


def _first_user_of(crew: CheckedCrew, placeholder: str) -> tuple[int | None, str]:
    """Return the position and the name, for a message, of the first task or agent that uses a placeholder."""
    for position, task in crew.tasks.items():
        if placeholder in task.placeholders:
            return position, crew.name(position)
    for index, agent in enumerate(crew.declared.agents):
        if placeholder in agent.placeholders:
            return next(iter(crew.tasks_of_agent(index)), None), f"The agent {quote(agent.role)}"
    return None, "The crew"


def planning_drops_context(crew: CheckedCrew) -> Iterator[Finding]:
    """Report each task whose agent plans, and so never sees the task's context."""
    for position, sources in crew.sources.items():
        if sources and agent_plans(crew.outline, position):
            yield finding(
                "planning-drops-context",
                position,
                f"The agent of {crew.name(position)} plans its work. Once a plan has steps, none of its calls holds "
                f"the context, so it never sees {crew.names(crew.sources[position])}.",
                "Turn off `planning` and `reasoning` on this agent, or give the task to one that does not plan.",
                crew.sources[position],
            )


def memory_crosses_isolation(crew: CheckedCrew) -> Iterator[Finding]:
    """Report memory that can bring text into a task with an empty `context`, or from other unnamed crews."""
    for position, task in crew.tasks.items():
        writers = [earlier for earlier in range(crew.positions.start, position) if crew.tasks[earlier].memory]
        if task.memory and task.context_mode == "none" and writers:
            recalled = (crew.trace.memory[recall.record].writer for recall in crew.trace.tasks[position].recalls)
            seen = [
                writer for writer in recalled if writer is not None and writer in crew.positions and writer != position
            ]
            if not seen and _has_a_store_to_itself(crew, position, writers):
                continue
            evidence = f" In this run it recalled text from {crew.names(seen)}." if seen else ""
            yield finding(
                "memory-crosses-isolation",
                position,
                f"{crew.name(position)} has an empty `context`, but memory ignores that and can bring in what "
                f"earlier tasks said.{evidence}",
                "Turn off the crew's `memory`, and give a `Memory` only to the agents that should share one.",
                seen or writers,
            )
    if crew.declared.memory and crew.declared.memory_scope == _UNNAMED_SCOPE:
        yield finding(
            "memory-crosses-isolation",
            None,
            f"This crew has memory but no name, so it saves under `{_UNNAMED_SCOPE}` and recalls what every other "
            "unnamed crew with the same storage saved there.",
            'Name the crew: `Crew(name="...")`.',
        )


def _has_a_store_to_itself(crew: CheckedCrew, position: int, writers: list[int]) -> bool:
    """Return whether the task's memory store appears to be separate from the stores of these earlier tasks.

    The outline does not say which agents share a store. A task that ran and recalled nothing of theirs shows it.
    """
    same_agent = any(crew.tasks[writer].agent == crew.tasks[position].agent for writer in writers)
    return not (crew.declared.memory or same_agent) and crew.trace.tasks[position].status == "completed"


def context_window(crew: CheckedRun) -> Iterator[Finding | NotChecked]:
    """Report each task whose prompt is over its model's context window, or that gave no answer as if it were."""
    over = {use.task: use for use in window_use(crew.sizes) if use.tokens > use.window}
    for position, run in crew.runs.items():
        gave_up = (run.output or "").strip() == NO_FINAL_OUTPUT
        sentences = []
        if use := over.get(position):
            sentences.append(
                f"A prompt of {crew.name(position)} has {use.tokens:,} tokens, over the {use.window:,} that CrewAI "
                f"allows for {quote(use.model)}."
            )
        if gave_up:
            sentences.append(
                f"{crew.name(position)} gave no answer, as happens when a first prompt overflows. CrewAI counted it a "
                f"success and passed on {quote(NO_FINAL_OUTPUT)}"
            )
        elif use:
            sentences.append(
                "If the provider refuses a first prompt, CrewAI passes on a “no final output” sentence as the answer."
            )
        if sentences:
            yield finding(
                "context-window",
                position,
                " ".join(sentences),
                "List fewer tasks in `context`, summarise their outputs, or use a model with a larger window.",
                crew.sources[position],
            )
    called = dict.fromkeys(call.model for call in crew.sizes.calls)
    if unknown := [quote(model) for model in called if not crew.trace.model_facts(model).context_window]:
        why = (
            "A trace does not say how large a model's window is."
            if crew.trace.imported
            else f"The window of {listing(unknown)} is not known. "
            "CrewAI then assumes a small one, and may summarise a longer conversation."
        )
        yield NotChecked("context-window", why)
    if unreached := [position for position, run in crew.runs.items() if not run.calls]:
        yield NotChecked("context-window", f"This run made no prompt for {crew.names(unreached)}.")
