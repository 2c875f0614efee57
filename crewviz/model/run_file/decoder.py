"""From JSON values to a `Trace`, trusting nothing: each value is checked against its field's annotation."""

from __future__ import annotations

import dataclasses
import math
import reprlib
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import cache, partial
from typing import Any, Literal, TypeVar, get_args, get_origin

from crewviz.model import limits
from crewviz.model.calls import Segment
from crewviz.model.errors import InputError
from crewviz.model.run_file.faults import Fault, expected, require_at_most
from crewviz.model.run_file.shapes import alternatives, field_types, is_free_form, without_none
from crewviz.model.trace import Trace

T = TypeVar("T")

# Exact in a browser's floating point, and far from overflowing when summed or multiplied.
_LARGEST_NUMBER = 10**15


def decode(document: dict[str, Any]) -> Trace:
    return _Decoder().trace(document)


class _Decoder:
    def __init__(self) -> None:
        self._texts: tuple[str, ...] = ()
        self._segments: tuple[Segment, ...] = ()
        self._segment_chars: list[int] = []
        self._item_count = self._segment_uses = self._expanded_chars = 0

    def trace(self, document: dict[str, Any]) -> Trace:
        self._texts = _at("texts", partial(self._items, _stored_text), document.get("texts"))
        read_segment = partial(self._record, Segment)
        segments = _at("segments", partial(self._items, read_segment), document.get("segments"))
        shared: dict[Segment, Segment] = {}
        self._segments = tuple(shared.setdefault(segment, segment) for segment in segments)
        self._segment_chars = [len(segment.text) + len(segment.label) for segment in segments]
        trace: Trace = _at("run", partial(self._record, Trace), document.get("run"))
        return trace

    def _record(self, record: type, stored: object) -> Any:
        if not isinstance(stored, dict):
            raise expected("an object", stored)
        types = field_types(record)
        if unknown := stored.keys() - types.keys():
            raise Fault(f"has the unknown field {reprlib.repr(min(unknown))}")
        if missing := _required_fields(record) - stored.keys():
            raise Fault(f"lacks the field {min(missing)!r}")
        values = {name: _at(name, partial(self._value, types[name]), value) for name, value in stored.items()}
        try:
            return record(**values)
        except InputError as error:
            raise Fault(f"is not usable ({error})") from None

    def _value(self, annotation: Any, stored: object) -> Any:
        members = alternatives(annotation)
        if stored is None and type(None) in members:
            return None
        annotation = without_none(annotation)
        if is_free_form(annotation):
            value = self._free_form(0, stored)
            allowed = members or (() if annotation is Any else (dict,))
            if allowed and type(value) not in allowed:
                raise expected(" or ".join(kind.__name__ for kind in allowed), value)
            return value
        if annotation is str:
            return self._text(stored)
        if annotation is datetime:
            return _moment(stored)
        if get_origin(annotation) is tuple:
            item_type = get_args(annotation)[0]
            if item_type is Segment:
                return self._request(stored)
            return self._items(partial(self._value, item_type), stored)
        if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
            return self._record(annotation, stored)
        return _scalar(annotation, stored)

    def _items(self, read: Callable[[Any], T], stored: object) -> tuple[T, ...]:
        if not isinstance(stored, list):
            raise expected("a list", stored)
        self._item_count += len(stored)
        require_at_most(self._item_count, limits.MAX_ITEMS, "items")
        return tuple(_at(position, read, item) for position, item in enumerate(stored))

    def _text(self, stored: object) -> str:
        if type(stored) is not int or not 0 <= stored < len(self._texts):
            raise expected(f"the index of one of the {len(self._texts):,} texts", stored)
        self._expand(len(self._texts[stored]))
        return self._texts[stored]

    def _request(self, stored: Any) -> tuple[Segment, ...]:
        """A call's segments. There can be millions of these references, so they are checked in bulk."""
        if not isinstance(stored, list):
            raise expected("a list", stored)
        self._segment_uses += len(stored)
        require_at_most(self._segment_uses, limits.MAX_SEGMENT_USES, "uses of segments")
        if stored and (set(map(type, stored)) != {int} or min(stored) < 0 or max(stored) >= len(self._segments)):
            raise expected(f"indexes into the {len(self._segments):,} segments", stored)
        chars = sum(map(self._segment_chars.__getitem__, stored))
        require_at_most(chars, limits.MAX_TEXT_CHARS, "characters in one request")
        self._expand(chars)
        return tuple(map(self._segments.__getitem__, stored))

    def _expand(self, chars: int) -> None:
        self._expanded_chars += chars
        require_at_most(self._expanded_chars, limits.MAX_EXPANDED_CHARS, "characters once its texts are written out")

    def _free_form(self, depth: int, stored: object) -> Any:
        require_at_most(depth, limits.MAX_NESTING, "levels of nesting")
        if isinstance(stored, list):
            return list(self._items(partial(self._free_form, depth + 1), stored))
        if isinstance(stored, dict) and stored.keys() == {"text"}:
            return self._text(stored["text"])
        if isinstance(stored, dict) and stored.keys() == {"object"}:
            return dict(self._items(partial(self._pair, depth + 1), stored["object"]))
        if stored is None or isinstance(stored, int) or (isinstance(stored, float) and math.isfinite(stored)):
            return stored
        raise expected('a finite number, true, false, null, a list, {"text": ...} or {"object": ...}', stored)

    def _pair(self, depth: int, stored: object) -> tuple[str, Any]:
        if not isinstance(stored, list) or len(stored) != 2:
            raise expected("a key and a value", stored)
        return self._text(stored[0]), self._free_form(depth, stored[1])


def _at(step: str | int, read: Callable[[Any], T], stored: object) -> T:
    try:
        return read(stored)
    except Fault as fault:
        fault.steps.insert(0, step)
        raise


@cache
def _required_fields(record: type) -> set[str]:
    return {
        field.name
        for field in dataclasses.fields(record)
        if field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING
    }


def _stored_text(stored: object) -> str:
    if isinstance(stored, list) and all(isinstance(piece, str) for piece in stored):
        stored = "".join(stored)
    if not isinstance(stored, str):
        raise expected("a string", stored)
    require_at_most(len(stored), limits.MAX_TEXT_CHARS, "characters in one text")
    return stored


def _moment(stored: Any) -> datetime:
    with suppress(TypeError, ValueError):
        if (moment := datetime.fromisoformat(stored)).tzinfo is not None:
            return moment
    raise expected("a time with its zone, such as 2026-01-15T09:30:00+00:00", stored)


def _scalar(annotation: Any, stored: Any) -> Any:
    if annotation is bool:
        if not isinstance(stored, bool):
            raise expected("true or false", stored)
    elif annotation is int:
        if type(stored) is not int or not 0 <= stored <= _LARGEST_NUMBER:
            raise expected(f"a whole number from 0 to {_LARGEST_NUMBER:.0e}", stored)
    elif annotation is float:
        if isinstance(stored, bool) or not isinstance(stored, int | float) or not abs(stored) <= _LARGEST_NUMBER:
            raise expected(f"a number no larger than {_LARGEST_NUMBER:.0e}", stored)
    elif get_origin(annotation) is Literal:
        if stored not in get_args(annotation):
            raise expected(f"one of {', '.join(get_args(annotation))}", stored)
    else:
        raise TypeError(f"Run files have no form for a field of type {annotation}.")
    return stored
