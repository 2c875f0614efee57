"""Finds how another run may differ, where an earlier task passes a fact on in some of its answers and not in others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

from crewviz.analysis.matching.details import Detail, Details
from crewviz.analysis.trial.answers import SampledAnswer
from crewviz.analysis.trial.requests import Request, first_attempt, with_outputs


def outputs_without_echoes(
    request: Request, details: Sequence[Detail], sample: Callable[[Request], Sequence[str]]
) -> dict[int, str]:
    """Return other outputs for the tasks in a request's context, for those that may leave one of these details out.

    Only a task that had the detail from its own context is asked again, by `sample`.
    """
    trace, read = request.trace, cache(Details)

    def held(text: str) -> int:
        return sum(map(read(text).holds, details))

    def holders(reader: Request) -> dict[int, str]:
        context = (each for each in reader.call.segments if each.kind == "context" and held(each.text))
        return {each.source: each.text for each in context if isinstance(each.source, int)}

    def outputs_for(reader: Request) -> dict[int, str]:
        barest = {source: (barest_answer(source), text) for source, text in holders(reader).items()}
        return {source: new for source, (new, old) in barest.items() if new is not None and held(new) < held(old)}

    @cache
    def barest_answer(position: int) -> str | None:
        last = [Request(trace, position, trace.tasks[position].calls[at]) for at in first_attempt(trace, position)[-1:]]
        if not last or last[0].obstacle or not holders(last[0]):
            return None
        writer = with_outputs(last[0], outputs_for(last[0]))
        answers = (SampledAnswer(reply, writer) for reply in sample(writer))
        return min((each.text for each in answers if not each.tool_calls), key=held, default=None)

    return outputs_for(request)
