"""Keeps rehearsals and real runs from using the same crew, agent or task at once."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from crewai import Crew

from crewviz.engine import compat
from crewviz.engine.capture.scope import current_scope
from crewviz.engine.crews import agents_of, outside_tasks
from crewviz.engine.stacks import frames_of_all_threads
from crewviz.model.errors import InputError

_PATIENCE_SECONDS = 60
_change = threading.Condition()
_rehearsing: set[int] = set()
_running: dict[object, set[int]] = {}


def _parts(crew: Crew) -> set[int]:
    return set(map(id, (crew, *crew.tasks, *outside_tasks(crew), *agents_of(crew))))


@contextmanager
def alone_with(crew: Crew) -> Iterator[None]:
    """Queue behind other rehearsals, which are short. Refuse a crew that is running for real."""
    parts = _parts(crew)
    scope = current_scope()
    with _change:
        from_inside = scope is not None and scope.log.status == "running" and parts & _parts(scope.log.crew)
        if not from_inside:
            _change.wait_for(lambda: not parts & _rehearsing)
        if (
            from_inside
            or any(parts & others for others in list(_running.values()))
            or _ran_before_we_looked(crew, parts)
        ):
            raise InputError(
                "This crew, or an agent or task of it, is running now, and a rehearsal would disturb it. "
                "Wait for the kickoff to end, or rehearse a second crew built the same way."
            )
        _rehearsing.update(parts)
    try:
        yield
    finally:
        with _change:
            _rehearsing.difference_update(parts)
            _change.notify_all()


class Reservation:
    """For a rehearsal of a Flow, which learns of its crews only as the steps kick them off."""

    def __init__(self) -> None:
        self._held: set[int] = set()

    def add(self, crew: Crew | None = None, flow: object = None) -> None:
        with _change:
            parts = (_parts(crew) if crew else {id(flow)}) - self._held
            # Two rehearsals may each hold what the other wants next.
            is_free = _change.wait_for(lambda: not parts & (_rehearsing - self._held), _PATIENCE_SECONDS)
            is_running = any(parts & others for others in list(_running.values())) or (
                parts and compat.FLOW_IS_RUNNING.of(flow)
            )
            if is_running or not is_free:
                raise InputError(
                    "This Flow, or a crew or agent of it, is running now, and a rehearsal would disturb it. "
                    "Wait for the kickoff to end, or rehearse the Flow's class."
                )
            self._held |= parts
            _rehearsing.update(parts)

    def release(self) -> None:
        with _change:
            _rehearsing.difference_update(self._held)
            _change.notify_all()


@contextmanager
def running(crew: Crew) -> Iterator[None]:
    """A real kickoff waits until a rehearsal has put the crew back."""
    kickoff = object()
    try:
        with _change:
            _change.wait_for(lambda: not (_rehearsing and _parts(crew) & _rehearsing))
            _running[kickoff] = _parts(crew)
        yield
    finally:
        # One atomic step and no lock, so that an interrupt cannot come between.
        _running.pop(kickoff, None)


def _ran_before_we_looked(crew: Crew, parts: set[int]) -> bool:
    """A kickoff that began before the taps were in place shows only in its executor, or on some thread's stack."""
    if any(compat.IS_EXECUTING.of(agent.agent_executor) for agent in agents_of(crew)):
        return True
    kickoffs = ("kickoff", "akickoff", compat.RUN_TASK.attribute)
    frames = frames_of_all_threads()
    return any(frame.f_code.co_name in kickoffs and id(frame.f_locals.get("self")) in parts for frame in frames)
