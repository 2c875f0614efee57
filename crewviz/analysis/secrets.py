"""The one rule for what is a key, and the hiding of keys wherever they stand."""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import lru_cache
from typing import Any, TypeVar
from urllib.parse import quote

HIDDEN = "[hidden]"
_Record = TypeVar("_Record")

_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z\d])(?=[A-Z])")
_SECRET_NAME = re.compile(
    r"(api|access|secret|private)_?key|(_key|(^|_)(token|secret|passw(or)?d|credentials?|authorization))(_\d+)?$"
)
_KEY_OF_DATA = re.compile(r"(^|_)(sort|primary|foreign|partition|cache|object|project|issue|answer|public)_key$")
_SHORTEST_KEY = 8
# Words such as "postgres" and "placeholder" are given as keys too. Hiding them would garble the prompts.
_WORD = r"[A-Za-z][a-z]{0,13}"
_NO_KEY = re.compile(rf"{_WORD}|[A-Z]{{1,14}}|(~|\.{{1,2}})?/[\w./-]*|(?!-----BEGIN).*\s.*", re.DOTALL)
_PLAIN_WORDS = re.compile(rf"{_WORD}([_.-]+{_WORD})*|[A-Z_]+")
_PROVIDER_PREFIXES = ("sk-", "gsk_", "hf_", "AIza")
_PROVIDER_KEY = re.compile(rf"\b(?:{'|'.join(_PROVIDER_PREFIXES)})[\w-]{{16,}}", re.ASCII)
_ASSIGNED = re.compile(r"""\b([\w-]{1,60})["']?\]?\s*[=:]\s*["']([^"'\n{}]+)["']""")
_SCHEME = re.compile(r"(?i)^(bearer|basic|token) +")
_URL_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/@]+)@")
_DEEPEST = 12


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    """For a variable, an input, a header or an attribute, in any spelling: `OPENAI_KEY`, `authToken`, `x-api-key`."""
    words = "_".join(filter(None, _WORD_BREAK.split(name))).lower()
    return bool(_SECRET_NAME.search(words)) and not _KEY_OF_DATA.search(words)


def keys_among(named: Mapping[Any, Any], depth: int = 0) -> Iterator[str]:
    """The keys among named values, however nested: settings, inputs or the environment."""
    for name, value in named.items():
        for item in value if isinstance(value, list | tuple) else [value]:
            if isinstance(item, dict) and depth < _DEEPEST:
                yield from keys_among(item, depth + 1)
            elif isinstance(item, str):
                if is_secret_name(str(name)):
                    yield from _if_key(item)
                if "@" in item:
                    yield from (key for password in _URL_PASSWORD.findall(item) for key in _if_key(password))


def keys_in_code(text: str) -> Iterator[str]:
    """The keys that source code, or an error that quotes it, assigns to a secret's name."""
    for name, value in _ASSIGNED.findall(text):
        if is_secret_name(name) and not _PLAIN_WORDS.fullmatch(value):
            yield from _if_key(value)


def keys_by_shape(text: str) -> Iterator[str]:
    """The words that start as some provider's keys do, apart from names such as `hf_hub_download_with_retries`."""
    if any(prefix in text for prefix in _PROVIDER_PREFIXES):
        yield from (word for word in _PROVIDER_KEY.findall(text) if not _PLAIN_WORDS.fullmatch(word))


def _if_key(value: str) -> Iterator[str]:
    key = _SCHEME.sub("", value.strip())
    if len(key) >= _SHORTEST_KEY and not _NO_KEY.fullmatch(key):
        yield key


def hiding(keys: Collection[str]) -> Callable[[str], str]:
    """A function that hides these keys in a text, also where JSON or a URL has escaped them."""
    spellings = {
        spelling for key in keys for spelling in (key, json.dumps(key)[1:-1], quote(key, "", errors="replace"))
    }
    longest_first = sorted(spellings, key=lambda spelling: (-len(spelling), spelling))

    @lru_cache(maxsize=4096)
    def hide(text: str) -> str:
        for spelling in longest_first:
            text = text.replace(spelling, HIDDEN)
        return text

    return hide


def with_named_secrets_hidden(value: Any) -> Any:
    """For inputs: a text under a secret's name is hidden even if it is too short or plain to look for elsewhere."""
    if isinstance(value, dict):
        return {
            name: HIDDEN if isinstance(item, str) and is_secret_name(name) else with_named_secrets_hidden(item)
            for name, item in value.items()
        }
    return list(map(with_named_secrets_hidden, value)) if isinstance(value, list) else value


def texts_in(record: object) -> set[str]:
    """Every text of a plain record, at any depth."""
    texts: set[str] = set()
    waiting = [record]
    while waiting:
        value = waiting.pop()
        if isinstance(value, str):
            texts.add(value)
        elif isinstance(value, tuple | list):
            waiting += value
        elif isinstance(value, dict):
            waiting += value.values()
        elif dataclasses.is_dataclass(value):
            waiting += [getattr(value, field.name) for field in dataclasses.fields(value)]
    return texts


def with_texts(record: _Record, change: Callable[[str], str]) -> _Record:
    """A copy of a plain record with every text changed."""
    value: Any = record
    if isinstance(value, str):
        value = change(value)
    elif isinstance(value, tuple | list):
        value = getattr(type(value), "_make", type(value))(with_texts(item, change) for item in value)
    elif isinstance(value, dict):
        value = {name: with_texts(item, change) for name, item in value.items()}
    elif dataclasses.is_dataclass(type(value)):
        value = type(value)(*(with_texts(getattr(value, field.name), change) for field in dataclasses.fields(value)))
    changed: _Record = value
    return changed
