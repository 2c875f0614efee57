"""Reads the shape of the JSON that a task asks for in words, as a JSON schema."""

from __future__ import annotations

import re
from typing import Any

Schema = dict[str, Any]

_ASKS = re.compile(
    r"\b(?:return|respond|reply|answer|output|give|provide|produce|format|emit|only|strict|valid)\w*\b"
    r"(?:(?!\b(?:this|these|given|from|about|following|below|above)\b)[^.\n]){0,80}?(?<![.\w])json\b"
    r"|\b(?:as|in|into) (?:an? |the following |this )?json\b|\bjson (?:only|with)\b",
    re.I,
)
_NAMES_JSON = re.compile(r"(?<![.\w])json\b", re.I)
_REFUSES = re.compile(r"\b(?:no|not|never|without|avoid|don't|than|of)\b(?: (?!but|only|just|except)\w+){0,3} $", re.I)
_IS_ONLY_A_PART = re.compile(
    r"\b(?:markdown|report|article|essay|guide|code|documentation)\b.*\b(?:on|about|includ\w+)\b"
)
_EXAMPLE = re.compile(r"""(?:\[\s*)?\{+\s*(?:"[^"\n]+"|'[^'\n]+'|\w+)\s*:|\[\s*["']""")
_TOKEN = re.compile(
    r""""(?:\\.|[^"\\])*"|'[^'\n]*'|<[^<>\n]*>|\([^()\n]*\)|(?://|#)[^\n]*|[{}\[\]:,\n]|[^\s{}\[\]:,]+"""
)
_LIST_OF_KEYS = re.compile(r"\b(?:keys?|fields?|properties|attributes|containing|with)\b:?", re.I)
_KEY_ON_A_LINE = re.compile(r"""^\s*(?:[-*•]|\d+[.)])?\s*[*`"']*([a-z_]\w*)[*`"']*\s*(?:[:(]| - )(.*)""", re.M)
_QUOTED_KEY = re.compile(r"""[`"'](\w+)[`"']\s*(\([^()]*\))?""")
_BARE_KEY = re.compile(r"(?:^|,|\band\b)\s*(?:and )?(\w+)\s*(\([^()]*\))?\s*(?=,|\band\b|\.|$)")
_CHOICE = re.compile(r"""["'<]?([\w-]+)["'>]?(?:\s*(?:\||/|\bor\b)\s*["']?[\w-]+["'>]?)+""")
_RANGE = re.compile(r"(\d+(?:\.\d+)?)\s*(?:-|–|to|and)\s*(\d+(?:\.\d+)?)")
_LONGEST_EXAMPLE = 6000
_DEEPEST = 12


def asked_schema(expected: str, description: str) -> Schema | None:
    """Return a schema for the JSON that a task's expected output or description asks for, or None if neither does."""
    is_example = _EXAMPLE.match(expected.strip().strip("`")) is not None
    asks = [
        (text, found.end())
        for text, pattern in ((expected, _NAMES_JSON), (description, _ASKS))
        for found in pattern.finditer(text)
        if _is_a_request(text[max(found.end() - 120, 0) : found.end() - len("json")])
    ]
    if not asks and not is_example:
        return None
    # An example that comes before the request is more often the data to work on.
    places = [expected[:_LONGEST_EXAMPLE], *(text[end : end + _LONGEST_EXAMPLE] for text, end in asks)]
    is_list = any(re.match(r"\W*(?:array|list)\b", text[end : end + 12], re.I) for text, end in asks)
    shapes = (read(place) for place in places for read in (_from_example, _from_keys))
    shape = next(filter(None, shapes), None) or _from_example(description[:_LONGEST_EXAMPLE] if expected else "")
    if is_list and (shape is None or shape["type"] != "array"):
        return {"type": "array", "items": shape or {"type": "string"}}
    return shape or {"type": "object", "properties": {"answer": {"type": "string"}}}


def _is_a_request(before: str) -> bool:
    """Return whether the words before "JSON" ask for it, and neither forbid it nor make it the subject."""
    sentence = re.split(r"[.\n]", before)[-1]
    refusal = _REFUSES.search(sentence)
    is_refused = refusal and (not refusal[0].lower().startswith("of") or "instead of" in sentence.lower())
    return not is_refused and not _IS_ONLY_A_PART.search(sentence.lower())


def _from_example(text: str) -> Schema | None:
    """Return the schema of the first example in the text. It may have type names, dots and comments for values."""
    if not (found := _EXAMPLE.search(text)):
        return None
    example = text[found.start() :]
    if "{{" in found[0]:
        example = example.replace("{{", "{").replace("}}", "}")
    tokens = [token for token in _TOKEN.findall(example) if not token.startswith(("//", "#"))]
    return _read_value(tokens[::-1], 0)


def _read_value(tokens: list[str], depth: int) -> Schema:
    """Take one value off the end of the reversed tokens, and return its schema."""
    while tokens and tokens[-1] == "\n":
        tokens.pop()
    if not tokens or tokens[-1] not in ("{", "[") or depth > _DEEPEST:
        words = []
        while tokens and tokens[-1] not in (",", "}", "]", "\n"):
            words.append(tokens.pop())
        if "[" in words and tokens[-1:] == ["]"]:  # as in list[str]
            tokens.pop()
        return _described(" ".join(words))
    is_object, properties, items = tokens.pop() == "{", {}, []
    while tokens and tokens[-1] not in ("}", "]"):
        if tokens[-1] in (",", "\n", "...", "…"):
            tokens.pop()
        elif not is_object:
            items.append(_read_value(tokens, depth + 1))
        elif (key := tokens.pop()) and tokens[-1:] == [":"]:
            tokens.pop()
            properties[key.strip("\"'")] = _read_value(tokens, depth + 1)
    del tokens[-1:]
    if is_object:
        return {"type": "object", "properties": properties}
    return {"type": "array", "items": items[0] if items else {"type": "string"}}


def _from_keys(text: str) -> Schema | None:
    """Return the schema of an object whose keys the text lists: on lines, in quotes, or between commas."""
    if not (found := _LIST_OF_KEYS.search(text[:200])):
        return None
    listed = re.split(r"\n\s*\n", text[found.end() :].lstrip(), maxsplit=1)[0]
    listed = re.sub(r"^(?:\w+ ){0,3}(?:keys?|fields?)\b:?\s*", "", listed)
    sentence = re.split(r"\.\s|\n", listed, maxsplit=1)[0]
    on_lines = _KEY_ON_A_LINE.findall(listed) if "\n" in listed.strip() else []
    keys = max(on_lines, _QUOTED_KEY.findall(listed), key=len) or _BARE_KEY.findall(sentence)
    return {"type": "object", "properties": {key: _described(words) for key, words in keys}} if keys else None


def _described(words: str) -> Schema:
    """Return the schema of a value that is given by an example or described in a few words."""
    bare = words.strip(" \"'<>()").lower()
    is_quoted = words.startswith(('"', "'"))
    if re.search(r"^(?:an? )?(?:list|array)\b", bare) and not is_quoted:
        return {"type": "array", "items": {"type": "string"}}
    if re.search(r"^(?:true|false)\b|\bbool(?:ean)?\b", bare):
        return {"type": "boolean"}
    if re.fullmatch(r"-?\d+(?:\.\d+)?", bare) and not is_quoted and float(bare):
        return {"const": float(bare) if "." in bare else int(bare)}
    is_number = re.search(r"^(?:an? )?number\b|\b(?:int|integer|float)\b" + ("" if is_quoted else r"|^\d"), bare)
    if is_number or _RANGE.fullmatch(bare):
        limits = _RANGE.search(bare)
        is_whole = not re.search(r"float|\d\.\d", bare)
        bounds = {"minimum": float(limits[1]), "maximum": float(limits[2])} if limits else {}
        return {"type": "integer" if is_whole else "number", **bounds}
    if bare in ("null", "none"):
        return {"type": "null"}
    if (choice := _CHOICE.fullmatch(words.strip(" ()"))) and choice[1] not in ("str", "string"):
        return {"enum": [word for word in re.findall(r"[\w-]+", words) if word not in ("or", "null")]}
    return {"type": "string", "format": "date"} if bare == "yyyy-mm-dd" else {"type": "string"}
