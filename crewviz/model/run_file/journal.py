"""The journal: what a run's file holds while `crewviz record` is still adding to it.

After its header, each line is one of the capture's events, with the texts that it is the first to use. A kill can cut
only the last line. Records are stored by the names of their fields, so those that a later release adds get defaults.
"""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from crewviz.model import calls, capture, fingerprint, flow, flow_capture, outline, price, trace
from crewviz.model.run_file.codec import Fault

JOURNAL_HEADER = '{"format": "crewviz-run", "journal": 1}'

_RECORDS = {
    f"{module.__name__.rpartition('.')[2]}.{name}": kind
    for module in (calls, capture, fingerprint, flow, flow_capture, outline, price, trace)
    for name, kind in vars(module).items()
    if isinstance(kind, type) and kind.__module__ == module.__name__
    if dataclasses.is_dataclass(kind) or issubclass(kind, tuple)
}
_NAMES = {kind: name for name, kind in _RECORDS.items()}


class JournalWriter:
    """An encoder of a capture's events as journal lines, which writes each distinct text only once."""

    def __init__(self) -> None:
        self._numbers: dict[str, str] = {}
        self._new_texts: list[str] = []

    def lines(self, events: Iterable[capture.Event]) -> bytes:
        """Return the journal lines for these events, to be appended to those returned before."""
        return "".join(map(self._line, events)).encode()

    def _line(self, event: capture.Event) -> str:
        self._new_texts = []
        return json.dumps([self._new_texts, self._stored(event)], separators=(",", ":")) + "\n"

    def _stored(self, value: Any) -> Any:
        """Return a value as JSON, with records tagged by name and texts replaced by their numbers."""
        if isinstance(value, str):
            if value not in self._numbers:
                self._numbers[value] = str(len(self._numbers))
                self._new_texts.append(value)
            return self._numbers[value]
        if name := _NAMES.get(type(value)):
            fields = getattr(value, "_fields", None) or [field.name for field in dataclasses.fields(value)]
            return {name: {field: self._stored(getattr(value, field)) for field in fields}}
        if isinstance(value, tuple):
            return list(map(self._stored, value))
        if isinstance(value, list | dict):
            items = value.items() if isinstance(value, dict) else value
            return {"dict" if isinstance(value, dict) else "list": list(map(self._stored, items))}
        return {"time": value.isoformat()} if isinstance(value, datetime) else value


def read_events(text: str) -> Iterator[capture.Event]:
    """Yield the events in a journal's text, passing over a last line that was cut. Raises `Fault`."""
    texts: list[str] = []

    def restored(value: Any) -> Any:
        if isinstance(value, str):
            return texts[int(value)]
        if isinstance(value, list):
            return tuple(map(restored, value))
        if not isinstance(value, dict):
            return value
        [(name, inner)] = value.items()
        if name in _RECORDS:
            return _RECORDS[name](**{field: restored(each) for field, each in inner.items()})
        if name == "time":
            return datetime.fromisoformat(inner)
        return {"dict": dict, "list": list}[name](restored(inner))

    for number, line in enumerate(text.split("\n")[1:-1], start=2):
        if not line.strip():
            continue
        try:
            new_texts, event = json.loads(line)
            texts += map(str, new_texts)
            yield restored(event)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise Fault(f"line {number} is no event of a recording") from None
