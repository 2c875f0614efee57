"""The sentence for the whole run, under each lens."""

from __future__ import annotations

from collections.abc import Sequence

from crewviz.analysis.import_notes import hides_memory
from crewviz.analysis.wording import counted, listing
from crewviz.model.calls import Segment
from crewviz.model.trace import Invocation, Trace
from crewviz.render.flow_narration import summarise_flow
from crewviz.render.lenses import Lens, edited_output, hint_for, invocations_of, is_used, outcome
from crewviz.render.prompt_parts import (
    chained_history,
    context_outputs,
    describe_heavy_result,
    describe_rounds,
    rounds_of,
    segments_of_kind,
    tokens_of,
)
from crewviz.render.sentence import Sentence, say
from crewviz.render.state import StateTransfers
from crewviz.render.task_labels import TaskLabels


def summarise_run(trace: Trace, labels: TaskLabels, lens: Lens) -> Sentence:
    """Return the sentence that sums up a whole run under one lens."""
    if not is_used(trace, lens):
        unused = hint_for(trace, lens)
        return say(f"{unused.absent} {unused.hint}")
    if lens == "state":
        return StateTransfers(trace).summary(labels.names)
    if lens in ("memory", "callbacks"):
        return _summarise_memory(trace) if lens == "memory" else _summarise_callbacks(trace)
    return {"all": _summarise_all, "context": _summarise_context, "pydantic": _summarise_pydantic}[lens](trace, labels)


def _summarise_all(trace: Trace, labels: TaskLabels) -> Sentence:
    """Sum up a run's input tokens and how its prompts grew, or say where it stopped."""
    if trace.status != "completed":
        active = [index for index, run in enumerate(trace.tasks) if run.status in ("failed", "running")]
        verb = {"running": "is", "failed": "stopped", "interrupted": "was interrupted"}[trace.status]
        if active:
            return say(
                "The run {} at **{}**, after **{}** input tokens.",
                verb,
                labels.names(active),
                trace.billed_input_tokens,
            )
        if steps := [step.name for step in trace.steps if step.status in ("failed", "running")]:
            return say(
                "The run {} in step **{}**, after **{}** input tokens.", verb, steps[-1], trace.billed_input_tokens
            )
        place = "between tasks" if trace.calls else "at its start"
        return say("The run {} {}, after **{}** input tokens.", verb, place, trace.billed_input_tokens)
    prompts = [(index, run.first_prompt.input_tokens) for index, run in enumerate(trace.tasks) if run.first_prompt]
    calls, billed = counted(len(trace.calls), "call"), trace.billed_input_tokens
    is_counted = billed == trace.input_tokens
    total = say(
        "In all, {} " + ("sent" if is_counted else "came to a bill of") + " **{}** input tokens.", calls, billed
    )
    total = summarise_flow(trace) if trace.flows else total
    rounds = [rounds_of(run) for run in trace.tasks]
    if any(rounds):
        for position, run in enumerate(trace.tasks):
            if heavy := describe_heavy_result(run, trace.input_tokens, labels.name(position)):
                return total + heavy
        every = [each for task in rounds for each in task]
        return total + describe_rounds(every, max(map(len, rounds)) > 1)
    if trace.flows:
        return total
    if is_counted and (others := len(trace.calls) - len(prompts)):
        tokens = trace.input_tokens - sum(size for _, size in prompts)
        total = say("Another **{}** tokens go out in {}.", tokens, counted(others, "more call"))
    if len(prompts) < 2:
        return say("The run sent **{}** input tokens in {}.", billed, calls) if is_counted else total
    (first, start), (largest, peak) = prompts[0], max(prompts, key=lambda prompt: prompt[1])
    if largest == first:
        return say("No prompt is larger than the first: **{}** tokens, at **{}**.", peak, labels.name(first)) + total
    template = "Prompts grow from **{}** tokens at **{}** to **{}** at **{}**."
    return say(template, start, labels.name(first), peak, labels.name(largest)) + total


def _summarise_context(trace: Trace, labels: TaskLabels) -> Sentence:
    """Sum up the tokens on explicit and implicit edges, and name the tasks that get no context."""
    sentence, unfed = Sentence(), []
    edges: dict[str, list[Segment]] = {"explicit": [], "implicit": [], "inferred": []}
    for position, (task, run) in enumerate(zip(trace.outline.tasks, trace.tasks, strict=True)):
        context = context_outputs(trace, run.first_prompt)
        edges[task.wiring] += context
        if run.first_prompt and not context and not chained_history(run.first_prompt):
            unfed.append(position)
    for kind, segments in edges.items():
        if segments:
            sentence += say("**{}** tokens travel on {}.", tokens_of(segments), counted(len(segments), f"{kind} edge"))
    if chained := tokens_of(each for run in trace.tasks for each in chained_history(run.first_prompt)):
        sentence += say("`auto_chain` carries **{}** tokens from task to task.", chained)
    nothing = "No context reaches **{}**." if trace.flows else "Nothing reaches **{}**."
    return sentence + say(nothing, labels.names(unfed)) if unfed else sentence


def _summarise_pydantic(trace: Trace, labels: TaskLabels) -> Sentence:
    """Sum up the tokens that the schemas of output models cost."""
    typed = [position for position, task in enumerate(trace.outline.tasks) if task.output_model]
    # Memory's and a guardrail's calls send schemas too, but their own.
    calls = (call for position in typed for call in trace.tasks[position].calls if call.may_answer)
    schema = sum(tokens_of(segments_of_kind(call, "schema")) for call in calls)
    template = (
        "Typing the output of **{}** costs **{}** tokens of schema. Only text travels; the object stays in Python."
    )
    return say(template, labels.names(typed), schema)


def _summarise_memory(trace: Trace) -> Sentence:
    """Sum up memory's records, recalls and hidden calls."""
    if hides_memory(trace):
        return say("The crew has memory. The trace does not say what it saved, or what its hidden calls cost.")
    hidden = [call for call in trace.calls if call.purpose == "memory"]
    return say(
        "Memory holds {} and makes {}, with no edge in your code. Its {} cost **{}** tokens.",
        counted(len(trace.memory), "record"),
        counted(sum(len(run.recalls) for run in trace.tasks), "recall"),
        counted(len(hidden), "hidden call"),
        sum(call.input_tokens for call in hidden),
    )


def _summarise_callbacks(trace: Trace) -> Sentence:
    """Sum up how often the user's functions ran, and what they changed."""
    invocations: Sequence[Invocation] = [
        *trace.hook_invocations,
        *(invocation for position in range(len(trace.tasks)) for invocation in invocations_of(trace, position)),
    ]
    if not any(invocation.ran for invocation in invocations) and not trace.edits:
        advice = " Pass `run_callbacks=True` to see what they do." if trace.origin == "rehearsal" else ""
        return say("None of your functions ran." + advice)
    counts = {
        "skipped task": sum(run.status == "skipped" for run in trace.tasks),
        "output edit": sum(map(edited_output, invocations)),
        "task edit": len(trace.edits),
        "rejected answer": sum(outcome(invocation) == "rejected" for invocation in invocations),
        "ignored return value": sum(invocation.ignored_return is not None for invocation in invocations),
    }
    effects = listing(counted(count, noun) for noun, count in counts.items() if count) or "no change to any prompt"
    return say(
        "Your functions fired {}: **{}**.", counted(sum(invocation.ran for invocation in invocations), "time"), effects
    )
