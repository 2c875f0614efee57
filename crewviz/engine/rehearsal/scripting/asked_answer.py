"""Filler in the form and of the length that a task asks for in words."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from crewviz.analysis.tokens import count_tokens
from crewviz.engine import compat
from crewviz.engine.rehearsal.scripting.asked_json import Schema, asked_schema
from crewviz.engine.rehearsal.scripting.filler import filler
from crewviz.engine.rehearsal.scripting.typed_filler import json_filler
from crewviz.engine.request import Request

_FIGURE = r"[1-9]\d{0,2},\d{3}|[1-9]\d{0,4}"
_LENGTH = re.compile(
    r"(?P<most>(?:under|below|within|up to|at most|max(?:imum)?\.?(?: of)?|(?:less|fewer|no more|no longer) than"
    r"|not exceed(?:ing)?):? )?(?P<least>(?:at least|min(?:imum)?\.?(?: of)?|over|more than):? )?"
    rf"(?<![\d,.])(?P<low>{_FIGURE})(?:\s*(?:-|–|to|and)\s*(?P<high>{_FIGURE}))?(?P<plus>\+)?[ -]"
    r"(?P<unit>word|character)s?\b(?P<after> or (?:less|fewer)| max| limit)?",
    re.I,
)
# A length is that of a part if its sentence is an item of a list, or goes on to the answer's parts.
_OF_A_PART = re.compile(
    r"^\s*(?:[-*•]|\d+\))\s(?!.*\b(?:length|total)\b)|\b(?:each|per|every|includ\w+|with an?|plus)\b", re.I
)
_NAMES_A_PART = re.compile(r"\b(?:title|headline|heading|subject|sentences|paragraphs of|meta|intro\w*)\b", re.I)
_FEWEST_CHARACTERS = 40
_TOKENS_A_WORD = 1.5
_LONGEST_READ = 20_000


class Length(NamedTuple):
    """A length that a task's text gives for its answer."""

    size: int
    unit: str
    is_limit: bool
    is_minimum: bool


class AskedAnswer(NamedTuple):
    """What a task's text says of its answer: the shape of its JSON and its length, where it gives them."""

    schema: Schema | None
    length: Length | None

    def size(self, usual: int, title: str) -> int:
        """Return the tokens of filler that has the length asked for, or `usual` if that satisfies the task."""
        if (length := self.length) is None:
            return usual
        measure: Callable[[str], int] = (lambda text: len(text.split())) if length.unit == "word" else len
        has = measure(filler(usual, title, title))
        if (length.is_limit and has <= length.size) or (length.is_minimum and has >= length.size):
            return usual
        tokens = usual
        for _ in range(2):
            tokens = max(1, round(tokens * length.size / has))
            has = measure(filler(tokens, title, title))
        while length.is_limit and has > length.size and tokens > 1:
            has = measure(filler(tokens := tokens - 1 - tokens // 500, title, title))
        while length.is_minimum and has < length.size:
            has = measure(filler(tokens := tokens + 1 + tokens // 500, title, title))
        return tokens

    def size_of_json(self, usual: int) -> int:
        """Return the tokens for an answer in JSON. A short length there is more likely that of one field."""
        is_long = self.length and self.length.unit == "word" and not self.length.is_limit
        return max(usual, round(self.length.size * _TOKENS_A_WORD)) if self.length and is_long else usual

    def text(self, tokens: int, title: str, *, must_fill: bool) -> str:
        """Return filler of this size. JSON with only short fields stays short, unless it `must_fill` the size."""
        if self.schema is None:
            return filler(tokens, title, title)
        text = json_filler(self.schema, tokens, title, title, stretches=must_fill)
        if must_fill and count_tokens(text) < tokens and "properties" in self.schema:
            roomy = {**self.schema, "properties": {**self.schema["properties"], "notes": {"type": "string"}}}
            text = json_filler(roomy, tokens, title, title)
        return filler(tokens, title, title) if must_fill and count_tokens(text) != tokens else text


def asked_of(task: Any, request: Request) -> AskedAnswer:
    """Read what a task asks of its answer, from its own text and its model's `response_format`."""
    expected, description = (str(getattr(task, name, None) or "") for name in ("expected_output", "description"))
    # Inputs may hold the user's data, which asks for nothing. They may also hold a figure, as in "{length} words".
    written = compat.AS_WRITTEN["description"].of(task) or description
    if not expected and request.from_agent is None and len(request.messages) > 1:
        written = description = f"{request.text(0)}\n{description}"
    schema = asked_schema(_ends_of(expected), _ends_of(written))
    if isinstance(wanted := getattr(request.llm, "response_format", None), dict) and "json" in str(wanted.get("type")):
        given = (wanted.get("json_schema") or {}).get("schema")
        schema = given or schema or asked_schema("JSON", _ends_of(written))
    return AskedAnswer(schema, _length_in(_ends_of(expected)) or _length_in(_ends_of(description)))


def _ends_of(text: str) -> str:
    """Return a text without the middle of a very long one, where there is data and no instruction."""
    return text if len(text) <= 2 * _LONGEST_READ else f"{text[:_LONGEST_READ]}\n{text[-_LONGEST_READ:]}"


def _length_in(text: str) -> Length | None:
    """Return the greatest length that the text gives for a whole answer, or None."""
    lengths = []
    for sentence in re.split(r"(?<=[a-z)])[.!?]\s|\n", text):
        for found in _LENGTH.finditer(sentence):
            around = sentence[: found.end() + len(" for each")]
            if _OF_A_PART.search(around) or _NAMES_A_PART.search(around):
                continue
            low, high = (int(figure.replace(",", "")) for figure in (found["low"], found["high"] or found["low"]))
            is_limit, unit = bool(found["most"] or found["after"]), found["unit"].lower()
            is_minimum = bool(found["least"] or found["plus"]) and not is_limit
            if unit == "word" or low >= _FEWEST_CHARACTERS:  # "3 characters" are people.
                lengths.append(
                    Length((low + high) // 2, unit, is_limit or (unit != "word" and not is_minimum), is_minimum)
                )
    return max(lengths, key=lambda length: (length.unit == "word", length.size), default=None)
