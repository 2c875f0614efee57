"""Picks out of a task's calls what the sentences and panels speak of: context, history and tool rounds."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from crewviz.analysis.context_rule import context_sources
from crewviz.analysis.tool_use import largest_result
from crewviz.analysis.wording import how_often
from crewviz.model.calls import Call, Segment
from crewviz.model.trace import TaskRun, Trace
from crewviz.render.sentence import Sentence, say

_LARGE_RESULT, _TIMES_THE_OTHERS = 2_000, 3


def segments_of_kind(call: Call | None, kind: str) -> list[Segment]:
    """Return a call's segments of one kind. With no call there are none."""
    return [segment for segment in call.segments if segment.kind == kind] if call else []


def group_by_origin(segments: Iterable[Segment]) -> list[list[Segment]]:
    """Group a call's segments, one group for each origin: the agent's or task's words join CrewAI's between them."""
    stretches: list[list[Segment]] = []
    kinds: set[str] = set()
    for segment in segments:
        joined = (kinds | {segment.kind}) - {"framing"}
        if stretches and stretches[-1][0].message == segment.message and joined in (set(), {"agent"}, {"task"}):
            stretches[-1].append(segment)
            kinds = joined
        else:
            stretches.append([segment])
            kinds = {segment.kind}
    return stretches


def chained_history(call: Call | None) -> list[Segment]:
    """Return the segments of earlier calls that the provider puts before this call, under `auto_chain`."""
    return [segment for segment in segments_of_kind(call, "history") if segment.source is not None]


def tokens_of(things: Iterable[Segment]) -> int:
    return sum(segment.tokens for segment in things)


def earlier_output_tokens(trace: Trace) -> int:
    """Count the input tokens that are another task's output, each time that they are sent."""
    return sum(
        segment.tokens
        for call in trace.calls
        for segment in call.segments
        if (segment.kind == "context" and segment.source != call.task)
        or (segment.kind == "state" and segment.source is not None)
    )


def readers_of(trace: Trace, position: int) -> list[int]:
    """Return the positions of the tasks that were given this task's output as context."""
    if trace.tasks[position].status != "completed":
        return []
    tasks = trace.outline.tasks
    later = range(position + 1, len(tasks))
    return [other for other in later if position in context_sources(tasks, other) and trace.tasks[other].first_prompt]


def lost_context(first: Call | None, retry: Call) -> list[Segment]:
    """Return the earlier outputs that the first prompt held and a retry does not."""
    kept = {segment.source for segment in segments_of_kind(retry, "context")}
    return [segment for segment in segments_of_kind(first, "context") if segment.source not in kept]


def context_outputs(trace: Trace, prompt: Call | None) -> list[Segment]:
    """Return the earlier outputs in a prompt's context, without the empty slots that skipped tasks leave."""
    return [
        segment
        for segment in segments_of_kind(prompt, "context")
        if segment.tokens or not isinstance(segment.source, int) or trace.tasks[segment.source].status != "skipped"
    ]


class Round(NamedTuple):
    """One call that follows a tool's result: the tokens that are `new` in it, and the tokens that it sends `again`."""

    call: int
    """The round's index among the task's calls."""
    new: int
    again: int


def rounds_of(run: TaskRun) -> list[Round]:
    """Return a task's tool rounds, in order."""
    rounds = []
    for index, call in enumerate(run.calls):
        if call.purpose == "tool_round":
            again = sum(segment.tokens for segment in call.segments if segment.resent)
            rounds.append(Round(index, call.input_tokens - again, again))
    return rounds


def describe_heavy_result(run: TaskRun, of_tokens: int, task_name: str = "") -> Sentence | None:
    """Return a sentence on a task's largest tool result, if that one result is a large part of so many tokens."""
    sizes = sorted(each.tokens for call in run.calls for each in call.segments if _is_a_new_result(each))
    if not sizes or sizes[-1] < max(_LARGE_RESULT, _TIMES_THE_OTHERS * max(sizes[:-1], default=0)):
        return None
    times = sum(
        any(each.kind == "tool_result" and each.tokens == sizes[-1] for each in call.segments) for call in run.calls
    )
    if 2 * sizes[-1] * times < of_tokens:
        return None
    # A report without text has no replies to read the tool's name from.
    tool = largest.request.name if (largest := largest_result(run.calls)) else ""
    subject = say("One result of `{}`", tool) if tool else say("One tool result")
    share = f"{min(sizes[-1] * times / of_tokens, 0.99):.0%}"
    rest = say("is **{}** tokens. Sent {}, it is **{}** of the input.", sizes[-1], how_often(times), share)
    return subject + (say("in **{}**", task_name) if task_name else Sentence()) + rest


def _is_a_new_result(segment: Segment) -> bool:
    return segment.kind == "tool_result" and not segment.resent


def describe_rounds(rounds: Sequence[Round], repeated: bool) -> Sentence:
    """Return a sentence on the tokens that tool rounds add and send again.

    `repeated` is whether some of the rounds follow one another in the same task.
    """
    new, again = sum(each.new for each in rounds), sum(each.again for each in rounds)
    if len(rounds) == 1:
        return say("One tool round adds **{}** tokens, and sends **{}** again.", new, again)
    why = ": each repeats all before it, so the cost grows with the square of their number." if repeated else "."
    return say("The {} tool rounds add **{}** tokens, and send **{}** again" + why, len(rounds), new, again)
