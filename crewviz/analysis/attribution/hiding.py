"""Hides the secrets in a capture's events, before the events are attributed or written anywhere."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from crewviz.analysis import secret_rules, secrets
from crewviz.model import capture
from crewviz.model.flow_capture import FlowStarted, InKickoff, StateChanged, StepEnded

_HIDDEN_NOTE = f"A prompt held a key, which is shown and counted as {secrets.HIDDEN}. The model is sent the key itself."


class SecretHider:
    """A filter that learns the secrets in a growing capture, and hides them in its events."""

    def __init__(self, events: Sequence[capture.Event]) -> None:
        self._events = events
        self._secrets: set[str] = set()
        self._texts: set[str] = set()
        self._searched = 0
        self._holds_a_secret = False
        self.hide = secrets.text_hider(())

    def catch_up(self) -> bool:
        """Search the new events for secrets. Return whether an earlier event has turned out to hold one."""
        events, known = self._events[self._searched :], set(self._secrets)
        texts = secrets.texts_in(list(map(_searchable_part, events))) - self._texts
        self._secrets.update(secret for event in events for secret in _declared_secrets(_unwrapped(event)))
        self._secrets.update(secret for text in texts for secret in secret_rules.secrets_by_shape(text))
        was_shown = False
        if len(self._secrets) > len(known):
            self.hide, hide_new = secrets.text_hider(self._secrets), secrets.text_hider(self._secrets - known)
            was_shown = any(hide_new(text) != text for text in self._texts)
        self._holds_a_secret = self._holds_a_secret or was_shown or any(self.hide(text) != text for text in texts)
        self._texts |= texts
        self._searched += len(events)
        return was_shown

    def without_secrets(self, event: capture.Event) -> Iterator[capture.Event]:
        """Yield the event with its secrets hidden, then a note if a prompt held one.

        An event that only lists secrets yields nothing.
        """
        bare = _unwrapped(event)
        if isinstance(bare, capture.SecretsSeen):
            return
        shown = secrets.with_texts(bare, self.hide) if self._holds_a_secret else bare
        if isinstance(bare, capture.KickoffStarted | FlowStarted | capture.InputsSupplied):
            shown = shown._replace(inputs=secrets.with_named_secrets_hidden(shown.inputs))  # type: ignore[call-arg,union-attr]
        if isinstance(bare, capture.KickoffStarted):
            shown = shown._replace(wording=bare.wording)  # type: ignore[call-arg]
        yield event._replace(event=shown) if isinstance(event, InKickoff) else shown
        if isinstance(shown, capture.CallStarted) and shown.messages != getattr(bare, "messages", None):
            yield capture.Noted(_HIDDEN_NOTE)


def _unwrapped(event: capture.Event) -> capture.Event:
    """Return the event without the wrapper that a Flow puts round its kickoffs' events."""
    return event.event if isinstance(event, InKickoff) else event


def _searchable_part(event: capture.Event) -> object:
    """Return the part of an event in which a secret would have to be hidden."""
    if isinstance(bare := _unwrapped(event), capture.KickoffStarted):
        return [part for part in bare if part is not bare.wording]
    return None if isinstance(bare, capture.SecretsSeen) else bare


def _declared_secrets(event: capture.Event) -> Iterator[str]:
    """Yield the secrets that an event lists, or holds under a secret's name in inputs, state, code or an error."""
    code: list[str | None] = []
    match event:
        case capture.SecretsSeen():
            yield from event.values
        case capture.KickoffStarted():
            yield from secret_rules.secrets_among(event.inputs)
            holders = (event.outline.functions, *(task.functions for task in event.outline.tasks))
            code = [function.source for functions in holders for function in functions]
        case FlowStarted() | capture.InputsSupplied():
            yield from secret_rules.secrets_among(event.inputs)
        case StateChanged(field=name, texts=[(_, text)]):
            yield from secret_rules.secrets_among({name: text})
        case capture.Invoked():
            code = [event.invocation.function.source, event.invocation.error]
        case capture.CallEnded() | capture.TaskChanged() | capture.KickoffEnded() | StepEnded():
            code = [event.error]
    yield from (secret for text in set(code) if text for secret in secret_rules.secrets_in_code(text))
