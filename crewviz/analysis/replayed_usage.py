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
    """Return the replay with the provider's counts and the embedding requests of the earlier run."""
    matches = match_tasks(earlier.outline, replay.outline)
    recorded = {new: earlier.tasks[old].calls for old, new in matches if old is not None}
    crew_calls = _with_recorded_usage(earlier.crew_calls, replay.crew_calls)
    kickoffs = tuple(
        replace(
            kickoff,
            crew_calls=tuple(islice(crew_calls, len(kickoff.crew_calls))),
            tasks=tuple(
                replace(task, calls=tuple(_with_recorded_usage(recorded.get(position, ()), task.calls)))
                for position, task in zip(kickoff.positions, kickoff.tasks, strict=True)
            ),
        )
        for kickoff in replay.kickoffs
    )
    embeddings = () if uses_embeddings(earlier) and not uses_embeddings(replay) else earlier.embeddings
    return replace(replay, kickoffs=kickoffs, embeddings=embeddings)


def _with_recorded_usage(recorded: Sequence[Call], replayed: Sequence[Call]) -> Iterator[Call]:
    """Yield each replayed call with the usage of the matching recorded call, scaled to the replayed call's size."""
    waiting = [call for call in recorded if call.usage]
    for call in replayed:
        alike = [each for each in waiting if _match_key(each) == _match_key(call)]
        twin = next((each for each in alike if each.reply == call.reply), next(iter(alike), None))
        if twin is None:
            yield call
            continue
        waiting.remove(twin)
        usage = scaled_usage(twin, call.input_tokens, call.output_tokens)
        yield replace(call, service_tier=call.service_tier or twin.service_tier, **usage)


def _match_key(call: Call) -> tuple[str, str, bool]:
    """Return what a recorded and a replayed call must share to match: purpose, model and success."""
    return call.purpose, call.model, call.error is None
