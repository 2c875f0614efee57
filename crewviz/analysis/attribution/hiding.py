"""Takes the keys out of a capture's events, before they are attributed or written anywhere."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from crewviz.analysis import secret_rules, secrets
from crewviz.model import capture
from crewviz.model.flow_capture import FlowStarted, StateChanged, StepEnded, Within

_HIDDEN_NOTE = f"A prompt held a key, which is shown and counted as {secrets.HIDDEN}. The model is sent the key itself."


class KeyHider:
    """Follows a capture that may still be growing."""

    def __init__(self, events: Sequence[capture.Event]) -> None:
        self._events = events
        self._keys: set[str] = set()
        self._texts: set[str] = set()
        self._searched = 0
        self._shows_a_key = False
        self.hide = secrets.hiding(())

    def catch_up(self) -> bool:
        """Search the new events. Returns whether an earlier one has turned out to hold a key."""
        events, known = self._events[self._searched :], set(self._keys)
        texts = secrets.texts_in(list(map(_showable, events))) - self._texts
        self._keys.update(key for event in events for key in _declared_keys(_bare(event)))
        self._keys.update(key for text in texts for key in secret_rules.keys_by_shape(text))
        was_shown = False
        if len(self._keys) > len(known):
            self.hide, hide_new = secrets.hiding(self._keys), secrets.hiding(self._keys - known)
            was_shown = any(hide_new(text) != text for text in self._texts)
        self._shows_a_key = self._shows_a_key or was_shown or any(self.hide(text) != text for text in texts)
        self._texts |= texts
        self._searched += len(events)
        return was_shown

    def without_keys(self, event: capture.Event) -> Iterator[capture.Event]:
        """The event as it may be shown, perhaps with a note after it."""
        bare = _bare(event)
        if isinstance(bare, capture.KeysSeen):
            return
        shown = secrets.with_texts(bare, self.hide) if self._shows_a_key else bare
        if isinstance(bare, capture.KickoffStarted | FlowStarted):
            shown = shown._replace(inputs=secrets.with_named_secrets_hidden(shown.inputs))  # type: ignore[call-arg,union-attr]
        if isinstance(bare, capture.KickoffStarted):
            shown = shown._replace(wording=bare.wording)  # type: ignore[call-arg]
        yield event._replace(event=shown) if isinstance(event, Within) else shown
        if isinstance(shown, capture.CallStarted) and shown.messages != getattr(bare, "messages", None):
            yield capture.Noted(_HIDDEN_NOTE)


def _bare(event: capture.Event) -> capture.Event:
    return event.event if isinstance(event, Within) else event


def _showable(event: capture.Event) -> object:
    """The part of an event in which a key would have to be hidden."""
    if isinstance(bare := _bare(event), capture.KickoffStarted):
        return [part for part in bare if part is not bare.wording]
    return None if isinstance(bare, capture.KeysSeen) else bare


def _declared_keys(event: capture.Event) -> Iterator[str]:
    code: list[str | None] = []
    match event:
        case capture.KeysSeen():
            yield from event.values
        case capture.KickoffStarted():
            yield from secret_rules.keys_among(event.inputs)
            holders = (event.outline.functions, *(task.functions for task in event.outline.tasks))
            code = [function.source for functions in holders for function in functions]
        case FlowStarted():
            yield from secret_rules.keys_among(event.inputs)
        case StateChanged(field=name, texts=[(_, text)]):
            yield from secret_rules.keys_among({name: text})
        case capture.Invoked():
            code = [event.invocation.function.source, event.invocation.error]
        case capture.CallEnded() | capture.TaskChanged() | capture.KickoffEnded() | StepEnded():
            code = [event.error]
    yield from (key for text in set(code) if text for key in secret_rules.keys_in_code(text))
