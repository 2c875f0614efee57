"""Filler that is valid for a pydantic model, and the test of whether a scripted answer is."""

from __future__ import annotations

import json
import math
import random
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, RootModel
from rstr.xeger import Xeger

from crewviz.analysis.tokens import count_tokens
from crewviz.engine.rehearsal.scripting.filler import filler
from crewviz.engine.request import compact_json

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

    def build(size_of: Callable[[int], int], own_values: bool = False) -> tuple[str, int]:
        """Return JSON that fits the schema, and the number of free text fields in it."""
        builder = _Builder(schema, title, seed, size_of, own_values)
        return compact_json(builder.value(schema, 0)), builder.free_texts

    smallest, slots = build(lambda slot: 1)
    text, spare = smallest, 0
    # Quotes merge with their neighbours into single tokens, so the size is corrected rather than computed.
    for _ in range(3 if slots else 0):
        if (short_by := tokens - count_tokens(text)) == 0:
            break
        spare = max(spare + short_by, 0)
        each, extra = divmod(spare, slots)
        text, _ = build(lambda slot: 1 + each + (slot < extra))  # noqa: B023 (used at once)
    for candidate in (text, smallest, build(lambda slot: 3, own_values=True)[0]):
        try:
            parse_answer(model, candidate)
        except Exception:  # a validator of the user's can raise anything
            continue
        return candidate
    return text


def unchecked_instance(model: type[BaseModel], text: str) -> BaseModel:
    """Build an instance of the model from JSON without running its validators."""
    value = json.loads(text)
    return model.model_construct(value) if issubclass(model, RootModel) else model.model_construct(**value)


class _Builder:
    """A maker of values that fit a JSON schema.

    `size_of` gives the tokens for each free text field, by its number. With `own_values` it prefers the model's own
    examples and defaults.
    """

    def __init__(
        self, root: dict[str, Any], title: str, seed: str, size_of: Callable[[int], int], own_values: bool
    ) -> None:
        self._definitions = root.get("$defs", {})
        self._title = title
        self._seed = seed
        self._size_of = size_of
        self._own_values = own_values
        self._rng = random.Random(seed)
        self.free_texts = 0

    def value(self, schema: Any, depth: int) -> Any:
        """Make up a value that fits this part of the schema."""
        if depth > _DEEPEST:
            return None
        schema = schema if isinstance(schema, dict) else {}
        if self._own_values and (own := schema.get("examples") or ([schema["default"]] if "default" in schema else ())):
            return own[0]
        if "$ref" in schema:
            return self.value(self._definitions[schema["$ref"].rpartition("/")[2]], depth)
        if "const" in schema:
            return schema["const"]
        if "enum" in schema:
            return self._rng.choice(schema["enum"])
        if options := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            real = [option for option in options if option.get("type") != "null"]
            give_up = len(real) < len(options) and depth > _DEEPEST_OPTIONAL_PART
            return None if give_up or not real else self.value(real[0], depth + 1)
        match schema.get("type"):
            case "object":
                return self._object(schema, depth + 1)
            case "array":
                return self._array(schema, depth + 1)
            case "integer" | "number":
                return self._number(schema)
            case "boolean":
                return True
            case "null":
                return None
        return self._string(schema)

    def _object(self, schema: dict[str, Any], depth: int) -> dict[str, Any]:
        """Make up an object with every property of the schema, or with its fewest allowed keys if it names none."""
        if "properties" in schema:
            return {name: self.value(part, depth) for name, part in schema["properties"].items()}
        if depth > _DEEPEST_OPTIONAL_PART and not schema.get("minProperties"):
            return {}
        numbers = range(1, max(schema.get("minProperties", 1), 1) + 1)
        keys = [
            self.value(schema["propertyNames"], depth) if "propertyNames" in schema else number for number in numbers
        ]
        return {str(key): self.value(schema.get("additionalProperties"), depth) for key in keys}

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
        if longest is None:
            slot, self.free_texts = self.free_texts, self.free_texts + 1
            text = filler(self._size_of(slot), self._title if slot == 0 else "", f"{self._seed}/{slot}")
        else:
            text = filler(12, "", f"{self._seed}/{self._rng.random()}")[:longest]
        return text.ljust(schema.get("minLength", 0), ".")
