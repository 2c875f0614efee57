"""Sentences that explain the errors raised by a learner's answer."""

from __future__ import annotations

import re
import sys
import traceback
from collections.abc import Mapping
from typing import Any

from crewviz.analysis.wording import did_you_mean, error_text, quote
from crewviz.api.run import Run
from crewviz.engine.crews import context_fault
from crewviz.model.errors import CrewvizError, RunFailed

_LONGEST_ERROR = 240
_TAKE_OBJECTS = ("agent", "agents", "tasks", "tools", "output_pydantic", "output_json", "callback", "condition")
_NO_SUCH_FIELD = re.compile(r'"(\w+)" object has no field "(\w+)"')


def explain_error(error: BaseException) -> str:
    """Return a sentence that tells the learner why trying their answer raised `error`."""
    if isinstance(error, RunFailed) and error.run is not None:
        return _explain_failed_kickoff(error.run, error.__cause__)
    if isinstance(error, CrewvizError):
        return str(error)
    return f"Trying your answer {describe_failure(error)}"


def explain_cell_error(error: BaseException) -> str:
    """Return a sentence that says why a cell stopped."""
    if isinstance(error, SyntaxError):  # Its own text names a temporary file.
        return f"It raised {_format_error(f'{type(error).__name__}: {error.msg}, on line {error.lineno}')}"
    return explain_rejected_arguments(error) or f"It raised {_format_error(error_text(error))}"


def explain_ignored_argument(kind: Any, name: str) -> str:
    """Return a sentence about an argument that this class of CrewAI's does not have, with the nearest that it has."""
    guess = did_you_mean(name, kind.model_fields)
    return f"`{kind.__name__}` has no argument `{name}`, and CrewAI ignores one that it does not know. {guess}".strip()


def describe_failure(error: BaseException) -> str:
    """Return the end of a sentence about code that failed, such as "raised KeyError: ..."."""
    if sentence := explain_rejected_arguments(error):
        return f"failed. {sentence}"
    return f"raised {_format_error(error_text(error))}"


def explain_rejected_arguments(error: BaseException) -> str | None:
    """Return why CrewAI refused to build an agent, task or other object, or None if `error` is something else."""
    from pydantic import BaseModel, ValidationError

    if (unknown := _NO_SUCH_FIELD.fullmatch(str(error))) and unknown[1] in ("Agent", "Crew", "Task"):
        guess = did_you_mean(unknown[2], getattr(sys.modules["crewai"], unknown[1]).model_fields)
        return f"`{unknown[1]}` has no setting `{unknown[2]}`. {guess}".strip()
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    building = next((frame.f_locals for frame in frames if frame.f_code is BaseModel.__init__.__code__), None)
    if building is None or not type(building["self"]).__module__.startswith("crewai."):
        return None
    kind, arguments = type(building["self"]).__name__, building["data"]
    # Given the wrong kind of value for these, CrewAI's validators fail with an error about something else.
    if fault := context_fault(arguments.get("context")):
        return f"A task's `context` {fault}"
    if sentence := explain_quoted_name(arguments):
        return sentence
    if not isinstance(error, ValidationError):
        return f"CrewAI could not build this `{kind}`, and raised {_format_error(error_text(error))}"
    first = error.errors()[0]
    what = f"the `{first['loc'][0]}` of this `{kind}`" if first["loc"] else f"this `{kind}`"
    if kind not in sys.modules["crewai"].__all__:  # A kickoff checks the crew again, as it builds objects of its own.
        what = "this crew"
    return f"CrewAI refuses {what}: {quote_briefly(first['msg'].removeprefix('Value error, '))}"


def explain_quoted_name(arguments: Mapping[str, object]) -> str | None:
    """Return a sentence about the first of these arguments that is text where CrewAI needs an object, or None."""
    for name in _TAKE_OBJECTS:
        given = arguments.get(name)
        for text in given if isinstance(given, list) else [given]:
            if isinstance(text, str):
                return f"`{name}` takes objects, and {quote(text)} is text. Write the name with no quotes."
    return None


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
