"""Keeps track of who wrote which part of a text that is edited over time."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate

from crewviz.analysis.attribution import Piece, joined

_WORDS = re.compile(r"\s+|\S+")
# A word or two in common is chance, not surviving text. Words and spaces both count here.
_SHORTEST_SURVIVOR = 5
# Diffing is quadratic; beyond this many words a rewrite is credited whole to its editor.
_MOST_WORDS_DIFFED = 20_000


def after_edit(pieces: Sequence[Piece], new: str, editor: Piece) -> list[Piece]:
    """Cut `new` so that surviving text keeps its author and the rest is credited to `editor`."""
    result: list[Piece] = []
    cursor = 0
    for old_start, new_start, length in _survivors(joined(pieces), new):
        result.append(editor.holding(new[cursor:new_start]))
        result.extend(_slice(pieces, old_start, old_start + length))
        cursor = new_start + length
    result.append(editor.holding(new[cursor:]))
    return [piece for piece in result if piece.text]


def _survivors(old: str, new: str) -> Iterator[tuple[int, int, int]]:
    if old in new:
        yield 0, new.index(old), len(old)
        return
    old_words, new_words = _WORDS.findall(old), _WORDS.findall(new)
    if len(old_words) + len(new_words) > _MOST_WORDS_DIFFED:
        return
    old_at, new_at = ([0, *accumulate(map(len, words))] for words in (old_words, new_words))
    for a, b, size in SequenceMatcher(None, old_words, new_words).get_matching_blocks():
        at_an_end = a == b == 0 or (a + size == len(old_words) and b + size == len(new_words))
        if size >= _SHORTEST_SURVIVOR or (size and at_an_end):
            yield old_at[a], new_at[b], old_at[a + size] - old_at[a]


def _slice(pieces: Sequence[Piece], start: int, end: int) -> Iterator[Piece]:
    offset = 0
    for piece in pieces:
        yield piece.holding(piece.text[max(start - offset, 0) : max(end - offset, 0)])
        offset += len(piece.text)
