"""Gives a replay the provider's counts from its recording, so that the two are priced alike."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from crewviz.analysis.compare import match_tasks
from crewviz.analysis.forecast.resizing import scaled_usage
from crewviz.analysis.measure import uses_embeddings
from crewviz.model.calls import Call
from crewviz.model.trace import Trace


def with_usage_of(earlier: Trace, replay: Trace) -> Trace:
    tasks = list(replay.tasks)
    for old, new in match_tasks(earlier.outline, replay.outline):
        if old is not None and new is not None:
            tasks[new] = replace(tasks[new], calls=tuple(_paired(earlier.tasks[old].calls, tasks[new].calls)))
    crew_calls = tuple(_paired(earlier.crew_calls, replay.crew_calls))
    embeddings = () if uses_embeddings(earlier) and not uses_embeddings(replay) else earlier.embeddings
    return replace(replay, tasks=tuple(tasks), crew_calls=crew_calls, embeddings=embeddings)


def _paired(recorded: Sequence[Call], replayed: Sequence[Call]) -> Iterator[Call]:
    waiting = [call for call in recorded if call.usage]
    for call in replayed:
        alike = [each for each in waiting if _kind(each) == _kind(call)]
        twin = next((each for each in alike if each.reply == call.reply), next(iter(alike), None))
        if twin is None:
            yield call
            continue
        waiting.remove(twin)
        usage = scaled_usage(twin, call.input_tokens, call.output_tokens)
        yield replace(call, service_tier=call.service_tier or twin.service_tier, **usage)


def _kind(call: Call) -> tuple[str, str, bool]:
    return call.purpose, call.model, call.error is None
