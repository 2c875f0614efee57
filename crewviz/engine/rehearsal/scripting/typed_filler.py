"""Filler that is valid for a pydantic model or a JSON schema, and the test of whether a scripted answer is."""

from __future__ import annotations

import json
import math
import random
import re
from collections.abc import Callable
from contextvars import ContextVar
from itertools import chain
from typing import Any

from pydantic import BaseModel, RootModel
from rstr.xeger import Xeger

from crewviz.analysis.tokens import count_tokens
from crewviz.engine.plain_values import compact_json
from crewviz.engine.rehearsal.scripting.filler import filler, town

_FORMATS = {
    "date": "2025-01-15",
    "date-time": "2025-01-15T09:30:00Z",
    "time": "09:30:00",
    "duration": "PT1H",
    "email": "someone@example.com",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
    "uuid4": "00000000-0000-4000-8000-000000000000",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
}
_LIST_LENGTH = 2
_DEEPEST_OPTIONAL_PART = 4
_DEEPEST = 40
_CORRECTIONS = 8
_PLAINER = ((lambda slot: 1, False), (lambda slot: 3, True))
"""For validators that refuse filler: the size of each text, and whether to prefer the model's own values."""

# What the last word of a field's name says of its value.
_ADDRESSES = ("url", "uri", "link", "href", "website", "homepage")
_SHORT = (
    *("name", "title", "heading", "headline", "id", "slug", "label", "tag", "keyword", "category", "type", "status"),
    *("town", "city", "country", "location", "destination", "author", "company", "language", "currency", "filename"),
)
_TROUBLE = ("error", "exception")

says_no: ContextVar[bool] = ContextVar("crewviz_says_no", default=False)
"""Whether filler makes each boolean false and each optional field null, to take a step's other branches."""


def parse_answer(model: type[BaseModel], text: str) -> BaseModel:
    """Parse text into the model, allowing prose or a code fence around the JSON, as CrewAI does.

    Raises `ValueError` if it does not fit.
    """
    start, end = text.find("{"), text.rfind("}")
    is_wrapped = 0 <= start < end and not text.lstrip().startswith("[")
    return model.model_validate_json(text[start : end + 1] if is_wrapped else text)


def typed_filler(model: type[BaseModel], tokens: int, title: str, seed: str) -> str:
    """Return filler JSON for `model`, as near to `tokens` as its free text fields allow.

    Custom validators may still refuse it.
    """
    schema = model.model_json_schema()
    text = json_filler(schema, tokens, title, seed)
    plainer = (_Builder(schema, title, seed, size_of, own_values) for size_of, own_values in _PLAINER)
    for candidate in chain([text], (builder.json() for builder in plainer)):
        try:
            parse_answer(model, candidate)
        except Exception:  # a validator of the user's can raise anything
            continue
        return candidate
    return text


def json_filler(schema: dict[str, Any], tokens: int, title: str, seed: str, *, stretches: bool = True) -> str:
    """Return filler JSON that fits a schema, as near to `tokens` as its free text fields allow.

    A field such as a name or a title stays short. With `stretches` it grows too, if no other field can.
    """

    def build(spare: int, slots: int, keeps_short: bool) -> tuple[str, int]:
        """Return JSON with `spare` tokens shared among its free text fields, and the number of those."""
        each, extra = divmod(spare, slots or 1)
        builder = _Builder(schema, title, seed, lambda slot: 1 + each + (slot < extra), keeps_short=keeps_short)
        return builder.json(), builder.free_texts

    keeps_short = True
    text, slots = build(0, 0, keeps_short)
    if stretches and (not slots or count_tokens(text) > tokens):
        text, slots = build(0, 0, keeps_short := False)
    spare = 0
    # Quotes merge with their neighbours into single tokens, so the size is corrected rather than computed.
    for tries_left in reversed(range(_CORRECTIONS if slots else 0)):
        short_by = tokens - count_tokens(text)
        if short_by == 0 or (short_by < 0 and spare == 0):
            break
        if tries_left < _CORRECTIONS - 2 and count_tokens(spaced := f"{text[0]} {text[1:]}") == tokens:
            return spaced
        text, _ = build(spare := max(spare + short_by, 0), slots, keeps_short)
    return text


def unchecked_instance(model: type[BaseModel], text: str) -> BaseModel:
    """Build an instance of the model from JSON without running its validators."""
    value = json.loads(text)
    return model.model_construct(value) if issubclass(model, RootModel) else model.model_construct(**value)


class _Builder:
    """A maker of values that fit a JSON schema.

    `size_of` gives the tokens for each free text field, by its number. With `own_values` it prefers the model's own
    examples and defaults. With `keeps_short`, a field such as a name is no free text.
    """

    def __init__(
        self,
        root: dict[str, Any],
        title: str,
        seed: str,
        size_of: Callable[[int], int],
        own_values: bool = False,
        keeps_short: bool = False,
    ) -> None:
        self._root = root
        self._keeps_short = keeps_short
        self._noun = ""
        """The last word in the name of the field that is being filled, in the singular."""
        self._definitions = root.get("$defs") or root.get("definitions", {})
        self._title = title
        self._seed = seed
        self._size_of = size_of
        self._own_values = own_values
        self._rng = random.Random(seed)
        self.free_texts = 0

    def json(self) -> str:
        """Make up a value that fits the whole schema, as JSON."""
        return compact_json(self.value(self._root, 0))

    def value(self, schema: Any, depth: int) -> Any:
        """Make up a value that fits this part of the schema."""
        if depth > _DEEPEST:
            return None
        schema = schema if isinstance(schema, dict) else {}
        if self._own_values and (own := schema.get("examples") or ([schema["default"]] if "default" in schema else ())):
            return own[0]
        if "$ref" in schema:
            return self.value(self._definitions.get(schema["$ref"].rpartition("/")[2]), depth)
        if "const" in schema:
            return schema["const"]
        if "enum" in schema:
            return self._rng.choice(schema["enum"])
        if options := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            real = [option for option in options if option.get("type") != "null"]
            is_left_out = depth > _DEEPEST_OPTIONAL_PART or self._noun in _TROUBLE or says_no.get()
            give_up = len(real) < len(options) and is_left_out
            return None if give_up or not real else self.value(real[0], depth + 1)
        match schema.get("type"):
            case "object":
                return self._object(schema, depth + 1)
            case "array":
                return self._array(schema, depth + 1)
            case "integer" | "number":
                return self._number(schema)
            case "boolean":
                return (self._noun in _TROUBLE) == says_no.get()
            case "null":
                return None
        return self._string(schema)

    def _object(self, schema: dict[str, Any], depth: int) -> dict[str, Any]:
        """Make up an object with every property of the schema, or with its fewest allowed keys if it names none."""
        if "properties" in schema:
            return {name: self._field(name, part, depth) for name, part in schema["properties"].items()}
        if depth > _DEEPEST_OPTIONAL_PART and not schema.get("minProperties"):
            return {}
        numbers = range(1, max(schema.get("minProperties", 1), 1) + 1)
        keys = [
            self.value(schema["propertyNames"], depth) if "propertyNames" in schema else number for number in numbers
        ]
        return {str(key): self.value(schema.get("additionalProperties"), depth) for key in keys}

    def _field(self, name: str, schema: Any, depth: int) -> Any:
        """Make up the value of a named field."""
        words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name) or [""]
        last = words[-1].lower()
        self._noun = last if last in _SHORT else re.sub(r"ies$", "y", last).removesuffix("s")
        return self.value(schema, depth)

    def _array(self, schema: dict[str, Any], depth: int) -> list[Any]:
        """Make up a short list within the schema's limits on length."""
        if "prefixItems" in schema:
            return [self.value(part, depth) for part in schema["prefixItems"]]
        wanted = 0 if depth > _DEEPEST_OPTIONAL_PART else _LIST_LENGTH
        length = max(schema.get("minItems", 0), min(wanted, schema.get("maxItems", wanted)))
        return [self.value(schema.get("items"), depth) for _ in range(length)]

    def _number(self, schema: dict[str, Any]) -> float:
        """Pick a number within the schema's bounds."""
        low = schema.get("minimum", schema.get("exclusiveMinimum"))
        high = schema.get("maximum", schema.get("exclusiveMaximum"))
        whole = schema["type"] == "integer"
        span = 100 if whole else 1
        if low is None:
            low = 0 if high is None or high > 0 else high - span
        high = low + span if high is None else high
        if not whole and "multipleOf" not in schema:
            value = float(low + (high - low) * self._rng.randint(10, 90) / 100)
            return round(value, 2) if low < round(value, 2) < high else value
        step = schema.get("multipleOf", 1)
        first = math.floor(low / step) + 1 if "exclusiveMinimum" in schema else math.ceil(low / step)
        last = math.ceil(high / step) - 1 if "exclusiveMaximum" in schema else math.floor(high / step)
        return step * self._rng.randint(first, max(first, last))  # type: ignore[no-any-return]

    def _string(self, schema: dict[str, Any]) -> str:
        """Make up a string in the schema's format or pattern, or else filler within its limits on length."""
        if schema.get("format") in _FORMATS:
            return _FORMATS[schema["format"]]
        if "pattern" in schema:
            return str(Xeger(self._rng).xeger(schema["pattern"]))
        longest = schema.get("maxLength")
        if self._noun in (*_ADDRESSES, "email"):
            name = town(f"{self._seed}/{self._rng.random()}").lower()
            text = (f"{name}@example.com" if self._noun == "email" else f"https://example.com/{name}")[:longest]
        elif self._noun == "date":
            text = _FORMATS["date"][:longest]
        elif self._noun in _SHORT and self._keeps_short:
            text = town(f"{self._seed}/{self._rng.random()}")[:longest]
        elif longest is None:
            slot, self.free_texts = self.free_texts, self.free_texts + 1
            text = filler(self._size_of(slot), self._title if slot == 0 else "", f"{self._seed}/{slot}")
        else:
            text = filler(12, "", f"{self._seed}/{self._rng.random()}")[:longest]
        return text.ljust(schema.get("minLength", 0), ".")
