"""Takes an earlier run as the script for a crew that may have been edited since."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from crewviz.analysis.compare import match_tasks
from crewviz.analysis.tokens import count_tokens
from crewviz.analysis.tool_use import requests_in
from crewviz.analysis.wording import counted, listing
from crewviz.engine.capture.kickoff_log import KickoffLog
from crewviz.engine.rehearsal.scripting.script import check_fit
from crewviz.engine.rehearsal.scripting.tape import Tape
from crewviz.model.calls import Call
from crewviz.model.errors import InputError
from crewviz.model.outline import Function, TaskOutline
from crewviz.model.trace import Invocation, Kickoff, TaskRun, Trace


@dataclass
class Replay:
    tapes: dict[int | None, Tape] = field(default_factory=dict)
    """By position, and under None for the crew's own calls."""
    answers: dict[int, str | int] = field(default_factory=dict)
    """For a task that asks again when its tape has run out."""
    known_tool_use: set[int] = field(default_factory=set)
    """The tasks whose tool calls, even if there were none, are the earlier run's and no assumption."""

    def earlier_invocation(self, task: int | None, function: Function) -> Invocation | None:
        return self.tapes[task].next_invocation(function) if task in self.tapes else None

    def note_unplayed(self, log: KickoffLog) -> None:
        if left := [call for tape in self.tapes.values() for call in tape.unplayed if call.error is None]:
            purposes = listing(dict.fromkeys(call.purpose.replace("_", " ") for call in left))
            log.note(
                f"{counted(len(left), 'call')} of the earlier run ({purposes}) did not come up again. "
                "The crew has changed, or code that was not run made them."
            )


def replay_of(earlier: Trace, log: KickoffLog, own_tool_use: Collection[int]) -> Replay:
    """The tasks in `own_tool_use` make the tool calls that the caller assumes, in place of the earlier run's."""
    replay = Replay({None: Tape(earlier.crew_calls)})
    for old, position in match_tasks(earlier.outline, log.outline):
        if old is None or position is None:
            continue
        run, was, now = earlier.tasks[old], earlier.outline.tasks[old], log.outline.tasks[position]
        if run.status == "skipped" and now.conditional:
            replay.tapes[position] = Tape((), run.invocations)
        if not (text := run.accepted_answer):
            continue
        replay.answers[position] = text
        try:
            check_fit([text], log.tasks[position])
        except InputError:
            replay.answers[position] = count_tokens(text)
            log.note(f"The earlier answer of {run.name} does not fit its output model, so filler of its size was used.")
        replay.tapes[position] = _tape(run, was, now, keeps_rounds=position not in own_tool_use)
        if position not in own_tool_use and not (run.tool_use and run.tool_use.calls == 0):
            replay.known_tool_use.add(position)
    if not replay.answers:
        raise InputError("The run given as outputs has no answer for any task of this crew. Keep the tasks' names.")
    if not log.runs_functions and any(each.kind == "before_kickoff" for each in log.outline.functions):
        kickoff = kickoff_of_crew(earlier, [task.name for task in log.outline.tasks])
        log.earlier_hook_inputs = {
            name: value
            for name, value in kickoff.hook_inputs.items()
            if log.inputs.get(name) == kickoff.inputs.get(name)
        }
    for position, task in enumerate(log.outline.tasks):
        if position not in replay.tapes:
            log.note(f"The earlier run has no answer for {task.name}, so it got filler.")
    return replay


def kickoff_of_crew(earlier: Trace, names: Collection[str]) -> Kickoff:
    """Return the earlier run's first kickoff that has a task of one of these names, or else its very first."""
    alike = (kickoff for kickoff in earlier.kickoffs if any(task.name in names for task in kickoff.tasks))
    return next(alike, earlier.kickoffs[0])


def _tape(run: TaskRun, was: TaskOutline, now: TaskOutline, keeps_rounds: bool) -> Tape:
    calls, invocations = list(run.calls), list(run.invocations)
    guardrails = {function.name for function in now.functions if function.kind == "guardrail"}
    if any(each.passed is False and each.function.name not in guardrails for each in invocations):
        # With its guardrail gone, a refused answer would be taken.
        calls = calls[max((index for index, call in enumerate(calls) if _begins_attempt(call)), default=0) :]
        invocations = [each for each in invocations if each.passed is not False]
    if not keeps_rounds:
        calls = [call for call in calls if call.purpose != "delegation" and not requests_in(call)]
    if was.output_model != now.output_model:
        calls = [call for call in calls if not call.may_answer or requests_in(call)]
        invocations = []
    return Tape(calls, invocations, run.accepted_answer or "")


def _begins_attempt(call: Call) -> bool:
    return (
        call.is_own_work
        and not call.is_tool_work
        and not any(each.resent and each.kind == "task" for each in call.segments)
    )
