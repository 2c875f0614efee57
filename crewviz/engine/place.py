"""Where in a watched kickoff the running code is. One `ContextVar` keeps concurrent crews apart."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

from crewviz.model.calls import Purpose

if TYPE_CHECKING:
    from crewviz.engine.rehearsing.stage import Stage
    from crewviz.engine.watching.logs import CallLog, Conversation
    from crewviz.engine.watching.watch import Watch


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


current_place: ContextVar[Place | None] = ContextVar("crewviz_place", default=None)


@contextmanager
def entering(place: Place | None) -> Iterator[None]:
    token = current_place.set(place)
    try:
        yield
    finally:
        current_place.reset(token)
