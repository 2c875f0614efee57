"""Works out a run with its tools' results cut short, as pasted code cuts them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

from crewviz.analysis.forecast.marks import cut_text
from crewviz.analysis.forecast.resizing import scaled_usage
from crewviz.analysis.tokens import count_tokens
from crewviz.analysis.tool_use import PREVIEW, delegates, uses_tools
from crewviz.model.calls import Call, Segment
from crewviz.model.trace import Kickoff, TaskRun, Trace

# Where tools are offered as text, CrewAI lists them again at the end of every third result.
_REMINDER = "\n\nYou ONLY have access to the following tools"


def limit_for_all(kickoff: Kickoff, limits: Mapping[int, int]) -> int | None:
    """Return the limit that every task with tools is given, if there is one. Then it holds for coworkers too."""
    users = (position for index, position in enumerate(kickoff.positions) if uses_tools(kickoff.outline, index))
    distinct = set(map(limits.get, users))
    return distinct.pop() if len(distinct) == 1 else None


def with_results_cut(trace: Trace, limits: Mapping[int, int]) -> Trace:
    """Return the run with the tool results of these tasks, by position, cut to so many tokens."""
    cut = cache(_cut)  # Each result is sent again in every later round.

    def cut_call(call: Call, limit: int, is_filler: bool) -> Call:
        segments = tuple(cut(each, limit, is_filler) if _is_a_result(call, each) else each for each in call.segments)
        shorter = replace(call, segments=segments)
        return replace(shorter, **scaled_usage(call, shorter.input_tokens, call.output_tokens))

    def cut_task(position: int, run: TaskRun, with_coworkers: bool) -> TaskRun:
        if (limit := limits.get(position)) is None:
            return run
        use = run.tool_use
        if use and not delegates(trace.outline, position):
            use = replace(use, result_tokens=min(use.result_tokens, limit))
        calls = (
            cut_call(call, limit, use is not None) if with_coworkers or call.purpose != "delegation" else call
            for call in run.calls
        )
        return replace(run, calls=tuple(calls), tool_use=use)

    def cut_kickoff(kickoff: Kickoff) -> Kickoff:
        with_coworkers = limit_for_all(kickoff, limits) is not None
        runs = zip(kickoff.positions, kickoff.tasks, strict=True)
        return replace(kickoff, tasks=tuple(cut_task(position, run, with_coworkers) for position, run in runs))

    return replace(trace, kickoffs=tuple(map(cut_kickoff, trace.kickoffs)))


def _is_a_result(call: Call, segment: Segment) -> bool:
    """Return whether the segment is what one of the user's tools returned, and not a coworker or memory."""
    if segment.kind == "knowledge" and segment.message is not None:
        return call.envelopes[segment.message].role == "tool"
    return segment.kind == "tool_result" and segment.part is None


def _cut(segment: Segment, limit: int, is_filler: bool) -> Segment:
    """Return a tool's result as it would be sent after the cut. A rehearsal makes assumed results to size."""
    if preview := PREVIEW.search(segment.text):
        # Only the start of the result is known. One that is still large gets a preview again.
        tokens = limit if 2 * limit < int(preview["tokens"]) else segment.tokens
        return replace(segment, tokens=tokens)
    result, opening, reminder = segment.text.partition(_REMINDER)
    kept, rest = cut_text(result, limit), count_tokens(opening + reminder)
    tokens = min(segment.tokens, rest + (limit if is_filler else count_tokens(kept)))
    return (
        segment if kept == result and not is_filler else replace(segment, text=kept + opening + reminder, tokens=tokens)
    )
