"""What the app and the receiver say to each other, on one loopback connection for each kickoff.

The app sends the token, then lists of the capture's events, in the codec that the worker uses too.
The receiver answers `SAVED` to each list that `must_be_saved`.
"""

from __future__ import annotations

from collections.abc import Iterable

from crewviz.model import capture
from crewviz.model.flow_capture import InKickoff

HOST = "127.0.0.1"
SAVED = b"."


def must_be_saved(events: Iterable[capture.Event]) -> bool:
    """Return whether the app must wait until these events are on disk: true if a call, task or kickoff ended.

    A request is never delayed just to save the event of its start.
    """
    return any(
        isinstance(event, capture.CallEnded | capture.KickoffEnded)
        or (isinstance(event, capture.TaskChanged) and event.status != "running")
        for event in (each.event if isinstance(each, InKickoff) else each for each in events)
    )
