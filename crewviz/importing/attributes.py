"""Reads a span's attributes, whose values come in whatever form an exporter left them."""

from __future__ import annotations

import ast
import json
import re
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from crewviz.model.limits import MAX_NESTING
from crewviz.model.run_file.codec import require_at_most

_REDACTED = "__REDACTED__"
_LONGEST_PYTHON_LITERAL = 10_000_000
_LARGEST_COUNT = 10**12
_NUMBERED = re.compile(r"(\d{1,9})\.(.+)", re.DOTALL)


class Attributes:
    """A span's attributes by their dotted names. Reading a value that was cut short sets `is_cut`."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = dict(_dotted(values))
        self.is_cut = False

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def get(self, *names: str) -> Any:
        """Return the value of the first of these attributes that the span has, or None."""
        name = next((name for name in names if name in self._values), None)
        self.is_cut |= f"{name}.truncated" in self._values
        return None if name is None else self._values[name]

    def text(self, *names: str) -> str:
        return text_of(self.get(*names))

    def count(self, *names: str) -> int | None:
        """Return a whole number, which a table may have made a float or a string."""
        with suppress(TypeError, ValueError):
            if 0 <= (number := float(self.get(*names))) < _LARGEST_COUNT:
                return int(number)
        return None

    def json(self, *names: str) -> Any:
        """Return a value that is written as JSON or as Python prints it. Of one that was cut, return what is left."""
        if not isinstance(value := self.get(*names), str):
            return value if value is not None else self.under(names[0]) or None
        if (whole := parsed(value)) is value and value.startswith(('{"', '[{"')):
            with suppress(ValueError):
                whole, self.is_cut = from_json(value, allow_partial="trailing-strings"), True
        if isinstance(whole, dict) and whole.get("_truncated") is True:  # CrewAI's wrapper for what it had to cut
            self.is_cut = True
            return Attributes({"value": whole.get("_preview")}).json("value")
        return whole

    def mapping(self, *names: str) -> dict[str, Any]:
        return value if isinstance(value := self.json(*names), dict) else {}

    def records(self, *names: str) -> list[dict[str, Any]]:
        return records_in(self.json(*names))

    def under(self, prefix: str) -> dict[str, Any]:
        """Return the attributes whose names continue this one, by the rest of their names."""
        return {name[len(prefix) + 1 :]: value for name, value in self._values.items() if name.startswith(f"{prefix}.")}

    def numbered(self, prefix: str) -> list[Attributes]:
        """Return the items of a list that is spread over `prefix.0.name`, `prefix.1.name` and so on."""
        if prefix in self._values:
            return list(map(Attributes, self.records(prefix)))
        items: defaultdict[int, dict[str, Any]] = defaultdict(dict)
        for name, value in self.under(prefix).items():
            if found := _NUMBERED.fullmatch(name):
                items[int(found[1])][found[2]] = value
        # Over its limit on attributes, OpenTelemetry drops the earliest.
        self.is_cut |= bool(items) and max(items) >= len(items)
        return [Attributes(items[number]) for number in sorted(items)]


def _dotted(values: Mapping[str, Any], prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield each attribute that has a value. A dataframe nests those that it does not know."""
    require_at_most(depth, MAX_NESTING, "levels of nesting")
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{name}.", depth + 1)
        elif value is not None and value != _REDACTED and value == value:  # NaN is a dataframe's empty cell.
            yield f"{prefix}{name}", value


def parsed(text: str) -> Any:
    """Return the value that a text holds as JSON, or as Python prints a list or a dict. Return any other text as is."""
    with suppress(ValueError):
        return json.loads(text)
    return python_literal(text) if text.startswith(("[{'", "{'")) else text


def python_literal(text: str) -> Any:
    """Return the value that Python printed as this text, or the text itself if it is no such value."""
    if len(text) <= _LONGEST_PYTHON_LITERAL:
        with warnings.catch_warnings(), suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            warnings.simplefilter("ignore")
            return ast.literal_eval(text)
    return text


def text_of(value: Any) -> str:
    """Return a value that should be text, or "" if it is not. Equal texts become one object, as spans repeat them."""
    return sys.intern(value) if isinstance(value, str) and value != _REDACTED else ""


def records_in(value: Any) -> list[dict[str, Any]]:
    """Return the objects in a value that should be a list of them."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def texts_in(value: Any) -> tuple[str, ...]:
    """Return the strings in a value that should be a list of them."""
    return tuple(item for item in value if isinstance(item, str)) if isinstance(value, list) else ()
