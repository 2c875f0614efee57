"""The events that a Flow adds to a capture. Its crews' own events come wrapped in `InKickoff`."""

from __future__ import annotations

from datetime import datetime
from typing import Any, NamedTuple

from crewviz.model.flow import CutLoop, FlowOutline, KickoffKind, StepStatus

Texts = tuple[tuple[int, str], ...]
"""The strings in a value, each with a number. One object keeps its number; an equal string made anew gets another."""


class FlowStarted(NamedTuple):
    """The first event of a Flow's run."""

    outline: FlowOutline
    inputs: dict[str, Any]
    crewai_version: str
    is_rehearsal: bool
    id: str | None = None
    time: datetime | None = None


class FlowOpened(NamedTuple):
    """A kickoff of the Flow, or of one nested in it. They are numbered in this order."""

    outline: FlowOutline
    parent: int | None
    left_over: tuple[tuple[str, Texts], ...] = ()
    """The texts that an earlier kickoff left in the state, by field."""
    defaults: dict[str, Any] | None = None
    """In a rehearsal, the plain values that the state began with."""


class StepStarted(NamedTuple):
    """The start of a visit to a step. Steps are numbered in this order."""

    opening: int
    """The number of the `FlowOpened` event of its Flow's kickoff."""
    name: str
    visit: int
    trigger: int | None
    argument: Texts = ()


class StepEnded(NamedTuple):
    """The end of a visit to a step, with its result or its router's label."""

    step: int
    status: StepStatus
    route: str | None = None
    is_steered: bool = False
    error: str | None = None
    result: Texts = ()


class StateChanged(NamedTuple):
    """A field, as it stood when this step began, ended or made a kickoff."""

    step: int
    field: str
    texts: Texts


class KickoffPlaced(NamedTuple):
    """The step that makes a kickoff, and the kickoff's kind. It comes before the kickoff's own first event."""

    kickoff: int
    kind: KickoffKind
    step: int | None


class InKickoff(NamedTuple):
    """An event of one of a Flow's kickoffs, wrapped with that kickoff's number."""

    kickoff: int
    event: Any


class LoopCut(NamedTuple):
    """A loop that a rehearsal stopped at `max_visits`."""

    loop: CutLoop


class PartlyHidden(NamedTuple):
    """A stand-in tool hides part of some request."""


FlowEvent = (
    FlowStarted
    | FlowOpened
    | StepStarted
    | StepEnded
    | StateChanged
    | KickoffPlaced
    | InKickoff
    | LoopCut
    | PartlyHidden
)
