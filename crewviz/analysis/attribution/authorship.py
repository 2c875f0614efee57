"""Keeps track of who wrote which part of a text that is edited over time."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

from crewviz.analysis.attribution.pieces import Piece, joined

_WORDS = re.compile(r"\s+|\S+")
# A word or two in common is chance, not surviving text. Words and spaces both count here.
_SHORTEST_SURVIVOR = 6


def after_edit(pieces: Sequence[Piece], new: str, editor: Piece) -> list[Piece]:
    """Cut the edited text `new` into pieces: surviving text keeps its author, and the rest is credited to `editor`."""
    result: list[Piece] = []
    cursor = 0
    for old_start, new_start, length in _unchanged_stretches(joined(pieces), new):
        result.append(editor.holding(new[cursor:new_start]))
        result.extend(_pieces_between(pieces, old_start, old_start + length))
        cursor = new_start + length
    result.append(editor.holding(new[cursor:]))
    return [piece for piece in result if piece.text]


def _unchanged_stretches(old: str, new: str) -> Iterator[tuple[int, int, int]]:
    """Yield each stretch that both texts hold, as its start in `old`, its start in `new` and its length."""
    if old in new:
        yield 0, new.index(old), len(old)
        return
    old_words, new_words = tuple(_WORDS.findall(old)), tuple(_WORDS.findall(new))
    old_at, new_at = ([0, *accumulate(map(len, words))] for words in (old_words, new_words))
    for a, b, size in _shared_runs(old_words, new_words):
        yield old_at[a], new_at[b], old_at[a + size] - old_at[a]


def _shared_runs(old: tuple[str, ...], new: tuple[str, ...]) -> Iterator[tuple[int, int, int]]:
    """Yield the word runs that both sequences hold, as (start in `old`, start in `new`, length).

    They are the common start, the common end and the long runs between. `difflib` can take minutes where this is
    linear.
    """
    head = _run_length(old, new, 0, 0)
    tail = _run_length(old[head:][::-1], new[head:][::-1], 0, 0)
    old, new = old[: len(old) - tail], new[: len(new) - tail]
    starts = {old[a : a + _SHORTEST_SURVIVOR]: a for a in reversed(range(head, len(old) - _SHORTEST_SURVIVOR + 1))}
    yield 0, 0, head
    b = head
    while b < len(new):
        if (a := starts.get(new[b : b + _SHORTEST_SURVIVOR])) is None:
            b += 1
        else:
            yield a, b, (size := _run_length(old, new, a, b))
            b += size
    yield len(old), len(new), tail


def _run_length(old: Sequence[str], new: Sequence[str], a: int, b: int) -> int:
    """Count the consecutive words that match, from index `a` of `old` and index `b` of `new`."""
    longest = min(len(old) - a, len(new) - b)
    return next((size for size in range(longest) if old[a + size] != new[b + size]), longest)


def _pieces_between(pieces: Sequence[Piece], start: int, end: int) -> Iterator[Piece]:
    """Yield each piece, trimmed to the characters from `start` to `end` of the joined text."""
    offset = 0
    for piece in pieces:
        yield piece.holding(piece.text[max(start - offset, 0) : max(end - offset, 0)])
        offset += len(piece.text)
