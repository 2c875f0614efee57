"""Turns a capture's events into a trace, and hides secrets on the way."""

from __future__ import annotations

import threading
from collections.abc import Sequence

from crewviz.analysis.attribution.hiding import SecretHider
from crewviz.analysis.attribution.trace_builder import TraceBuilder
from crewviz.analysis.wording import fault_note
from crewviz.model import capture
from crewviz.model.flow_capture import FlowStarted
from crewviz.model.trace import Trace


def attribute(events: Sequence[capture.Event]) -> Trace:
    """Build the trace of a whole capture."""
    return Attribution(events).trace(len(events))


class Attribution:
    """An incremental attribution of a growing capture, so that each live update costs only its new events."""

    def __init__(self, events: Sequence[capture.Event]) -> None:
        self._events = events
        self._lock = threading.Lock()
        self._hider = SecretHider(events)
        self._builder: TraceBuilder | None = None
        self._read = 0

    def trace(self, count: int) -> Trace:
        """Return the trace of the run as it stood after the first `count` events."""
        with self._lock:
            # The builder is lent out, so that one which an interrupt leaves half way is never used again.
            builder, self._builder = self._builder, None
            if self._hider.catch_up() or builder is None or count < self._read:
                start = next(self._hider.without_secrets(self._events[0]))
                assert isinstance(start, capture.KickoffStarted | FlowStarted)
                builder, self._read = TraceBuilder(start), 1
            for event in self._events[self._read : count]:
                try:
                    for shown in self._hider.without_secrets(event):
                        builder.read(shown)
                except Exception as fault:  # the rest of a paid run is still worth having
                    builder.read(capture.Noted(self._hider.hide(fault_note(fault))))
            self._builder, self._read = builder, count
            return builder.trace()
