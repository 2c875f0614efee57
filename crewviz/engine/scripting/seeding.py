"""Takes an earlier run's answers as the script for a crew that may have been edited since."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from crewviz.analysis.tokens import count_tokens
from crewviz.engine.scripting.script import check_fit
from crewviz.engine.watching.watch import Watch
from crewviz.model.errors import InputError
from crewviz.model.outline import CrewOutline
from crewviz.model.trace import TaskRun, Trace


def answers_from(earlier: Trace, watch: Watch, *, before_callbacks: bool) -> dict[int, str | int]:
    """If callbacks run again they need the model's own answer. If not, what was passed on has the right size."""
    answers: dict[int, str | int] = {}
    for position, old in _same_tasks(earlier.outline, watch.outline):
        run = earlier.tasks[old]
        if not (text := _models_answer(run) if before_callbacks else run.output):
            continue
        answers[position] = text
        try:
            check_fit([text], watch.live_tasks[position])
        except InputError:
            answers[position] = count_tokens(text)
            watch.note(
                f"The earlier answer of {run.name} does not fit its output model, so filler of its size was used."
            )
    if not answers:
        raise InputError("The run given as outputs has no answer for any task of this crew. Keep the tasks' names.")
    for position, task in enumerate(watch.outline.tasks):
        if position not in answers:
            watch.note(f"The earlier run has no answer for {task.name}, so it got filler.")
    if any(call.purpose in ("tool_round", "delegation") for call in earlier.calls):
        watch.note("Only the earlier run's final answers were replayed, not its tool calls or delegations.")
    return answers


def _models_answer(run: TaskRun) -> str | None:
    """The accepted answer, as the first guardrail or callback was handed it."""
    handed = [firing for firing in run.firings if firing.ran and firing.function.kind != "condition"]
    last_rejection = max((index for index, firing in enumerate(handed) if firing.passed is False), default=-1)
    return next((firing.before for firing in handed[last_rejection + 1 :]), run.output)


def _same_tasks(old: CrewOutline, new: CrewOutline) -> Iterator[tuple[int, int]]:
    """Pairs by name, in order. An unnamed task's name changes with its text, so it may pair by position."""
    waiting: defaultdict[str, list[int]] = defaultdict(list)
    for position, task in enumerate(old.tasks):
        waiting[task.name].append(position)
    for position, task in enumerate(new.tasks):
        if waiting[task.name]:
            yield position, waiting[task.name].pop(0)
        elif not task.named and len(old.tasks) == len(new.tasks):
            yield position, position
