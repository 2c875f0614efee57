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

    def held(text: str) -> set[Detail]:
        return set(filter(read(text).holds, details))

    def holders(reader: Request) -> list[int]:
        context = (each for each in reader.call.segments if each.kind == "context" and held(each.text))
        return [each.source for each in context if isinstance(each.source, int)]

    def outputs_for(reader: Request) -> dict[int, str]:
        return {source: answer for source in holders(reader) if (answer := barer_answer(source)) is not None}

    @cache
    def barer_answer(position: int) -> str | None:
        """Return the sampled answer that lacks most of what the recorded one held, if any lacks something."""
        run = trace.tasks[position]
        last = [Request(trace, position, run.calls[at]) for at in first_attempt(trace, position)[-1:]]
        if not last or last[0].obstacle or not holders(last[0]):
            return None
        writer = with_outputs(last[0], outputs_for(last[0]))
        answers = (SampledAnswer(reply, writer) for reply in sample(writer))
        lacking = {each.text: len(held(run.output or "") - held(each.text)) for each in answers if not each.tool_calls}
        return max(filter(lacking.__getitem__, lacking), key=lacking.__getitem__, default=None)

    return outputs_for(request)
