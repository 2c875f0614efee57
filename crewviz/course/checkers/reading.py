"""Helpers with which the checkers read a run, by its tasks' names."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from crewviz.analysis.wording import listing, quote
from crewviz.api.run import Run
from crewviz.model.calls import Segment
from crewviz.model.errors import InputError
from crewviz.model.outline import TaskOutline


def require_tasks(run: Run, names: Iterable[str]) -> None:
    """Raise `InputError` unless each of the named tasks sent a prompt."""
    sent = [task.name for task in run.tasks if task.first_prompt]
    if missing := [name for name in names if name not in sent]:
        raise InputError(f"The crew must still run {quoted_list(missing)}. It ran {quoted_list(sent)}.")


def task_outline(run: Run, task: str) -> TaskOutline:
    """Return what the crew declares about the named task."""
    return run._trace.outline.tasks[run._position(task)]


def prompt_segments(run: Run, task: str | int) -> Sequence[Segment]:
    """Return the segments of a task's first prompt, or none if the task sent no prompt."""
    prompt = run.task(task).first_prompt
    return prompt.segments if prompt else ()


def prompt_text(run: Run, task: str | int) -> str:
    """Return the whole text of a task's first prompt."""
    return "".join(segment.text for segment in prompt_segments(run, task))


def context_of(run: Run, task: str) -> list[str]:
    """Return the names of the tasks whose outputs were pasted into this task's prompt, in order."""
    name_of = run._trace.outline.node_name
    return [
        name_of(part.source)
        for part in prompt_segments(run, task)
        if part.kind == "context" and part.source is not None
    ]


def quoted_list(names: Sequence[str]) -> str:
    """Join names, each in quotes, into a phrase. An empty list gives "nothing"."""
    return listing(map(quote, names), len(names)) or "nothing"


def context_mismatch(run: Run, task: str, wanted: Sequence[str], *, ordered: bool = False) -> str | None:
    """Return a sentence on how and why a task's context differs from `wanted`, or None if the two match."""
    got, outline = context_of(run, task), task_outline(run, task)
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
    return f"“{task}” received {quoted_list(got)}, but should get {quoted_list(wanted)}. {why}"
