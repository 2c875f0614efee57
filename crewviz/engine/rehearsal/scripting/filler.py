"""Readable filler of an exact size: different for each seed, and the same on every run."""

from __future__ import annotations

import random
import re
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from functools import cache
from itertools import chain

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

# In a Flow, text is traced by runs of five words. So each filler there tells of two towns of its own, and never goes
# five words without naming one.
_TOWN_PARTS = (
    (
        "Ab", "Al", "Ar", "Ash", "Ax", "Bar", "Bas", "Bay", "Beck", "Bed", "Bel", "Ben", "Bex", "Birch", "Black", "Bol",
        "Box", "Brad", "Bram", "Bren", "Brock", "Buck", "Bur", "Cal", "Cam", "Car", "Chad", "Chel", "Clay", "Col",
        "Cot", "Cran", "Crow", "Dal", "Dar", "Den", "Dor", "Dun", "East", "Ed", "Elm", "Farn", "Fen", "Fern", "Fox",
        "Gar", "Glen", "Gold", "Gran", "Green", "Had", "Hal", "Ham", "Har", "Hart", "Haw", "Hay", "Hazel", "Hen", "Hol",
        "Ken", "Kirk", "Lang", "Lin", "Lock", "Long", "Lyn", "Mal", "Mar", "Mel", "Mil", "Moor", "Oak", "Pem", "Pen",
        "Rad", "Red", "Rock", "Rose", "Ros", "Rush", "Sal", "Sand", "Sel", "Shel", "Sher", "Stan", "Stock", "Sun",
        "Tal", "Thorn", "Wal", "War", "Wel", "West", "Whit", "Wil", "Win", "Wood", "Wy",
    ),
    ["", "en", "er", "ing", "le", "el", "an", "in", "on", "am", "ar", "ow"],
    (
        "ton", "ford", "bury", "field", "wood", "ley", "by", "ham", "wick", "worth", "bridge", "brook", "dale", "gate",
        "hill", "land", "mouth", "port", "stead", "stone", "well", "water", "view", "ville", "haven", "more", "mere",
        "ridge", "side", "shaw", "thorpe", "mont", "croft", "combe", "cliff", "bank", "burn", "cott", "hurst", "low",
    ),
)  # fmt: skip
_KINDS_OF_PEOPLE = ("Local", "Many", "Most", "Some", "Several", "Young", "Older")
_PEOPLE = ("traders", "farmers", "teachers", "engineers", "readers", "builders", "visitors", "buyers", "students")
_VERBS = ("expect", "report", "describe", "welcome", "predict", "mention", "see", "want")
_QUALITIES = ("steady", "strong", "fresh", "growing", "modest", "early", "regular", "seasonal", "further")
_THINGS = ("demand", "interest", "orders", "support", "trade", "advice", "supplies", "questions", "traffic", "offers")

kickoff_seed: ContextVar[str | None] = ContextVar("crewviz_filler", default=None)
"""The running kickoff's identity within its Flow, which seeds its filler."""


def filler(tokens: int, title: str, seed: str) -> str:
    """Return prose of exactly `tokens` tokens that opens with `title`, so that a reader can tell whose it is."""
    heading = re.findall(r"\w*[^\W_]", title[:_LONGEST_TITLE])
    if kickoff_seed.get() is not None:
        return _cut_to(tokens, _news_of_towns(tokens, heading, seed))
    opening = [*heading[:-1], f"{heading[-1]}:", "stand-in", "text", "."] if heading else []
    return _cut_to(tokens, chain(opening, _sentences(random.Random(seed))))


def town(seed: str) -> str:
    """Return a made-up name for an English town, which differs for each seed and each kickoff of a Flow."""
    rng = random.Random(f"{kickoff_seed.get()}/{seed}")
    return "".join(map(rng.choice, _TOWN_PARTS))


def _cut_to(tokens: int, supply: Iterable[str]) -> str:
    """Join words from an endless supply into exactly `tokens` tokens, skipping those that no longer fit."""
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


def _sentences(rng: random.Random) -> Iterator[str]:
    """Yield the words of endless random sentences."""
    while True:
        for phrases in _PHRASES:
            yield from rng.choice(phrases).split()
        yield "."


def _news_of_towns(tokens: int, heading: list[str], seed: str) -> Iterator[str]:
    """Yield endless words about two towns, leaving out adjectives so that a sentence ends at `tokens` if it can."""
    rng, here, there = random.Random(f"{kickoff_seed.get()}/{seed}"), town(seed), town(f"{seed}/there")
    title = [word for word in heading if not word.isdigit()][-2:]
    words = [here, *title[:-1], f"{title[-1]}:", "made-up", there, "news", "."] if title else [here, "news", "."]

    def sentence() -> list[str]:
        kind, people, verb, quality, thing = map(rng.choice, (_KINDS_OF_PEOPLE, _PEOPLE, _VERBS, _QUALITIES, _THINGS))
        return [kind, people, "in", here, verb, quality, thing, "from", there, "."]

    def size(some: list[str]) -> int:
        return sum(_size(word if word == "." else f" {word}") for word in some)

    over = _size(words[0]) + size(words[1:]) - tokens
    while over < 0:
        words += (more := sentence())
        over += size(more)
    spare = [at for at, word in enumerate(words) if at and word in _QUALITIES and size([word]) == 1]
    for at in sorted(rng.sample(spare, over), reverse=True) if over <= len(spare) else ():
        del words[at]
    yield from words
    while True:
        yield from sentence()


_size = cache(count_tokens)
