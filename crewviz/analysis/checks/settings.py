"""Checks on inputs and settings that CrewAI accepts, and then passes over or acts on in silence."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from crewviz.analysis.checks.checked_run import CheckedCrew, CheckedRun, finding
from crewviz.analysis.versions import OLD_EXECUTOR
from crewviz.analysis.wording import did_you_mean, listing, quote
from crewviz.model.calls import Call, Segment
from crewviz.model.finding import Finding

_READ_BY_CREWAI = ("crewai_trigger_payload", "crew_chat_messages", "id")
_WRITTEN_BY_THE_USER = ("agent", "task", "tools", "schema", "framing")


def _first_task_by_segment(calls: Sequence[Call]) -> dict[Segment, int | None]:
    """Map each distinct segment of these calls to the first task that was sent it."""
    by_id = {id(segment): (segment, call.task) for call in reversed(calls) for segment in call.segments}
    return dict(by_id.values())


def unused_input(crew: CheckedRun) -> Iterator[Finding]:
    """Report each input that reaches no prompt.

    A crew with a `before_kickoff` hook is skipped, since the hook may turn one input into another.
    """
    trace, outline = crew.trace, crew.outline
    if trace.status != "completed" or any(function.kind == "before_kickoff" for function in outline.functions):
        return
    if trace.flows:
        steps = trace.flows[0].steps
        # A field that the state declares may be for an event listener, or for the caller.
        known = [*(field for step in steps for field in step.reads), *trace.state_defaults]
        used = trace.inputs if any(step.reads_any for step in steps) else known
    else:
        may_delegate = any(agent.delegates for agent in outline.agents) or outline.process == "hierarchical"
        working_agents = {task.agent for task in crew.tasks.values()}
        agents = [agent for at, agent in enumerate(outline.agents) if at in working_agents or may_delegate]
        known = list(outline.placeholders)
        used = [name for holders in (outline.tasks, agents) for holder in holders for name in holder.placeholders]
    unused = [name for name in trace.inputs if name not in used and name not in _READ_BY_CREWAI]
    texts = [segment.text for segment in _first_task_by_segment(trace.calls)] if unused else []
    unused = [name for name in unused if not any(f"{{{name}}}" in text for text in texts)]  # `unfilled-placeholder`
    for name in unused:
        value = trace.inputs[name]
        if not (isinstance(value, str) and len(value) > 2 and any(value in text for text in texts)):
            why, cure = (
                ("no step reads that field of the state", "Drop it, unless code outside the steps reads it")
                if trace.flows
                else (f"no task, and no agent that works, has `{{{name}}}`", f"Write `{{{name}}}` where it is needed")
            )
            hint = did_you_mean(name, (each for each in known if each not in trace.inputs))
            if trace.missing_inputs and not hint:
                continue  # `missing-input` says more.
            yield finding("unused-input", None, f"The input {quote(name)} reaches no prompt: {why}.", f"{hint}{cure}.")


def unfilled_placeholder(crew: CheckedCrew) -> Iterator[Finding]:
    """Report each placeholder that reaches the model unfilled, in a text that CrewAI does not fill inputs into."""
    unlisted = [agent for agent in crew.declared.agents if not agent.listed]
    names = dict.fromkeys([*crew.kickoff.inputs, *(name for agent in unlisted for name in agent.placeholders)])
    segments = _first_task_by_segment(crew.kickoff.calls) if names else {}
    for name in (name for name in names if name not in crew.kickoff.missing_inputs):
        braced = f"{{{name}}}"
        sent = [each for each in segments if each.kind in _WRITTEN_BY_THE_USER and braced in each.text]
        if not sent:
            continue
        holder = next((agent for agent in unlisted if name in agent.placeholders), None)
        if not name.isascii():
            yield finding(
                "unfilled-placeholder",
                segments[sent[-1]],
                f"The model is sent `{braced}`, braces and all. CrewAI fills in only names that are plain ASCII.",
                "Rename the input and its placeholders, using English letters, digits and `_`.",
            )
            continue
        is_manager = crew.declared.process == "hierarchical"
        yield finding(
            "unfilled-placeholder",
            segments[sent[-1]],
            f"The model is sent `{braced}`, braces and all, in "
            f"{f'the text of {quote(holder.role)}' if holder else quote(sent[-1].label)}. "
            "CrewAI fills inputs only into the tasks and the agents that the crew lists.",
            "Add that agent to the crew's `agents`."
            if holder and not is_manager
            else "Put the value into that text yourself, with an f-string, when you build the crew.",
        )


def hook_returns_none(crew: CheckedCrew) -> Iterator[Finding]:
    """Report each kickoff hook that returns nothing, and so wipes the inputs or the crew's result."""
    observed = {invocation.function for invocation in crew.kickoff.hook_invocations if invocation.returned_none}
    for hook in (
        each for each in crew.declared.functions if (each.returns_nothing or each in observed) and not each.is_async
    ):
        if hook.kind == "after_kickoff":
            effect, cure = "its result for the crew's, so `kickoff()` returns `None`", "result"
        elif hook.kind == "before_kickoff" and (crew.kickoff.inputs or crew.declared.placeholders):
            effect, cure = "its result for the inputs, so no placeholder is filled", "inputs"
        else:
            continue
        yield finding(
            "hook-returns-none",
            None,
            f"The hook {quote(hook.name)} returns nothing. CrewAI takes {effect}.",
            f"End it with `return {cure}`, giving back its argument.",
        )


def memory_calls_openai(crew: CheckedCrew) -> Iterator[Finding]:
    """Report memory or knowledge that defaults to OpenAI, in a crew whose agents all use other providers."""

    def is_elsewhere(model: str, has_own_server: bool) -> bool:
        facts = next((each for each in crew.trace.models if each.name == model), None)
        return facts is not None and (facts.provider not in ("openai", "") or (has_own_server and facts.price is None))

    agents = [crew.outline.agents[task.agent] for task in crew.tasks.values() if task.agent is not None]
    defaults = crew.declared.left_to_openai
    if defaults and agents and all(is_elsewhere(agent.model, agent.has_own_server) for agent in agents):
        yield finding(
            "memory-calls-openai",
            None,
            f"The agents use {listing(dict.fromkeys(quote(agent.model) for agent in agents))}, but {listing(defaults)} "
            f"{'is' if len(defaults) == 1 else 'are'} left to OpenAI. Your text goes there, or without an OpenAI key "
            "those requests fail.",
            'Give the crew or its `Memory` an `embedder`, such as `{"provider": "ollama"}`, and a `Memory` its `llm`.',
        )


def step_callback_unused(crew: CheckedCrew) -> Iterator[Finding]:
    """Report a `step_callback` that CrewAI never calls: for a manager, or for an agent with no tools."""
    outline = crew.declared
    if not any(function.kind == "step_callback" for function in outline.functions):
        return
    manager = outline.agents[outline.tasks[0].agent or 0] if outline.process == "hierarchical" else None
    if manager and not manager.has_step_callback:
        yield finding(
            "step-callback-unused",
            None,
            "The manager does every task, and is not given the `step_callback`. At most a coworker's steps are seen.",
            "Set `step_callback` on a `manager_agent` of your own, or use `task_callback`.",
        )
    elif crew.trace.crewai_version not in OLD_EXECUTOR:  # That one calls it for a final answer too.
        silent = [
            position
            for position, task, run in zip(crew.positions, outline.tasks, crew.kickoff.tasks, strict=True)
            if task.agent is not None and outline.agents[task.agent].has_step_callback
            if run.first_prompt and not any(segment.kind == "tools" for segment in run.first_prompt.segments)
        ]
        if silent:
            yield finding(
                "step-callback-unused",
                silent[0],
                f"The `step_callback` is never called for {crew.names(silent)}: an agent with no tools takes no steps.",
                "Use `task_callback`, which is called after every task.",
                silent[1:],
            )
