"""Small helpers for the sentences that analyses write."""

from __future__ import annotations

from collections.abc import Iterable

_LONGEST_QUOTE = 60
_MOST_LISTED = 4


def quote(text: str) -> str:
    """The user's own words, on one line and marked off from ours."""
    line = " ".join(text[: 4 * _LONGEST_QUOTE].split()).replace("”", '"')
    return f"“{line if len(line) <= _LONGEST_QUOTE else line[: _LONGEST_QUOTE - 1] + '…'}”"


def listing(phrases: Iterable[str]) -> str:
    items = list(phrases)
    if len(items) > _MOST_LISTED:
        items[_MOST_LISTED - 1 :] = [f"{len(items) - _MOST_LISTED + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
