"""The five ways in which one task's data reaches another, and whether a run used them."""

from __future__ import annotations

from typing import Literal, NamedTuple, get_args

from crewviz.analysis.context_rule import context_sources
from crewviz.model.calls import Purpose, Segment
from crewviz.model.errors import InputError
from crewviz.model.trace import Invocation, Trace

Lens = Literal["all", "context", "pydantic", "memory", "callbacks", "state", "used"]
LENSES: tuple[Lens, ...] = get_args(Lens)
PATTERNS = LENSES[1:-1]


class LensHint(NamedTuple):
    """The text for a lens whose pattern a crew does not use: that fact, how to turn it on, and sample code."""

    absent: str
    hint: str
    code: str


_HINTS: dict[Lens, LensHint] = {
    "context": LensHint(
        "No task here receives another's output.",
        "Give a task `context=[earlier_task]`, or leave `context` unset.",
        'draft = Task(\n    description="Write the report.",\n    expected_output="A report",\n'
        "    agent=writer,\n    context=[research],\n)",
    ),
    "pydantic": LensHint(
        "No task here has an output model.",
        "Give a task `output_pydantic=YourModel`.",
        "class Ranking(BaseModel):\n    best: str\n    score: float\n\nanalyse = Task(..., output_pydantic=Ranking)",
    ),
    "memory": LensHint(
        "This {} has no memory.",
        "Turn it on with `Crew(memory=True)`.",
        "crew = Crew(\n    agents=agents,\n    tasks=tasks,\n    memory=True,\n)",
    ),
    "callbacks": LensHint(
        "This {} has no callbacks or guardrails.",
        "Give a task `callback=your_function`.",
        'def tag(output):\n    output.raw += "\\n(checked)"\n\ncheck = Task(..., callback=tag)\n'
        "crewviz.explore(crew, run_callbacks=True)",
    ),
    "state": LensHint(
        "No answer here is seen to travel through a Flow's state.",
        "In a Flow, save an answer to `self.state` and pass it to a later kickoff.",
        "@start()\ndef plan(self):\n    self.state.plan = planners.kickoff().raw\n\n"
        '@listen(plan)\ndef write(self):\n    writers.kickoff({"plan": self.state.plan})',
    ),
    "used": LensHint(
        "No task here has both a source and a real answer.",
        "Filler shows nothing: script the answers with `outputs`, or record a run.",
        'crewviz.explore(crew, outputs={"research": "The code is 4471.", "edit": "Key in 4471."})',
    ),
}

PURPOSE_LENSES: dict[Purpose, Lens] = {
    "memory": "memory",
    "conversion": "pydantic",
    "retry": "callbacks",
    "guardrail": "callbacks",
}
_KIND_LENSES: dict[str, Lens] = {
    "context": "context",
    "schema": "pydantic",
    "memory": "memory",
    "callback": "callbacks",
    "feedback": "callbacks",
    "state": "state",
}


def hint_for(trace: Trace, lens: Lens) -> LensHint:
    """Return the text to show for a lens whose pattern this run does not use."""
    hint = _HINTS[lens]
    if trace.imported and lens == "callbacks":
        return hint._replace(absent="The trace shows no guardrail, and cannot show a callback.")
    return hint._replace(absent=hint.absent.format("Flow" if trace.flows else "crew"))


def checked_lens(lens: object) -> Lens:
    """Return `lens` if it names a lens, or raise `InputError`."""
    for known in LENSES:
        if lens == known:
            return known
    raise InputError(f"There is no lens {lens!r:.60}. Choose one of: {', '.join(LENSES)}.")


def is_used(trace: Trace, lens: Lens) -> bool:
    """Return whether a run uses the sharing pattern that `lens` shows."""
    outline = trace.outline
    if lens == "context":
        told = (each for run in trace.tasks if run.first_prompt for each in run.first_prompt.segments)
        is_wired = any(context_sources(outline.tasks, position) for position in range(len(outline.tasks)))
        return is_wired or any(segment_lens(each) == "context" for each in told)
    if lens == "pydantic":
        return any(task.output_model for task in outline.tasks)
    if lens == "memory":
        return bool(outline.memory or trace.memory or any(task.memory for task in outline.tasks))
    if lens == "callbacks":
        return bool(outline.functions or trace.edits or any(task.functions for task in outline.tasks))
    if lens == "state":
        carried = (segment.kind == "state" for call in trace.calls for segment in call.segments)
        return bool(trace.state_writes) or (bool(trace.flows or trace.left_over) and any(carried))
    return True


def patterns_of(trace: Trace) -> tuple[Lens, ...]:
    """Return the lenses to offer for a run, apart from "all". A crew on its own has no "state" lens."""
    return tuple(lens for lens in PATTERNS if lens != "state" or trace.flows or trace.left_over)


def segment_lens(segment: Segment) -> Lens | None:
    """Return the lens that highlights a segment, or None if no lens does."""
    if segment.part == "memory_tool":
        return "memory"
    if segment.kind == "history" and segment.source is not None:
        return "context"
    return _KIND_LENSES.get(segment.kind)


def edited_output(invocation: Invocation) -> bool:
    """Return whether an invocation changed the output text that later tasks receive."""
    return (
        None not in (invocation.before, invocation.after)
        and invocation.before != invocation.after
        and invocation.passed is not False
    )


def outcome(invocation: Invocation) -> str:
    """Return a word or two for the result of an invocation, such as "edited", "rejected" or "not run"."""
    if not invocation.ran:
        return "not run"
    if invocation.error is not None:
        return "raised"
    if invocation.function.kind == "condition":
        return "said run" if invocation.passed else "said skip"
    if invocation.passed is False:
        return "rejected"
    if edited_output(invocation):
        return "edited"
    if invocation.ignored_return is not None:
        return "return ignored"
    if invocation.object_edited:
        return "object only"
    return "passed" if invocation.passed else "ran"


def invocations_of(trace: Trace, position: int) -> tuple[Invocation, ...]:
    """Return a task's invocations, then one marked as not run for each of its functions that was never called."""
    invocations = trace.tasks[position].invocations
    fired = {(invocation.function.kind, invocation.function.name) for invocation in invocations}
    functions = trace.outline.tasks[position].functions
    return (*invocations, *(Invocation(each, ran=False) for each in functions if (each.kind, each.name) not in fired))
