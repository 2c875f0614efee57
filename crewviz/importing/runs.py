"""`import_runs`, which turns trace files into traces and says what could not be opened."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, get_args

from crewviz.analysis.attribution.attribute import attribute
from crewviz.analysis.import_notes import import_caveat, import_note
from crewviz.analysis.secret_rules import secrets_among
from crewviz.analysis.wording import counted, listing
from crewviz.importing.crew_events import MissingSpan, RunFacts, add_calls_from_outputs, crew_events
from crewviz.importing.files import read_spans
from crewviz.importing.flow_events import flow_events
from crewviz.importing.span_formats import MISREAD, TOO_DEEP
from crewviz.importing.span_trees import SpanTrees, not_opened
from crewviz.importing.spans import Crew, Exchange, Flow, Span
from crewviz.model import capture, limits
from crewviz.model.errors import RunFileError
from crewviz.model.run_file.codec import OverLimit
from crewviz.model.trace import Gap, Imported, Trace

_NOT_COUNTED: set[Gap] = {"other calls", "some calls"}
_NOT_IN_OUR_COUNT: set[Gap] = {"whole texts", "tool schemas", "output schemas", "answers"}


class Imports(NamedTuple):
    traces: list[tuple[str, Trace]]
    """Each run's trace, after a name that tells its file and its trace id."""
    problems: list[str]
    """A sentence or two on each file, part of a file or run that is left out, with the remedy."""


def import_runs(paths: Iterable[Path]) -> Imports:
    """Read the runs in these trace files, whose spans may be spread over them in any way.

    Raises `RunFileError` only over the limits on spans and runs. Whatever else is wrong is among the problems.
    """
    trees, problems, files = SpanTrees(), list[str](), []
    for path in paths:
        known, is_empty = len(problems), True
        try:
            for span in read_spans(path, problems.append):
                span.file, is_empty = path.name, False
                trees.add(span)
                if trees.count > limits.MAX_SPANS:
                    break
        except RunFileError as error:
            problems.append(str(error).replace(str(path), path.name))
        if trees.count > limits.MAX_SPANS:
            raise RunFileError(f"With {path} there are more than {limits.MAX_SPANS:,} spans. Open fewer at a time.")
        if is_empty and len(problems) == known:
            problems.append(f"{path.name} holds no spans. Give OTLP JSON, or an export from Phoenix or MLflow.")
        files += [] if is_empty else [path.name]
    secrets = capture.SecretsSeen(tuple(secrets_among(os.environ)))
    traces: list[tuple[str, Trace]] = []
    if len(runs := list(trees.runs(problems.append))) > limits.MAX_RUNS:
        raise RunFileError(f"There are more than {limits.MAX_RUNS:,} runs in {listing(files)}. Open fewer at a time.")
    while runs:
        run = runs.pop()  # Its spans are let go once it is attributed.
        try:
            if trace := _trace_of(run, secrets):
                traces.append((f"{run.file} {run.trace:.8}", trace))
        except _NoPrompts as lack:
            problems.append(str(lack))
        except MissingSpan as missing:
            # With no call's span at all, it is the tracer's set-up that lacks something, and not the export.
            if run.convention and not any(each.id and isinstance(each.part, Exchange) for each in run.walk()):
                problems.append(not_opened(run, str(missing), run.convention.to_trace_calls))
            else:
                problems.append(not_opened(run, str(missing)))
        except OverLimit as excess:
            problems.append(not_opened(run, str(excess), "That is over crewviz's limit"))
        except RecursionError:
            problems.append(not_opened(run, TOO_DEEP, "That is over crewviz's limit"))
        except MISREAD:
            problems.append(not_opened(run, "its spans are malformed"))
    if files and not trees.has_a_run:
        problems.append(_why_no_run(files, trees))
    return Imports(traces[::-1], list(dict.fromkeys(problems)))


class _NoPrompts(Exception):
    """A run's spans do not hold what was sent to the model."""


def _trace_of(span: Span, secrets: capture.SecretsSeen) -> Trace | None:
    """Attribute one run. Return None for a Flow that is part of CrewAI's own machinery."""
    assert span.convention is not None and isinstance(span.part, Crew | Flow)
    run = RunFacts(max(each.crewai_version for each in span.walk()))
    calls = [
        (each, each.part) for each in span.walk() if isinstance(each.part, Exchange) and not any(each.nearest(Exchange))
    ]
    if hidden := next((each for each, call in calls if not call.messages and each.convention), None):
        assert hidden.convention is not None
        if not any(call.messages for _, call in calls):
            remedy = hidden.convention.to_keep_messages
            raise _NoPrompts(f"{span.file} has runs whose spans hold no messages. {remedy}, and run the crew again.")
        run.lacks.add("some calls")
    if not calls and add_calls_from_outputs(span):
        run.lacks.add("other calls")
    elif not calls and (isinstance(span.part, Crew) or any(span.nearest(Crew))) and span.error is None:
        raise _NoPrompts(f"{span.file} has runs with no record of a prompt. {span.convention.to_trace_calls}.")
    if isinstance(span.part, Flow) and span.part.name in ("RecallFlow", "EncodingFlow", "AgentExecutor"):
        return None
    events = list(
        crew_events(span, span.part, run) if isinstance(span.part, Crew) else flow_events(span, span.part, run)
    )
    if not events:
        raise MissingSpan("it has no task's span" if span.error is None else "it failed before its first task")
    trace = attribute([*events, secrets])
    imported = Imported(span.convention.name, tuple(gap for gap in get_args(Gap) if gap in run.lacks))
    return replace(
        trace,
        id=f"{span.trace}-{span.id}",
        imported=imported,
        notes=(*filter(None, [import_caveat(imported)]), import_note(imported), *trace.notes),
        is_partial=bool(run.lacks & _NOT_COUNTED or ("usage" in run.lacks and run.lacks & _NOT_IN_OUR_COUNT)),
    )


def _why_no_run(files: list[str], trees: SpanTrees) -> str:
    """Say what to change when spans were read, and none is a crew's or a Flow's."""
    problem = (
        f"None of the {counted(trees.count, 'span')} in {listing(files)} is a crew's or a Flow's. Trace CrewAI itself "
        "too, as with openinference-instrumentation-crewai, and export every span of each trace."
    )
    bare = (each for each in trees.lone_calls if isinstance(each.part, Exchange) and not each.part.messages)
    convention = next((each.convention for each in bare), None)
    return f"{problem} Their model calls hold no messages. {convention.to_keep_messages}." if convention else problem
