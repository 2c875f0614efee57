"""From a capture to a trace, with the keys hidden on the way."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence

from crewviz.analysis import secrets
from crewviz.analysis.attribution.builder import TraceBuilder
from crewviz.analysis.attribution.state.flow_builder import FlowBuilder
from crewviz.analysis.wording import fault_note
from crewviz.model import capture
from crewviz.model.flow_capture import FlowStarted, StateChanged, StepEnded, Within
from crewviz.model.trace import Trace

_Hide = Callable[[str], str] | None
"""None when no text of the capture holds a key, as is usual."""

_HIDDEN_NOTE = f"A prompt held a key, which is shown and counted as {secrets.HIDDEN}. The model is sent the key itself."


def attribute(events: Sequence[capture.Event]) -> Trace:
    return Attribution(events).trace(len(events))


class Attribution:
    """Follows a capture that may still be growing, so that each live update costs only its new events."""

    def __init__(self, events: Sequence[capture.Event]) -> None:
        self._events = events
        self._lock = threading.Lock()
        self._keys: set[str] = set()
        self._texts: set[str] = set()
        self._searched = 0
        self._shows_a_key = False
        self._builder: TraceBuilder | FlowBuilder | None = None
        self._read = 0

    def trace(self, count: int) -> Trace:
        """The run as it stood after that many events."""
        with self._lock:
            # The builder is lent out, so that one which an interrupt leaves half way is never used again.
            builder, self._builder = self._builder, None
            known = len(self._keys)
            hide = self._find_keys()
            if builder is None or count < self._read or len(self._keys) > known:
                builder, self._read = _builder_from(self._events[0], hide), 1
            for event in self._events[self._read : count]:
                try:
                    _read_without_keys(builder, event, hide)
                except Exception as fault:  # the rest of a paid run is still worth having
                    builder.read(capture.Noted(secrets.hiding(self._keys)(fault_note(fault))))
            self._builder, self._read = builder, count
            return builder.trace()

    def _find_keys(self) -> _Hide:
        events, known = self._events[self._searched :], len(self._keys)
        texts = secrets.texts_in(list(map(_showable, events))) - self._texts
        self._keys.update(key for event in events for key in _declared_keys(_bare(event)))
        self._keys.update(key for text in texts for key in secrets.keys_by_shape(text))
        self._texts |= texts
        hide = secrets.hiding(self._keys)
        suspects = self._texts if len(self._keys) > known else texts
        self._shows_a_key = self._shows_a_key or any(hide(text) != text for text in suspects)
        self._searched += len(events)
        return hide if self._shows_a_key else None


def _bare(event: capture.Event) -> capture.Event:
    return event.event if isinstance(event, Within) else event


def _showable(event: capture.Event) -> object:
    """The part of an event in which a key would have to be hidden."""
    if isinstance(bare := _bare(event), capture.KickoffStarted):
        return [part for part in bare if part is not bare.wording]
    return None if isinstance(bare, capture.KeysSeen) else bare


def _builder_from(start: capture.Event, hide: _Hide) -> TraceBuilder | FlowBuilder:
    start = _without_keys(start, hide) if hide else start
    assert isinstance(start, capture.KickoffStarted | FlowStarted)
    return FlowBuilder(start) if isinstance(start, FlowStarted) else TraceBuilder(start)


def _without_keys(event: capture.Event, hide: Callable[[str], str]) -> capture.Event:
    if isinstance(event, Within):
        return event._replace(event=_without_keys(event.event, hide))
    if isinstance(event, capture.KickoffStarted):
        return secrets.with_texts(event, hide)._replace(wording=event.wording)
    return secrets.with_texts(event, hide)


def _read_without_keys(builder: TraceBuilder | FlowBuilder, event: capture.Event, hide: _Hide) -> None:
    call = _bare(event)
    if hide and isinstance(call, capture.CallStarted) and secrets.with_texts(call.messages, hide) != call.messages:
        builder.read(capture.Noted(_HIDDEN_NOTE))
    builder.read(_without_keys(event, hide) if hide else event)


def _declared_keys(event: capture.Event) -> Iterator[str]:
    code: list[str | None] = []
    match event:
        case capture.KeysSeen():
            yield from event.values
        case capture.KickoffStarted():
            yield from secrets.keys_among(event.inputs)
            holders = (event.outline.functions, *(task.functions for task in event.outline.tasks))
            code = [function.source for functions in holders for function in functions]
        case FlowStarted():
            yield from secrets.keys_among(event.inputs)
        case StateChanged(field=name, texts=[(_, text)]):
            yield from secrets.keys_among({name: text})
        case capture.Fired():
            code = [event.firing.function.source, event.firing.error]
        case capture.CallEnded() | capture.TaskChanged() | capture.KickoffEnded() | StepEnded():
            code = [event.error]
    yield from (key for text in set(code) if text for key in secrets.keys_in_code(text))
