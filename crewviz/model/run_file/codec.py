"""Converts a `Trace` to JSON values and back.

Each distinct text and segment is stored once. Decoding trusts nothing, and `document` turns each `Fault` or `OverLimit`
into a `RunFileError` that names the file.
"""

from __future__ import annotations

import dataclasses
import math
import re
import reprlib
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import cache, partial
from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from crewviz.model import limits
from crewviz.model.calls import Segment
from crewviz.model.errors import InputError
from crewviz.model.trace import Trace

# JSON reads a high surrogate followed by a low one as a single character, so a text is stored in pieces cut there.
_SURROGATE_PAIR = re.compile(r"[\ud800-\udbff][\udc00-\udfff]")
T = TypeVar("T")
# Exact in a browser's floating point, and far from overflowing when summed or multiplied.
_LARGEST_NUMBER = 10**15


class Fault(Exception):
    """A value that the format does not allow. Each enclosing list or record adds its step as the fault rises."""

    def __init__(self, problem: str, *steps: str | int) -> None:
        super().__init__(problem)
        self.problem = problem
        self.steps = list(steps)

    def __str__(self) -> str:
        place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.steps).lstrip(".")
        return f"{place if len(place) < 100 else place[:100] + '...'} {self.problem}".strip()


class OverLimit(Exception):
    """A well-formed run that is too big."""


def expected(wanted: str, found: object) -> Fault:
    """Return a `Fault` that says what a value should be, and what it is."""
    return Fault(f"should be {wanted}, but is {reprlib.repr(found):.80}")


def require_at_most(amount: int, limit: int, unit: str) -> None:
    """Raise `OverLimit` if the amount is over the limit."""
    if amount > limit:
        raise OverLimit(f"it has more than {limit:,} {unit}")


def encode(trace: Trace) -> dict[str, Any]:
    """Return a trace as JSON values: a table of texts, a table of segments, and the run that refers to both."""
    encoder = _Encoder()
    run = encoder.record(trace)
    segments = [encoder.record(segment) for segment in encoder.segments]
    return {"texts": [_split_surrogate_pairs(text) for text in encoder.texts], "segments": segments, "run": run}


class _Encoder:
    """A writer of records as JSON values, which collects their distinct texts and segments."""

    def __init__(self) -> None:
        self.texts: dict[str, int] = {}
        self.segments: dict[Segment, int] = {}

    def record(self, record: Any) -> dict[str, Any]:
        """Encode a dataclass as an object with one entry for each field."""
        kind: type = type(record)
        return {name: self._value(getattr(record, name), shape) for name, shape in _field_types(kind).items()}

    def _value(self, value: Any, annotation: Any) -> Any:
        """Encode a value as its field's annotation demands."""
        if value is None:
            return None
        annotation = _without_none(annotation)
        if annotation is str:
            return self._text(value)
        if annotation is datetime:
            return value.isoformat()
        if _is_free_form(annotation):
            return self._free_form(value, depth=0)
        if get_origin(annotation) is tuple:
            item_type = get_args(annotation)[0]
            if item_type is Segment:
                return [self.segments.setdefault(segment, len(self.segments)) for segment in value]
            return [self._value(item, item_type) for item in value]
        return self.record(value) if dataclasses.is_dataclass(value) else value

    def _text(self, text: str) -> int:
        """Return a text's index in the table, adding the text if it is new."""
        return self.texts.setdefault(text, len(self.texts))

    def _free_form(self, value: Any, depth: int) -> Any:
        """Encode a JSON value of any shape, tagging texts and objects so that an index is not taken for a number."""
        require_at_most(depth, limits.MAX_NESTING, "levels of nesting")
        if isinstance(value, str):
            return {"text": self._text(value)}
        if isinstance(value, dict):
            pairs = value.items()
            return {"object": [[self._text(key), self._free_form(item, depth + 1)] for key, item in pairs]}
        if isinstance(value, list | tuple):
            return [self._free_form(item, depth + 1) for item in value]
        return value


def _split_surrogate_pairs(text: Any) -> Any:
    """Return the text, or a list of its parts if JSON would merge two adjacent surrogates in it."""
    if not isinstance(text, str) or text.isascii():
        return text
    cuts = [pair.start() + 1 for pair in _SURROGATE_PAIR.finditer(text)]
    return [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)] if cuts else text


def decode(document: dict[str, Any]) -> Trace:
    """Build a trace from a run file's JSON, checking each value against its field's annotation.

    Raises `Fault` or `OverLimit`.
    """
    return _Decoder().trace(document)


class _Decoder:
    """A reader of one run file's JSON, which keeps count of its size against the limits."""

    def __init__(self) -> None:
        self._texts: tuple[str, ...] = ()
        self._segments: tuple[Segment, ...] = ()
        self._segment_chars: list[int] = []
        self._item_count = self._segment_uses = self._expanded_chars = 0

    def trace(self, document: dict[str, Any]) -> Trace:
        self._texts = _read_at("texts", partial(self._items, _stored_text), document.get("texts"))
        read_segment = partial(self._record, Segment)
        segments = _read_at("segments", partial(self._items, read_segment), document.get("segments"))
        shared: dict[Segment, Segment] = {}
        self._segments = tuple(shared.setdefault(segment, segment) for segment in segments)
        self._segment_chars = [len(segment.text) + len(segment.label) for segment in segments]
        trace: Trace = _read_at("run", partial(self._record, Trace), document.get("run"))
        return trace

    def _record(self, record: type, stored: object) -> Any:
        """Build a dataclass from a stored object, refusing unknown and missing fields."""
        if not isinstance(stored, dict):
            raise expected("an object", stored)
        types = _field_types(record)
        if unknown := stored.keys() - types.keys():
            raise Fault(f"has the unknown field {reprlib.repr(min(unknown))}")
        if missing := _required_fields(record) - stored.keys():
            raise Fault(f"lacks the field {min(missing)!r}")
        values = {name: _read_at(name, partial(self._value, types[name]), value) for name, value in stored.items()}
        try:
            return record(**values)
        except InputError as error:
            raise Fault(f"is not usable ({error})") from None

    def _value(self, annotation: Any, stored: object) -> Any:
        """Decode a stored value as the annotation demands."""
        members = _union_members(annotation)
        if stored is None and type(None) in members:
            return None
        annotation = _without_none(annotation)
        if _is_free_form(annotation):
            value = self._free_form(0, stored)
            allowed = members or (() if annotation is Any else (dict,))
            if allowed and type(value) not in allowed:
                raise expected(" or ".join(kind.__name__ for kind in allowed), value)
            return value
        if annotation is str:
            return self._text(stored)
        if annotation is datetime:
            return _stored_time(stored)
        if get_origin(annotation) is tuple:
            item_type = get_args(annotation)[0]
            if item_type is Segment:
                return self._call_segments(stored)
            return self._items(partial(self._value, item_type), stored)
        if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
            return self._record(annotation, stored)
        return _scalar(annotation, stored)

    def _items(self, read: Callable[[Any], T], stored: object) -> tuple[T, ...]:
        """Decode each item of a stored list with `read`."""
        if not isinstance(stored, list):
            raise expected("a list", stored)
        self._item_count += len(stored)
        require_at_most(self._item_count, limits.MAX_ITEMS, "items")
        return tuple(_read_at(position, read, item) for position, item in enumerate(stored))

    def _text(self, stored: object) -> str:
        """Return the text that a stored index refers to."""
        if type(stored) is not int or not 0 <= stored < len(self._texts):
            raise expected(f"the index of one of the {len(self._texts):,} texts", stored)
        self._count_chars(len(self._texts[stored]))
        return self._texts[stored]

    def _call_segments(self, stored: Any) -> tuple[Segment, ...]:
        """Return the segments that a call's stored indexes refer to.

        There can be millions of indexes, so they are checked in bulk.
        """
        if not isinstance(stored, list):
            raise expected("a list", stored)
        self._segment_uses += len(stored)
        require_at_most(self._segment_uses, limits.MAX_SEGMENT_USES, "uses of segments")
        if stored and (set(map(type, stored)) != {int} or min(stored) < 0 or max(stored) >= len(self._segments)):
            raise expected(f"indexes into the {len(self._segments):,} segments", stored)
        chars = sum(map(self._segment_chars.__getitem__, stored))
        require_at_most(chars, limits.MAX_TEXT_CHARS, "characters in one request")
        self._count_chars(chars)
        return tuple(map(self._segments.__getitem__, stored))

    def _count_chars(self, chars: int) -> None:
        """Add to the count of characters that the run would have written out, and enforce the limit."""
        self._expanded_chars += chars
        require_at_most(self._expanded_chars, limits.MAX_EXPANDED_CHARS, "characters once its texts are written out")

    def _free_form(self, depth: int, stored: object) -> Any:
        """Decode a JSON value of any shape, such as an input, in which texts and objects are tagged."""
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
        """Decode one key and value of a free-form object."""
        if not isinstance(stored, list) or len(stored) != 2:
            raise expected("a key and a value", stored)
        return self._text(stored[0]), self._free_form(depth, stored[1])


def _read_at(step: str | int, read: Callable[[Any], T], stored: object) -> T:
    """Return `read(stored)`, adding this field name or index to the path of any `Fault`."""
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
    """Return one entry of the table of texts, joining it if it was stored in parts."""
    if isinstance(stored, list) and all(isinstance(piece, str) for piece in stored):
        stored = "".join(stored)
    if not isinstance(stored, str):
        raise expected("a string", stored)
    require_at_most(len(stored), limits.MAX_TEXT_CHARS, "characters in one text")
    return stored


def _stored_time(stored: Any) -> datetime:
    """Parse a stored ISO time, which must have a time zone."""
    with suppress(TypeError, ValueError):
        if (moment := datetime.fromisoformat(stored)).tzinfo is not None:
            return moment
    raise expected("a time with its zone, such as 2026-01-15T09:30:00+00:00", stored)


def _scalar(annotation: Any, stored: Any) -> Any:
    """Check a stored boolean, number or literal against its annotation, and return it."""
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


@cache
def _field_types(record: type) -> dict[str, Any]:
    """Return the resolved annotation of each field of a dataclass."""
    return get_type_hints(record)


@cache
def _union_members(annotation: Any) -> tuple[Any, ...]:
    """Return the members of a union, or nothing for any other annotation."""
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else ()


@cache
def _without_none(annotation: Any) -> Any:
    """Return `X` for `X | None`, and `Any` for a union of several kinds of value, such as a graph node's id."""
    members = [member for member in _union_members(annotation) or [annotation] if member is not type(None)]
    return members[0] if len(members) == 1 else Any


@cache
def _is_free_form(annotation: Any) -> bool:
    """Return whether the annotation leaves it open if a stored number is a number or the index of a text."""
    return annotation is Any or get_origin(annotation) is dict
