"""Takes an earlier run's answers as the script for a crew that may have been edited since."""

from __future__ import annotations

from crewviz.analysis.compare import match_tasks
from crewviz.analysis.tokens import count_tokens
from crewviz.engine.capture.kickoff_log import KickoffLog
from crewviz.engine.rehearsal.scripting.script import check_fit
from crewviz.model.errors import InputError
from crewviz.model.trace import Trace


def answers_from(earlier: Trace, log: KickoffLog, *, before_callbacks: bool) -> dict[int, str | int]:
    """If callbacks run again they need the model's own answer. If not, what was passed on has the right size."""
    answers: dict[int, str | int] = {}
    for old, position in match_tasks(earlier.outline, log.outline):
        if old is None or position is None:
            continue
        run = earlier.tasks[old]
        if not (text := run.accepted_answer if before_callbacks else run.output):
            continue
        answers[position] = text
        try:
            check_fit([text], log.tasks[position])
        except InputError:
            answers[position] = count_tokens(text)
            log.note(f"The earlier answer of {run.name} does not fit its output model, so filler of its size was used.")
    if not answers:
        raise InputError("The run given as outputs has no answer for any task of this crew. Keep the tasks' names.")
    for position, task in enumerate(log.outline.tasks):
        if position not in answers:
            log.note(f"The earlier run has no answer for {task.name}, so it got filler.")
    if any(call.purpose in ("tool_round", "delegation", "retry", "conversion") for call in earlier.calls):
        log.note("Only the earlier run's final answers were replayed: no tool call, delegation, retry or conversion.")
    return answers
