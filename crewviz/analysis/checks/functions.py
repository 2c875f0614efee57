"""Checks on the user's guardrails, callbacks and hooks. Most need those functions to have run."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from crewviz.analysis.checks.checked_run import CheckedCrew, finding
from crewviz.analysis.wording import listing, quote
from crewviz.model.finding import Finding, NotChecked
from crewviz.model.outline import Function
from crewviz.model.trace import Invocation

_CALLBACKS = ("callback", "task_callback")
_TEXT_ANNOTATION = re.compile(r"(builtins\.)?str( \| None)?|(typing\.)?Optional\[str\]|<class 'str'>")
_USED_AS_TEXT = re.compile(r"'TaskOutput' object has no attribute '(\w+)'")
_REFUSED_AS_TEXT = re.compile(r"TypeError: (.*\bTaskOutput\b.*)")
# What `lambda output: file.write(output.raw)` and the like return in passing.
_NOT_TEXT = re.compile(r"True|False|-?\d+(\.\d+)?|<.* at 0x[0-9a-f]+.*>|\w*Path\(.*\)")
_STATUS = re.compile(r"(ok|done|success(ful)?|saved|logged|sent|completed?|finished)?[.!]?", re.IGNORECASE)


def guardrail_retry_drops_context(crew: CheckedCrew) -> Iterator[Finding]:
    """Report each task with both context and a guardrail, whose retry would lose that context."""
    for position, task in crew.tasks.items():
        if crew.sources[position] and any(function.kind == "guardrail" for function in task.functions):
            yield finding(
                "guardrail-retry-drops-context",
                position,
                f"If the guardrail of {crew.name(position)} rejects an answer, the retry gets the error and that "
                f"answer in place of its context. It no longer sees {crew.names(crew.sources[position])}.",
                "Have the guardrail add what the retry needs to its error message, from the upstream task's "
                "`.output.raw`.",
                crew.sources[position],
            )


def callback_return_ignored(crew: CheckedCrew) -> Iterator[Finding | NotChecked]:
    """Report each callback whose work is lost, or that treats its `TaskOutput` as a string."""
    unrun = []
    for position, task in crew.tasks.items():
        for function in (function for function in task.functions if function.kind in _CALLBACKS):
            invocations = [
                fired for fired in crew.trace.tasks[position].invocations if fired.function == function and fired.ran
            ]
            if fault := _callback_fault(function, invocations, position in crew.received):
                yield finding(
                    "callback-return-ignored",
                    position,
                    f"The callback {quote(function.name)} of {crew.name(position)} {fault}",
                    "Take a `TaskOutput` and assign the new text to `output.raw`, or make it a guardrail that returns "
                    "`(True, text)`.",
                )
            elif not invocations:
                unrun.append(function)
    if unrun:
        yield NotChecked("callback-return-ignored", _did_not_run_message(crew, unrun))


def _callback_fault(function: Function, invocations: list[Invocation], has_readers: bool) -> str | None:
    """Return the end of a sentence that says what is wrong with a callback, or None if nothing is."""
    for invocation in invocations:
        if (returned := invocation.ignored_return) is not None and _is_changed_text(returned, invocation):
            return f"returned {quote(returned)}. CrewAI drops a callback's return value, so that text goes nowhere."
        if (used := _USED_AS_TEXT.search(invocation.error or "")) and hasattr(str, used[1]):
            return (
                f"calls `.{used[1]}` on its argument, which is a `TaskOutput` and not a `str`. That ends the kickoff."
            )
        if refused := _REFUSED_AS_TEXT.match(invocation.error or ""):
            return f"uses its argument as text, but it is a `TaskOutput`: {quote(refused[1])}. That ends the kickoff."
        if invocation.object_edited and invocation.after == invocation.before and has_readers:
            return "edits the parsed object, but only `.raw` travels, so later tasks get the text unchanged."
    if _TEXT_ANNOTATION.fullmatch(function.expects or ""):
        return "expects a `str`, but CrewAI gives it a `TaskOutput`, and drops whatever it returns."
    return None


def _is_changed_text(returned: str, invocation: Invocation) -> bool:
    """Return whether a callback's return value looks like a new answer, and not a status or an echo."""
    return not (
        returned in (invocation.before, invocation.after)
        or _NOT_TEXT.fullmatch(returned)
        or _STATUS.fullmatch(returned)
    )


def task_text_edited(crew: CheckedCrew) -> Iterator[Finding | NotChecked]:
    """Report each edit that was made to a task's description or expected output while the crew ran."""
    for edit in crew.kickoff.edits:
        editor = quote(edit.function.name) if edit.function else "Something"
        by_hook = edit.function is not None and edit.function.kind == "before_kickoff"
        later = (
            "The first kickoff with inputs freezes that text as the template: later runs get this run's edit, and "
            "their own is undone."
            if by_hook
            else "The edit stays on the `Task`: the next kickoff undoes it if it has inputs, and builds on it if not."
        )
        yield finding(
            "task-text-edited",
            edit.task,
            f"{editor} changed the `{edit.field}` of {crew.name(edit.task)} while the crew ran. {later}",
            "Put a `{placeholder}` in the text, and have the hook return its value among the inputs."
            if by_hook
            else "Leave the task's text alone: add to the upstream `output.raw`, which reaches it as context.",
            () if edit.source is None else [edit.source],
        )
    unrun = _never_invoked(
        (fn for fn in crew.declared.functions if fn.kind == "before_kickoff"), crew.kickoff.hook_invocations
    )
    for task, run in zip(crew.declared.tasks, crew.kickoff.tasks, strict=True):
        unrun += _never_invoked(
            (function for function in task.functions if not function.judged_by_model), run.invocations
        )
    if unrun:
        yield NotChecked("task-text-edited", _did_not_run_message(crew, unrun))


def _never_invoked(functions: Iterable[Function], invocations: Iterable[Invocation]) -> list[Function]:
    """Return the functions that none of these invocations ran."""
    ran = {invocation.function for invocation in invocations if invocation.ran}
    return [function for function in functions if function not in ran]


def _did_not_run_message(crew: CheckedCrew, functions: list[Function]) -> str:
    """Return the sentence that says these functions did not run, and how to run them."""
    names = listing(dict.fromkeys(quote(function.name) for function in functions))
    invocations = [
        *crew.kickoff.hook_invocations,
        *(invocation for run in crew.runs.values() for invocation in run.invocations),
    ]
    held_back = any(not invocation.ran for invocation in invocations)
    return f"{names} did not run." + (" Pass `run_callbacks=True` to run your functions." if held_back else "")
