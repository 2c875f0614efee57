"""Attributes the messages that a Flow's step gives to an agent or a model directly, with no crew."""

from __future__ import annotations

from dataclasses import replace

from crewviz.analysis.tokens import count_tokens
from crewviz.model.calls import Call, Segment
from crewviz.model.flow import KickoffKind


def as_asked(calls: tuple[Call, ...], kind: KickoffKind) -> tuple[Call, ...]:
    """Return the calls with the first request marked as the task: whatever turns that holds, the step wrote them."""
    first = next((call for call in calls if call.is_own_work), None)
    if kind == "crew" or first is None:
        return calls
    given = range(len(first.envelopes))
    return tuple(
        replace(call, purpose="task" if call is first else call.purpose, segments=_segments(call, given, kind))
        if call.is_own_work
        else call
        for call in calls
    )


def _segments(call: Call, given: range, kind: KickoffKind) -> tuple[Segment, ...]:
    """Return the call's segments, with the text of the `given` messages attributed to the task."""
    segments: list[Segment] = []
    for index, message in enumerate(call.messages):
        parts = [segment for segment in call.segments if segment.message == index]
        asked = Segment("task", None, f"{message['role']} message", "", 0, index, any(s.resent for s in parts))
        if index not in given or not parts:
            segments += parts
        elif kind == "call" or message["role"] == "assistant":
            segments.append(replace(asked, text=message["content"], tokens=count_tokens(message["content"])))
        else:
            segments += [replace(asked, text=s.text, tokens=s.tokens) if s.kind == "unknown" else s for s in parts]
    return (*segments, *(segment for segment in call.segments if segment.message is None))
