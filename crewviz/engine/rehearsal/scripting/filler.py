"""Readable filler of an exact size: different for each seed, and the same on every run."""

from __future__ import annotations

import random
import re
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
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

# In a Flow, text is traced by its wording. So each filler there has a made-up place in every three words.
_PLACED_PHRASES = (
    ("The @ survey", "The @ sample", "A @ source", "The @ report", "Recent @ data", "The @ review", "One @ interview"),
    ("confirms", "suggests", "shows", "questions", "explains"),
    ("@ demand", "@ costs", "@ supply", "@ growth", "@ quality", "@ interest", "@ delays", "@ risk", "@ trends"),
    ("in @ cities", "among @ users", "for @ teams", "near @ ports", "at @ sites", "during @ winters"),
)
_SYLLABLES = [consonant + vowel for consonant in "bdfghklmnprstvz" for vowel in "aeiou"]
_SYLLABLES_IN_A_PLACE = 5

kickoff_seed: ContextVar[str | None] = ContextVar("crewviz_filler", default=None)
"""The running kickoff's identity within its Flow, which seeds its filler."""


def filler(tokens: int, title: str, seed: str) -> str:
    """Return prose of exactly `tokens` tokens that opens with `title`, so that a reader can tell whose it is."""
    heading = re.findall(r"\w*[^\W_]", title[:_LONGEST_TITLE])
    if heading:
        heading[-1:] = [f"{heading[-1]}:", "stand-in", "text", "."]
    kickoff = kickoff_seed.get()
    supply = (
        _words(heading, random.Random(seed))
        if kickoff is None
        else _words_with_place_name(heading, f"{kickoff}/{seed}")
    )
    words: list[str] = []
    left = tokens
    for word in supply:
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


def _words_with_place_name(heading: list[str], seed: str) -> Iterator[str]:
    """Yield endless words for filler in a Flow, with a made-up place name that makes this filler's wording unique."""
    rng = random.Random(seed)
    place = "".join(rng.choices(_SYLLABLES, k=_SYLLABLES_IN_A_PLACE)).title()
    title = [word for word in heading[:-3] if not word.isdigit()][-2:]
    words = _words(["@", *title, "@", "filler", "."] if heading else ["@", "filler", "."], rng, _PLACED_PHRASES)
    return (place if word == "@" else word for word in words)


def _words(heading: list[str], rng: random.Random, parts: Sequence[Sequence[str]] = _PHRASES) -> Iterator[str]:
    """Yield the words of `heading`, then endless random sentences with one phrase from each of `parts`."""
    yield from heading
    while True:
        for phrases in parts:
            yield from rng.choice(phrases).split()
        yield "."


_size = cache(count_tokens)
