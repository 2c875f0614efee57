"""Where in a watched kickoff the running code is. One `ContextVar` keeps concurrent crews apart."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

from crewviz.engine.patching.threads import Values, inherited
from crewviz.model.calls import Purpose

if TYPE_CHECKING:
    from crewviz.engine.capture.kickoff_log import Watch
    from crewviz.engine.capture.logs import CallLog, Conversation
    from crewviz.engine.rehearsal.setup import Stage


class Place(NamedTuple):
    watch: Watch
    stage: Stage | None = None
    """Set in a rehearsal, and None in a recording."""
    task: int | None = None
    purpose: Purpose | None = None
    """Set inside memory, planning and the like; None while an agent does its own work."""
    conversation: Conversation | None = None
    call: CallLog | None = None
    in_users_code: bool = False


_place: ContextVar[Place | None] = ContextVar("crewviz_place", default=None)


def current_place() -> Place | None:
    if (place := _place.get()) is not None:
        return place
    starters = inherited(_place)
    return starters if starters is not None and starters.watch.status == "running" else None


def to_hand_down(place: Place | None) -> Values:
    """A rehearsal's place stays behind: it could not wait for such a thread before it puts the crew back."""
    return {_place: place} if place is not None and place.stage is None else {}


@contextmanager
def entering(place: Place | None) -> Iterator[None]:
    token = _place.set(place)
    try:
        yield
    finally:
        _place.reset(token)
