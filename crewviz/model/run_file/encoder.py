"""From a `Trace` to JSON values, with each distinct text and segment stored once."""

from __future__ import annotations

import dataclasses
import re
from datetime import datetime
from typing import Any, get_args, get_origin

from crewviz.model import limits
from crewviz.model.calls import Segment
from crewviz.model.run_file.faults import require_at_most
from crewviz.model.run_file.shapes import field_types, is_free_form, without_none
from crewviz.model.trace import Trace

# JSON reads a high surrogate followed by a low one as a single character, so a text is stored in pieces cut there.
_SURROGATE_PAIR = re.compile(r"[\ud800-\udbff][\udc00-\udfff]")


def encode(trace: Trace) -> dict[str, Any]:
    encoder = _Encoder()
    run = encoder.record(trace)
    segments = [encoder.record(segment) for segment in encoder.segments]
    return {"texts": [_whole_or_pieces(text) for text in encoder.texts], "segments": segments, "run": run}


class _Encoder:
    def __init__(self) -> None:
        self.texts: dict[str, int] = {}
        self.segments: dict[Segment, int] = {}

    def record(self, record: Any) -> dict[str, Any]:
        kind: type = type(record)
        return {name: self._value(getattr(record, name), shape) for name, shape in field_types(kind).items()}

    def _value(self, value: Any, annotation: Any) -> Any:
        if value is None:
            return None
        annotation = without_none(annotation)
        if annotation is str:
            return self._text(value)
        if annotation is datetime:
            return value.isoformat()
        if is_free_form(annotation):
            return self._free_form(value, depth=0)
        if get_origin(annotation) is tuple:
            item_type = get_args(annotation)[0]
            if item_type is Segment:
                return [self.segments.setdefault(segment, len(self.segments)) for segment in value]
            return [self._value(item, item_type) for item in value]
        return self.record(value) if dataclasses.is_dataclass(value) else value

    def _text(self, text: str) -> int:
        return self.texts.setdefault(text, len(self.texts))

    def _free_form(self, value: Any, depth: int) -> Any:
        require_at_most(depth, limits.MAX_NESTING, "levels of nesting")
        if isinstance(value, str):
            return {"text": self._text(value)}
        if isinstance(value, dict):
            pairs = value.items()
            return {"object": [[self._text(key), self._free_form(item, depth + 1)] for key, item in pairs]}
        if isinstance(value, list | tuple):
            return [self._free_form(item, depth + 1) for item in value]
        return value


def _whole_or_pieces(text: Any) -> Any:
    if not isinstance(text, str) or text.isascii():
        return text
    cuts = [pair.start() + 1 for pair in _SURROGATE_PAIR.finditer(text)]
    return [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)] if cuts else text
