"""Reads a run for the judges, by the tasks' names."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from crewviz.analysis.wording import listing, quote
from crewviz.api.run import Run
from crewviz.model.calls import Segment
from crewviz.model.errors import InputError
from crewviz.model.outline import TaskOutline


def require_tasks(run: Run, names: Iterable[str]) -> None:
    sent = [task.name for task in run.tasks if task.first_prompt]
    if missing := [name for name in names if name not in sent]:
        raise InputError(f"The crew must still run {listed(missing)}. It ran {listed(sent)}.")


def is_plain(run: Run) -> bool:
    """Whether the crew sets no `context`, and has no memory or function to share data by."""
    outline = run._trace.outline
    shares = (task.context_mode != "all_prior" or task.memory or task.functions for task in outline.tasks)
    return not any(shares) and not outline.functions and outline.process == "sequential"


def declared(run: Run, task: str) -> TaskOutline:
    return run._trace.outline.tasks[run._position(task)]


def segments(run: Run, task: str | int) -> Sequence[Segment]:
    prompt = run.task(task).first_prompt
    return prompt.segments if prompt else ()


def prompt_text(run: Run, task: str | int) -> str:
    return "".join(segment.text for segment in segments(run, task))


def context_of(run: Run, task: str) -> list[str]:
    """The tasks whose outputs were pasted into this one's prompt, in order."""
    name_of = run._trace.outline.node_name
    return [name_of(part.source) for part in segments(run, task) if part.kind == "context" and part.source is not None]


def listed(names: Sequence[str]) -> str:
    return listing(map(quote, names), len(names)) or "nothing"


def wiring_miss(run: Run, task: str, wanted: Sequence[str], *, ordered: bool = False) -> str | None:
    """How the task's context differs from what is wanted, and why."""
    got, outline = context_of(run, task), declared(run, task)
    if got == list(wanted) or (not ordered and sorted(got) == sorted(wanted)):
        return None
    if sorted(got) == sorted(wanted):
        why = "Outputs arrive in the order of the `context` list."
    elif len(set(got)) < len(got):
        why = "A task that is listed twice is pasted twice."
    elif run._position(task) in outline.context:
        why = "Its `context` lists the task itself, which has no output until it has run."
    elif any(isinstance(node, str) for node in outline.context):
        why = "Its `context` lists a task that is not in this crew: perhaps one from before you ran a cell again."
    elif outline.context_mode == "all_prior":
        why = f"Its `context` is unset, which means {'nothing for an async task' if outline.is_async else 'all prior'}."
    elif outline.context_mode == "none":
        why = "`None` and `[]` both mean nothing at all."
    elif set(got) < set(wanted):
        why = "A list gives exactly the tasks in it, and not the tasks that those received."
    else:
        why = "A list gives exactly the tasks in it."
    return f"“{task}” received {listed(got)}, but should get {listed(wanted)}. {why}"
