"""A word-by-word difference between two texts, short enough to read."""

from __future__ import annotations

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Literal

Stretch = tuple[Literal["same", "removed", "added"], str]

_WORDS = re.compile(r"\s+|\S+")
_MOST_WORDS_COMPARED = 3_000
_KEPT_UNCHANGED = 70
_KEPT_CHANGED = 700


def word_diff(before: str, after: str) -> list[Stretch]:
    """Return the differences between two texts as stretches that are the same, removed or added.

    A long stretch loses its middle, which is replaced by a count of the characters left out.
    """
    stretches = ((kind, "".join(words)) for kind, words in _diff_words(_WORDS.findall(before), _WORDS.findall(after)))
    return [
        (kind, _elide_middle(text, _KEPT_UNCHANGED if kind == "same" else _KEPT_CHANGED))
        for kind, text in stretches
        if text
    ]


def _diff_words(old: list[str], new: list[str]) -> Iterator[tuple[Literal["same", "removed", "added"], list[str]]]:
    """Compare two lists of words, and yield each stretch with whether it is the same, removed or added."""
    start = _common_prefix_length(old, new)
    end = _common_prefix_length(old[start:][::-1], new[start:][::-1])
    gone, come = old[start : len(old) - end], new[start : len(new) - end]
    yield "same", old[:start]
    matcher = SequenceMatcher(None, gone, come) if len(gone) + len(come) <= _MOST_WORDS_COMPARED else None
    # A rewrite reads better whole than threaded through the spaces that both texts happen to share.
    if matcher is None or matcher.ratio() < 0.6:
        yield from (("removed", gone), ("added", come))
    else:
        for tag, a, a_end, b, b_end in matcher.get_opcodes():
            if tag == "equal":
                yield "same", gone[a:a_end]
            else:
                yield from (("removed", gone[a:a_end]), ("added", come[b:b_end]))
    yield "same", old[len(old) - end :]


def _common_prefix_length(old: list[str], new: list[str]) -> int:
    differences = (index for index, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differences, min(len(old), len(new)))


def _elide_middle(text: str, kept: int) -> str:
    """Return a long text with only about `kept` characters at each end, and a count of the rest between."""
    if len(text) < 2 * kept + 40:
        return text
    head, tail = text[:kept].rsplit(" ", 1)[0], text[-kept:].split(" ", 1)[-1]
    return f"{head} [… {len(text) - len(head) - len(tail):,} characters …] {tail}"
