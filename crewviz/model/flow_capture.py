"""The events that a Flow adds to a capture. Its crews' own events come wrapped in `Within`."""

from __future__ import annotations

from datetime import datetime
from typing import Any, NamedTuple

from crewviz.model.flow import CutLoop, FlowOutline, KickoffKind, StepStatus

Texts = tuple[tuple[int, str], ...]
"""The strings in a value, each with a number. One object keeps its number; an equal string made anew gets another."""


class FlowStarted(NamedTuple):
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
    """By field."""


class StepStarted(NamedTuple):
    """Steps are numbered in this order."""

    opening: int
    name: str
    visit: int
    trigger: int | None
    argument: Texts = ()


class StepEnded(NamedTuple):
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
    """Comes before the kickoff's own first event."""

    kickoff: int
    kind: KickoffKind
    step: int | None


class Within(NamedTuple):
    kickoff: int
    event: Any


class LoopCut(NamedTuple):
    loop: CutLoop


class PartlyHidden(NamedTuple):
    """A stand-in tool hides part of some request."""


FlowEvent = (
    FlowStarted | FlowOpened | StepStarted | StepEnded | StateChanged | KickoffPlaced | Within | LoopCut | PartlyHidden
)
