"""Hides secrets wherever they stand. `secret_rules.py` says what a secret is."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable, Collection
from functools import lru_cache
from typing import Any, TypeVar
from urllib.parse import quote

from crewviz.analysis.secret_rules import is_secret_name

HIDDEN = "[hidden]"
_Record = TypeVar("_Record")


def text_hider(secrets: Collection[str]) -> Callable[[str], str]:
    """Return a function that hides these secrets in a text, also where JSON or a URL has escaped them."""
    spellings = {
        spelling
        for secret in secrets
        for spelling in (secret, json.dumps(secret)[1:-1], quote(secret, "", errors="replace"))
    }
    longest_first = sorted(spellings, key=lambda spelling: (-len(spelling), spelling))

    @lru_cache(maxsize=4096)
    def hide(text: str) -> str:
        for spelling in longest_first:
            text = text.replace(spelling, HIDDEN)
        return text

    return hide


def with_named_secrets_hidden(value: Any) -> Any:
    """Return a copy of inputs with each text under a secret's name hidden, however short or plain the text is."""
    if isinstance(value, dict):
        return {
            name: HIDDEN if isinstance(item, str) and is_secret_name(name) else with_named_secrets_hidden(item)
            for name, item in value.items()
        }
    return list(map(with_named_secrets_hidden, value)) if isinstance(value, list) else value


def texts_in(record: object) -> set[str]:
    """Return every string in a plain record, at any depth."""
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
    """Return a copy of a plain record with `change` applied to every string."""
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
