"""Readable filler of an exact size: different for each seed, and the same on every run."""

from __future__ import annotations

import random
import re
from collections.abc import Iterator
from functools import cache

from crewviz.analysis.tokens import count_tokens

_PHRASES = (
    ("The survey", "The first sample", "A second source", "The field report", "Recent data", "The annual review",
     "One interview", "The pilot study", "A quick test", "The latest count", "An outside audit", "The archive"),
    ("points to", "confirms", "suggests", "rules out", "hints at", "shows", "questions", "explains"),
    ("steady demand", "rising costs", "a gap in supply", "faster growth", "a seasonal pattern", "better quality",
     "a small decline", "strong interest", "longer delays", "lower risk", "a clear trend", "mixed results"),
    ("in the north", "among new users", "since last spring", "across most regions", "in larger cities",
     "over five years", "for small teams", "near the coast", "during the winter", "at every site"),
)  # fmt: skip
_LONGEST_TITLE = 40


def filler(tokens: int, title: str, seed: str) -> str:
    """Prose of exactly `tokens` tokens that opens with `title`, so that a reader can tell whose it is."""
    opening = re.findall(r"\w*[^\W_]", title[:_LONGEST_TITLE])
    if opening:
        opening[-1:] = [f"{opening[-1]}:", "stand-in", "text", "."]
    words: list[str] = []
    left = tokens
    for word in _words(opening, random.Random(seed)):
        # A word and the space before it are tokenised apart from their neighbours, so the counts add up.
        word = word if word == "." or not words else f" {word}"
        if word == "." and not (words and words[-1][-1].isalnum()):
            continue
        if (size := _size(word)) <= left:
            words.append(word)
            left -= size
        if left == 0:
            break
    if len(words) > 2 and words[-2][-1].isalnum() and _size(words[-1]) == 1:
        words[-1] = "."
    return "".join(words)


def _words(opening: list[str], chance: random.Random) -> Iterator[str]:
    yield from opening
    while True:
        for phrases in _PHRASES:
            yield from chance.choice(phrases).split()
        yield "."


_size = cache(count_tokens)
