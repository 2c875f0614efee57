"""Sentences that explain the errors raised by a learner's answer."""

from __future__ import annotations

import sys
import traceback

from crewviz.analysis.wording import error_text, quote
from crewviz.api.run import Run
from crewviz.engine.crews import context_fault
from crewviz.model.errors import CrewvizError, RunFailed

_LONGEST_ERROR = 240


def explain_error(error: BaseException) -> str:
    """Return a sentence that tells the learner why trying their answer raised `error`."""
    if isinstance(error, RunFailed) and error.run is not None:
        return _explain_failed_kickoff(error.run, error.__cause__)
    if isinstance(error, CrewvizError):
        return str(error)
    return f"Trying your answer {describe_failure(error)}"


def describe_failure(error: BaseException) -> str:
    """Return the end of a sentence about code that failed, such as "raised KeyError: ..."."""
    if sentence := explain_rejected_arguments(error):
        return f"failed. {sentence}"
    return f"raised {_format_error(error_text(error))}"


def explain_rejected_arguments(error: BaseException) -> str | None:
    """Return why CrewAI refused to build an agent, task or other object, or None if `error` is something else."""
    from pydantic import BaseModel, ValidationError

    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    building = next((frame.f_locals for frame in frames if frame.f_code is BaseModel.__init__.__code__), None)
    if building is None or not type(building["self"]).__module__.startswith("crewai."):
        return None
    kind, arguments = type(building["self"]).__name__, building["data"]
    # Given the wrong kind of value for these, CrewAI's validators fail with an error about something else.
    if fault := context_fault(arguments.get("context")):
        return f"A task's `context` {fault}"
    for name in ("agent", "agents", "tasks"):
        given = arguments.get(name)
        if text := next(
            (each for each in (given if isinstance(given, list) else [given]) if isinstance(each, str)), ""
        ):
            return f"`{name}` takes objects, and {quote(text)} is text. Write the variable's name, with no quotes."
    if not isinstance(error, ValidationError):
        return f"CrewAI could not build this `{kind}`, and raised {_format_error(error_text(error))}"
    first = error.errors()[0]
    what = f"the `{first['loc'][0]}` of this `{kind}`" if first["loc"] else f"this `{kind}`"
    if kind not in sys.modules["crewai"].__all__:  # A kickoff checks the crew again, as it builds objects of its own.
        what = "this crew"
    return f"CrewAI refuses {what}: {quote_briefly(first['msg'].removeprefix('Value error, '))}"


def quote_briefly(text: str) -> str:
    """Return a message on one line, cut to a readable length, in curly quotes."""
    line = " ".join(text.split()).replace("”", '"')
    return f"“{line if len(line) <= _LONGEST_ERROR else line[:_LONGEST_ERROR] + '…'}”"


def _format_error(error: str) -> str:
    """Rewrite "Kind: message" so that the message is shortened and quoted."""
    kind, _, words = error.partition(": ")
    return f"{kind}: {quote_briefly(words)}" if words else f"{kind}."


def _explain_failed_kickoff(run: Run, cause: BaseException | None) -> str:
    """Return a sentence that names the callback, guardrail, hook or step that made a kickoff fail."""
    for invocation in (
        *run._trace.hook_invocations,
        *(invocation for task in run.tasks for invocation in task.invocations),
    ):
        function = invocation.function
        if invocation.error is None:
            if function.kind == "callback" and invocation.ran and not isinstance(invocation.after, str):
                return f"`output.raw` must be text, and your callback set it to a `{type(invocation.after).__name__}`."
            continue
        if function.kind == "guardrail" and "unpack" in invocation.error and not _was_raised_in(function.name, cause):
            return (
                f"Your guardrail `{function.name}` must return a pair: `(True, text)` to accept the answer, "
                "or `(False, reason)` to ask again."
            )
        kind = "hook" if function.kind.endswith("kickoff") else function.kind
        return f"Your {kind} `{function.name}` raised {_format_error(invocation.error)}"
    for task in run.tasks:
        if task.status == "failed" and task.invocations and task.invocations[-1].passed is False:
            return (
                f"Your guardrail refused every answer of {quote(task.name)}, so the kickoff failed. "
                "To change an answer and accept it, return `(True, text)`."
            )
    # An error from a sandbox has that process's traceback as its cause.
    culprit = cause.__cause__ if cause and type(cause.__cause__) not in (Exception, type(None)) else cause
    ending = describe_failure(culprit) if culprit else f"raised {_format_error(run.error or 'an error')}"
    if step := next((step for step in reversed(run.steps) if step.status == "failed"), None):
        return f"The step {quote(step.name)} {ending}"
    return f"The kickoff {ending}"


def _was_raised_in(function: str, error: BaseException | None) -> bool:
    """Return whether the error's traceback passes through a function of this name."""
    frames = traceback.walk_tb(error.__traceback__) if error else ()
    return any(frame.f_code.co_name == function for frame, _ in frames)
