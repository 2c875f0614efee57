"""Finds the names, figures and passages of a text, by which an answer is seen to repeat a source."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

from crewviz.analysis.matching.figures import Figure, figures_in
from crewviz.analysis.matching.words import WordSequence, written_forms
from crewviz.analysis.tokens import vocabulary_rank

DetailKind = Literal["figure", "name", "passage"]

_WORDS_IN_A_PASSAGE = 5
_NEW_WORDS_IN_A_PASSAGE = 2
# What a word counts for, where a script has no capitals to show its names, or is cut into single characters.
_WEIGHTS = (
    (re.compile("[\u3400-\u9fff\u30a0-\u30ff]"), 5 / 4),
    (re.compile("[\u0e00-\u0e7f\u3040-\u309f]"), 5 / 8),
    (re.compile("[\u0590-\u06ff\uac00-\ud7af]"), 5 / 3),
)
_CODE = re.compile(r"[a-z]+\d\w{2,}|[a-z]{3,}\d\w*|\d+[a-z]+\d\w{2,}")
_ADDRESS = re.compile(r"(?<![\w.+-])(?:[\w.+-]+@|https?://)[\w-]+\.[\w./%?=&#~+-]*\w")
# A full stop after a title such as "Mrs" ends no sentence.
_STARTS_A_SENTENCE = re.compile(r"(?:^|[!?\n#*>|-]|(?<!\b[A-Z][a-z])(?<!\bMrs)\.)[ \t]*\Z")


class Detail(NamedTuple):
    """One name, figure or passage, at its place in a text. `key` is equal wherever it is repeated."""

    kind: DetailKind
    key: Hashable
    start: int
    end: int


class Details:
    """What can be recognised of one text when another repeats it. Each part is worked out on first use."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._sequence = WordSequence(text)

    @cached_property
    def words(self) -> set[str]:
        return set(self._sequence.words)

    @cached_property
    def figures(self) -> list[Figure]:
        return figures_in(self._sequence.unescaped)

    @cached_property
    def readings(self) -> set[str]:
        return {reading for figure in self.figures for reading in figure.readings}

    @cached_property
    def passages(self) -> dict[tuple[str, ...], int]:
        """Each shortest run of words that is long enough to show copying, with the index of its first word."""
        return dict(zip(self._windows(), range(self._sequence.size), strict=False))

    @cached_property
    def _addresses(self) -> dict[str, tuple[int, int]]:
        """Each email and web address, with its start and end."""
        text = self._sequence.unescaped
        found = _ADDRESS.finditer(text) if "@" in text or "://" in text else ()
        return {each[0].casefold(): each.span() for each in found}

    @cached_property
    def _maybe_names(self) -> set[str]:
        """The words that are capitalised and never in lower case, and codes such as "zx81"."""
        text = self._sequence.unescaped
        forms = written_forms(_ADDRESS.sub(" ", text) if self._addresses else text)
        capitalised = {form.casefold() for form in forms if form[0].isupper() and form.lower() not in forms}
        codes = {word for word in self.words if not word.isalpha() and _CODE.fullmatch(word)}
        return {word for word in capitalised if len(word) > 1} | codes

    def shared_with(self, source: Details, given: Details) -> Iterator[Detail]:
        """Yield each place in this text that repeats the source, apart from what `given` supplies as well."""
        shared = source.readings - given.readings if self.figures else set()
        for figure in self.figures:
            if (key := next(filter(shared.__contains__, figure.readings), None)) is not None:
                yield Detail("figure", key, figure.start, figure.end)
        names = (self._maybe_names & source._maybe_names) - given.words
        yield from self._names_at({name for name in names if self._is_name(name) or source._is_name(name)})
        yield from (each for each in self._addresses_beyond(given) if source.holds(each))
        if passages := self.passages.keys() & source.passages.keys():
            yield from self._passages_at({each for each in passages if _is_new(each, given)})

    def beyond(self, given: Details) -> Iterator[Detail]:
        """Yield each name, figure and passage of this text that `given` does not supply."""
        yield from self.names_and_figures(given)
        yield from self._passages_at({each for each in self.passages if _is_new(each, given)})

    def names_and_figures(self, given: Details) -> Iterator[Detail]:
        """Yield each name and figure of this text that `given` does not supply."""
        for figure in self.figures:
            if given.readings.isdisjoint(figure.readings):
                yield Detail("figure", figure.readings[0], figure.start, figure.end)
        yield from self._names_at(set(filter(self._is_name, self._maybe_names - given.words)))
        yield from self._addresses_beyond(given)

    def holds(self, detail: Detail) -> bool:
        """Return whether this text has a detail that was found in another."""
        if detail.kind == "passage":
            return detail.key in self.passages
        if detail.kind == "figure":
            return detail.key in self.readings
        return detail.key in self.words or detail.key in self._addresses

    def spelling_of(self, detail: Detail) -> str:
        """Return a detail that this text holds, as it is written here."""
        if detail.kind == "figure":
            start, end, _ = next(figure for figure in self.figures if detail.key in figure.readings)
        elif detail.key in self._addresses:
            start, end = self._addresses[str(detail.key)]
        else:
            key = detail.key if isinstance(detail.key, tuple) else (str(detail.key),)
            first = self.passages[key] if detail.kind == "passage" else self._sequence.words.index(key[0])
            start, end = self._span(first, len(key))
        return self.text[start:end]

    def _is_name(self, word: str) -> bool:
        """Return whether a capitalised word is a name, and not an everyday word that opens a sentence or a title."""
        usual_form = _usual_form(word)
        return usual_form == "rare" or (usual_form == "capitalised" and word in self._inside_sentences)

    @cached_property
    def _inside_sentences(self) -> set[str]:
        """The possible names that stand somewhere other than at the start of a sentence or a line."""
        text, inside = self._sequence.unescaped, set()
        for word, (start, _) in zip(self._sequence.words, self._sequence.spans, strict=True):
            # "**Smith**" inside a sentence is missed here, and mostly found elsewhere.
            if word in self._maybe_names and not _STARTS_A_SENTENCE.search(text[max(start - 8, 0) : start]):
                inside.add(word)
        return inside

    def _addresses_beyond(self, given: Details) -> Iterator[Detail]:
        return (Detail("name", key, *span) for key, span in self._addresses.items() if key not in given._addresses)

    def _names_at(self, names: set[str]) -> Iterator[Detail]:
        for at, word in enumerate(self._sequence.words if names else ()):
            if word in names:
                yield Detail("name", word, *self._span(at, 1))

    def _passages_at(self, passages: set[tuple[str, ...]]) -> Iterator[Detail]:
        for at, window in enumerate(self._windows() if passages else ()):
            if window in passages:
                yield Detail("passage", window, *self._span(at, len(window)))

    def _span(self, first: int, length: int) -> tuple[int, int]:
        """Return the start and end in characters of some words."""
        return self._sequence.spans[first][0], self._sequence.spans[first + length - 1][1]

    def _windows(self) -> Iterator[tuple[str, ...]]:
        """Yield the shortest passage that starts at each word, as far as the text has room for one."""
        words = self._sequence.words
        if not any(script.search(self._sequence.unescaped) for script, _ in _WEIGHTS):
            yield from zip(*(words[shift:] for shift in range(_WORDS_IN_A_PASSAGE)), strict=False)
            return
        weights, end, total = list(map(_weight, words)), 0, 0.0
        for start in range(len(words)):
            while total < _WORDS_IN_A_PASSAGE - 1e-6 and end < len(words):
                total, end = total + weights[end], end + 1
            if total < _WORDS_IN_A_PASSAGE - 1e-6:
                return
            yield tuple(words[start:end])
            total -= weights[start]


def _is_new(passage: tuple[str, ...], given: Details) -> bool:
    return sum(word not in given.words for word in passage) >= _NEW_WORDS_IN_A_PASSAGE


@lru_cache(maxsize=8192)
def _weight(word: str) -> float:
    return next((weight for script, weight in _WEIGHTS if script.match(word)), 1)


@lru_cache(maxsize=8192)
def _usual_form(word: str) -> Literal["rare", "capitalised", "lower"]:
    """Return how a word is most often written, going by the tokeniser's vocabulary, which is in order of frequency."""
    if (lower := vocabulary_rank(f" {word}")) is None:
        return "rare"
    ranks = filter(None, (vocabulary_rank(f" {form}") for form in (word.capitalize(), word.upper())))
    return "capitalised" if min(ranks, default=lower) < lower else "lower"
