"""Gives a replay the provider's counts from its recording, so that the two are priced alike."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from crewviz.analysis.compare import match_tasks
from crewviz.analysis.forecast.resizing import scaled_usage
from crewviz.analysis.measure import uses_embeddings
from crewviz.model.calls import Call
from crewviz.model.trace import Trace


def with_usage_of(earlier: Trace, replay: Trace) -> Trace:
    matches = match_tasks(earlier.outline, replay.outline)
    recorded = {new: earlier.tasks[old].calls for old, new in matches if old is not None}
    crew_calls = _paired(earlier.crew_calls, replay.crew_calls)
    kickoffs = tuple(
        replace(
            kickoff,
            crew_calls=tuple(islice(crew_calls, len(kickoff.crew_calls))),
            tasks=tuple(
                replace(task, calls=tuple(_paired(recorded.get(position, ()), task.calls)))
                for position, task in zip(kickoff.positions, kickoff.tasks, strict=True)
            ),
        )
        for kickoff in replay.kickoffs
    )
    embeddings = () if uses_embeddings(earlier) and not uses_embeddings(replay) else earlier.embeddings
    return replace(replay, kickoffs=kickoffs, embeddings=embeddings)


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
