"""Collects a rehearsal from the sandbox that it ran in."""

from __future__ import annotations

from collections.abc import Callable

from crewviz.loading.process.channel import Died
from crewviz.loading.process.messages import Done
from crewviz.model import capture
from crewviz.model.trace import RunStatus


def rehearsed(do: Callable[[], Done], events: list[capture.Event]) -> BaseException | None:
    """Return what ended it early, if anything did. `do` fills `events`, which then get the sandbox's last words."""
    try:
        done = do()
    except (Died, KeyboardInterrupt) as error:
        status: RunStatus = "failed" if isinstance(error, Died) else "interrupted"
        events.append(capture.KickoffEnded(status, str(error) or "KeyboardInterrupt"))
        return error
    events += map(capture.Noted, done.notes)
    return done.failure()
