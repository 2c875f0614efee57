"""Keeps a rehearsal's options in its trace, so that an edited crew can be rehearsed on the same footing."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, SupportsIndex

from crewviz.analysis.changes.tools import tool_changes
from crewviz.analysis.compare import in_both_runs, match_tasks
from crewviz.analysis.replayed_usage import with_usage_of
from crewviz.analysis.reuse import has_real_answer
from crewviz.api.run import Run
from crewviz.model.errors import InputError
from crewviz.model.rehearsal_options import BY_TASK, RehearsalOptions
from crewviz.model.trace import Trace

_NUMBERS = ("output_tokens", "tool_calls", "tool_result_tokens", "max_visits")
_RUN_USERS_CODE = ("run_callbacks", "run_tools")


def with_options(run: Run, inputs: Mapping[str, Any] | None, options: RehearsalOptions) -> Run:
    """Return the rehearsal with its options noted. A replay also gets the earlier usage, and notes on its tools."""
    given = _as_data(inputs, options, run._position)

    def finished() -> Trace:
        trace = replace(run._trace, options=given, scripted=tuple(sorted(_scripted_tasks(run, options))))
        if earlier := options.replayed:
            changes = tool_changes(earlier, trace, match_tasks(earlier.outline, trace.outline))
            unmeasured = (change.message for change in changes if not change.is_measured)
            return with_usage_of(earlier, replace(trace, notes=(*unmeasured, *trace.notes)))
        return trace

    return Run(finished, live_tasks=run._live_tasks)


def _scripted_tasks(run: Run, options: RehearsalOptions) -> set[int]:
    """Return the positions of the tasks that were given an answer in words, and not a size."""
    from crewviz.engine.rehearsal.scripting.turns import Delegate, ToolCall

    trace = run._trace
    if isinstance(earlier := options.outputs, Trace):
        pairs = in_both_runs(match_tasks(earlier.outline, trace.outline))
        return {now for was, now in pairs if has_real_answer(earlier, was)}
    positions: set[int] = set()
    for task, answer in earlier.items():
        last = answer[-1] if isinstance(answer, list | tuple) and answer else answer
        if not isinstance(last, SupportsIndex | ToolCall | Delegate):
            positions.update(at for at, each in enumerate(trace.tasks) if trace.flows and each.name == task)
            with suppress(InputError):  # A Flow may have run it never, or several times.
                positions.add(run._position(task))
    return positions


def _as_data(
    inputs: Mapping[str, Any] | None, options: RehearsalOptions, find: Callable[[object], int]
) -> dict[str, Any]:
    """Return the options in the form that `Trace.options` describes."""
    data: dict[str, Any] = {name: True for name in _RUN_USERS_CODE if getattr(options, name)}
    if inputs:
        data["inputs"] = list(map(str, inputs))
    if options.routes:
        data["routes"] = {router: list(labels) for router, labels in options.routes.items()}
    for name in ("outputs", *_NUMBERS):
        value = getattr(options, name)
        if isinstance(value, Trace):
            data[name] = "recording" if value.origin == "recording" or value.replays_a_recording else "scripted"
        elif not isinstance(value, Mapping):
            data[name] = operator.index(value)
        elif not all(isinstance(number, SupportsIndex) for number in value.values()):
            data[name] = "scripted"
        else:
            for task, number in value.items():
                with suppress(InputError):  # A Flow may never have run it.
                    key = str(task) if isinstance(task, str) else find(task)
                    data.setdefault(name, []).append([key, operator.index(number)])
    return data


def same_footing(saved: Run, *, replays: bool = True) -> dict[str, Any]:
    """Return the arguments for `rehearse` under which an unedited crew comes out as this run did.

    Options that run the user's functions are left out, since a file must not switch those on. Without `replays` the
    caller scripts the answers.
    """
    trace = saved._trace
    if trace.origin == "recording":
        return {"outputs": saved} if replays else {"inputs": saved.inputs}
    given = trace.options
    try:
        options = {
            name: dict(value) if name in BY_TASK and isinstance(value, list) else value
            for name, value in given.items()
            if name in ("outputs", "routes", *_NUMBERS)
        }
        options["inputs"] = {name: value for name, value in saved.inputs.items() if name in given.get("inputs", ())}
    except (TypeError, ValueError) as error:
        raise InputError("The saved run's rehearsal options are damaged. Save the run again.") from error
    return options | {"outputs": saved} if isinstance(options.get("outputs"), str) else options
