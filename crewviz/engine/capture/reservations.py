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

_TIMEOUT_SECONDS = 60
_condition = threading.Condition()
_rehearsing: set[int] = set()
_running: dict[object, set[int]] = {}


def _object_ids(crew: Crew) -> set[int]:
    """Return the ids of a crew, its tasks, the outside tasks that they read, and its agents."""
    return set(map(id, (crew, *crew.tasks, *outside_tasks(crew), *agents_of(crew))))


@contextmanager
def reserve_crew(crew: Crew) -> Iterator[None]:
    """Reserve a crew for one rehearsal, for the length of a block.

    Waits for other rehearsals, which are short. Raises `InputError` if the crew is running for real.
    """
    parts = _object_ids(crew)
    scope = current_scope()
    with _condition:
        from_inside = scope is not None and scope.log.status == "running" and parts & _object_ids(scope.log.crew)
        if not from_inside:
            _condition.wait_for(lambda: not parts & _rehearsing)
        if (
            from_inside
            or any(parts & others for others in list(_running.values()))
            or _is_running_unwatched(crew, parts)
        ):
            raise InputError(
                "This crew, or an agent or task of it, is running now, and a rehearsal would disturb it. "
                "Wait for the kickoff to end, or rehearse a second crew built the same way."
            )
        _rehearsing.update(parts)
    try:
        yield
    finally:
        with _condition:
            _rehearsing.difference_update(parts)
            _condition.notify_all()


class Reservation:
    """The Flows and crews that a Flow's rehearsal has reserved, one by one as its steps kick them off."""

    def __init__(self) -> None:
        self._held: set[int] = set()

    def add(self, crew: Crew | None = None, flow: object = None) -> None:
        """Reserve a crew or a Flow. Raises `InputError` if it is running, or another rehearsal keeps it too long."""
        with _condition:
            parts = (_object_ids(crew) if crew else {id(flow)}) - self._held
            # Two rehearsals may each hold what the other wants next.
            is_free = _condition.wait_for(lambda: not parts & (_rehearsing - self._held), _TIMEOUT_SECONDS)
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
        with _condition:
            _rehearsing.difference_update(self._held)
            _condition.notify_all()


@contextmanager
def mark_running(crew: Crew) -> Iterator[None]:
    """Mark a crew as running for real during a block, after waiting for any rehearsal to restore it."""
    kickoff = object()
    try:
        with _condition:
            _condition.wait_for(lambda: not (_rehearsing and _object_ids(crew) & _rehearsing))
            _running[kickoff] = _object_ids(crew)
        yield
    finally:
        # One atomic step and no lock, so that an interrupt cannot come between.
        _running.pop(kickoff, None)


def _is_running_unwatched(crew: Crew, parts: set[int]) -> bool:
    """Return whether the crew is in a kickoff that began before the taps were in place.

    `parts` holds the ids of the crew, its tasks and its agents. Such a kickoff shows only
    in its executor, or on some thread's stack.
    """
    if any(compat.IS_EXECUTING.of(agent.agent_executor) for agent in agents_of(crew)):
        return True
    kickoffs = ("kickoff", "akickoff", compat.RUN_TASK.attribute)
    frames = frames_of_all_threads()
    return any(frame.f_code.co_name in kickoffs and id(frame.f_locals.get("self")) in parts for frame in frames)
