"""Finds the names, figures and passages of a text, by which an answer is seen to repeat a source."""

from __future__ import annotations

import re

from crewviz.analysis.attribution.state.words import WordSequence

_WORDS_IN_A_PASSAGE = 5
_FIGURE = re.compile(r"(?<![^\W_])(?:\d{1,3}(?:[,\u00a0\u202f]\d{3}(?!\d))+|\d+)(?:\.\d+)?")
_SEPARATOR = re.compile(r"[,\u00a0\u202f]")


def figures_in(text: str) -> set[str]:
    """Return the numbers in a text, without their separators. A lone digit is left out: lists are full of them."""
    return {_SEPARATOR.sub("", figure) for figure in _FIGURE.findall(text) if len(figure) > 1}


class Details:
    """What can be recognised of one text when another repeats it."""

    def __init__(self, text: str) -> None:
        sequence = WordSequence(text)
        words, initials = sequence.words, [sequence.unescaped[start] for start, _ in sequence.spans]
        self.words = set(words)
        self.plain_words = {word for word, initial in zip(words, initials, strict=True) if initial.islower()}
        """The words that it writes in lower case, which are therefore no names."""
        self.capitalised = {word for word, initial in zip(words, initials, strict=True) if initial.isupper()}
        self.figures = figures_in(text)
        self.passages = set(zip(*(words[skip:] for skip in range(_WORDS_IN_A_PASSAGE)), strict=False))

    def repeats(self, source: Details, given: Details) -> bool:
        """Return whether this text has a name, figure or passage of `source` that the text `given` did not supply."""
        names = (self.capitalised & source.capitalised) - (self.plain_words & source.plain_words) - given.words
        return bool(
            any(len(name) > 1 for name in names)
            or (self.figures & source.figures) - given.figures
            or (self.passages & source.passages) - given.passages
        )
