"""Reads one sampled answer for what can be compared: its details, its tool calls, its values and its form."""

from __future__ import annotations

import json
import re
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from crewviz.analysis.matching.details import Details
from crewviz.analysis.tool_use import requests_in
from crewviz.analysis.trial.requests import Request
from crewviz.analysis.wording import quote

_LONGEST_VALUE, _MOST_WORDS_OF_A_LABEL = 40, 4
_FENCED = re.compile(r"```\w*(.*?)(?:```|\Z)", re.DOTALL)
_NEGATIVE = re.compile(r"(?<![\w-])[-\u2212]\d+")


class Trait(NamedTuple):
    """Something about an answer, other than its words, that another answer may share."""

    kind: Literal["tool", "value", "form"]
    key: Hashable
    words: str
    """To go before "is in 5 of 5 answers"."""


class SampledAnswer:
    """One reply of the model to one request."""

    def __init__(self, reply: str, request: Request) -> None:
        # CrewAI stops a model that is offered tools as text before it makes up their results.
        reply = reply.partition("\nObservation:")[0]
        self.tool_calls = requests_in(replace(request.call, reply=reply))
        self.text = reply if self.tool_calls else reply.rpartition("Final Answer:")[2].strip()
        self.details = Details(self.text)
        self.words = self.details.words.union(_NEGATIVE.findall(self.text))
        self.traits = set(self._traits(request))

    def _traits(self, request: Request) -> Iterator[Trait]:
        for name, arguments in self.tool_calls:
            yield Trait("tool", name, f"A call of {quote(name)}")
            for path, value in _short_values(_parsed(arguments)):
                yield Trait("tool", (name, path, value), f"A call of {quote(name)} with {quote(f'{path}: {value}')}")
        if self.tool_calls:
            return
        if any(segment.kind == "tools" for segment in request.call.segments):
            yield Trait("form", "no tool", "A reply with no tool call")
        parsed = _parsed(self.text)
        for path, value in _short_values(parsed):
            yield Trait("value", (path, value), quote(f"{path}: {value}"))
        if request.answer_schema and _fits(parsed, request.answer_schema):
            yield Trait("form", "valid", "JSON that fits the output model")
        if parsed is None and 0 < len(words := re.findall(r"\w+", self.text.casefold())) <= _MOST_WORDS_OF_A_LABEL:
            yield Trait("form", tuple(words), f"The bare answer {quote(' '.join(words))}")


def _parsed(text: str) -> Any:
    """Return the JSON that a text is, or that its first code fence holds, or None."""
    for candidate in (text, *_FENCED.findall(text)[:1]):
        with suppress(ValueError, RecursionError):
            return json.loads(candidate)
    return None


def _short_values(value: object, path: str = "") -> Iterator[tuple[str, str]]:
    """Yield each short value in some JSON, with the keys that lead to it."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _short_values(item, f"{path}.{key}".lstrip("."))
    elif isinstance(value, list):
        for item in value:
            yield from _short_values(item, path)
    elif path and len(text := value if isinstance(value, str) else json.dumps(value)) <= _LONGEST_VALUE:
        yield path, text.casefold()


def _fits(value: object, schema: dict[str, Any]) -> bool:
    from jsonschema import Draft202012Validator
    from referencing import Registry

    # An empty registry fetches nothing that the schema refers to.
    try:
        return bool(Draft202012Validator(schema, registry=Registry()).is_valid(value))
    except Exception:  # A schema that cannot be read says nothing, and must not cost what has been paid for.
        return False
