"""The words in an `expected_output` that give an answer's size, so that pasted code rehearses as it was forecast."""

from __future__ import annotations

import re

_MARK = re.compile(r" ?\(about ([1-9]\d{0,5}) tokens\)")


def size_mark(tokens: int) -> str:
    return f"(about {tokens} tokens)"


def marked_size(expected_output: str) -> int | None:
    return int(found[1]) if (found := _MARK.search(expected_output)) else None


def with_size(expected_output: str, tokens: int) -> str:
    return f"{_MARK.sub('', expected_output).rstrip()} {size_mark(tokens)}"
