"""Finds which stretches of a text were copied from earlier answers.

Sources that the step is known to have had available are tried first: whole, and then in part. Any other answer needs a
longer match, in words that its writer's own prompts did not hold.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from itertools import compress, count, groupby
from operator import not_
from typing import NamedTuple

from crewviz.analysis.matching.words import WordSequence, as_phrase

_SEED = 3
_DISTINCTIVE = 5
_FEWEST_LETTERS = 3
_LETTERS_AT_AN_END = 12
# A text that says the same thing over and over must not take quadratic time.
_MOST_PLACES = 8


class Match(NamedTuple):
    """A run of words that a text shares with a source, and the task that wrote them."""

    start: int
    end: int
    """With `start`, in words of the text that was searched."""
    writer: int
    source: WordSequence
    source_start: int


class _Run(NamedTuple):
    """A run of `length` words in a source, starting at word `at`."""

    source: WordSequence
    at: int
    length: int


PromptTest = Callable[[int, str, bool], bool]
"""Whether a writer's own prompts held a joined phrase. The flag says to count what other tasks wrote there too."""


class Matcher:
    """An index of earlier answers, which finds the stretches of a text that were copied from them."""

    def __init__(self, was_in_prompts: PromptTest, shortest_unavailable: int) -> None:
        self._was_in_prompts, self._shortest_unavailable = was_in_prompts, shortest_unavailable
        self._places: defaultdict[tuple[str, ...], list[tuple[WordSequence, int]]] = defaultdict(list)
        self._indexed: set[WordSequence] = set()

    def find(
        self,
        text: WordSequence,
        available: Mapping[WordSequence, object],
        others: Mapping[WordSequence, object],
        *,
        is_value: bool,
    ) -> list[Match]:
        """Return the stretches of `text` that were copied from a source, in order.

        Among equal matches, the source that comes first wins. `is_value` is true for a state field, an argument or a
        result, and false for a prompt.
        """
        search = _Search(text)
        short_enough = (source for source in available if source.size <= text.size)
        for source in sorted(short_enough, key=lambda source: -source.size):
            for start in text.places_of(source.as_phrase):
                if search.is_free(start, len(source.words)) and self._may_be_whole(source, text, is_value):
                    search.take(start, len(source.words), source, 0)
        if is_value and not search.matches and _is_wording(text.words):
            # A name or a title, taken out of an answer.
            for source in available:
                at = next(source.places_of(text.as_phrase), None)
                if at is not None and self._is_own(source, at, len(text.words), strictly=False):
                    search.take(0, len(text.words), source, at)
                    break
        self._find_parts(search, available, is_available=True)
        # A part that an available answer only quotes is that answer's, but only once every original has had its turn.
        if search.met_quotes:
            self._find_parts(search, available, is_available=True, strictly=False)
        self._find_parts(search, others, is_available=False)
        return sorted(search.matches, key=lambda match: match.start)

    def _may_be_whole(self, source: WordSequence, text: WordSequence, is_value: bool) -> bool:
        """Return whether finding the whole source in the text shows copying, and is not chance."""
        if is_value and source.words == text.words and all(is_left_over(writer) for writer in source.writers):
            return False  # The step has made the same text anew.
        if len(source.words) >= _DISTINCTIVE:
            return True
        return _is_wording(source.words) and self._is_own(source, 0, len(source.words), strictly=False)

    def _is_own(self, source: WordSequence, at: int, length: int, *, strictly: bool) -> bool:
        """Return whether some of these words of the source are their writer's own, and not an echo of its prompt."""
        return any(
            not self._was_in_prompts(writer, as_phrase(source.words[start:end]), strictly)
            for writer, start, end in _by_writer(source, at, length)
        )

    def _find_parts(
        self, search: _Search, sources: Mapping[WordSequence, object], *, is_available: bool, strictly: bool = True
    ) -> None:
        """Add to the search the longest partial matches with these sources, among the words still unmatched."""
        words, last_end = search.text.words, 0
        if not sources or search.taken.count(False) < _SEED:
            return
        ranks = dict(zip(sources, count()))
        for source in ranks.keys() - self._indexed:
            self._index(source)
        # The rest of an echo is an echo too, so each is read once. It is known by its source and its shift.
        echo_ends: dict[tuple[WordSequence, int], int] = {}
        for start in compress(range(len(words) - _SEED + 1), map(not_, search.taken)):
            if start < last_end or not (places := self._places.get(tuple(words[start : start + _SEED]))):
                continue
            runs = []
            for source, at in places:
                if source not in ranks or start < echo_ends.get((source, at - start), 0):
                    continue
                run = _Run(source, at, search.run_length(start, source, at))
                if not self._is_enough(*run, is_available):
                    continue
                if not self._is_own(*run, strictly=strictly):
                    echo_ends[source, at - start] = start + run.length
                    search.met_quotes = True
                elif strictly or self._is_own(source, at, _SEED, strictly=False):
                    runs.append(run)
            if found := min(runs, key=lambda run: (-run.length, ranks[run.source]), default=None):
                search.take(start, found.length, found.source, found.at)
                last_end = start + found.length

    def _is_enough(self, source: WordSequence, at: int, length: int, is_available: bool) -> bool:
        """Return whether a run of shared words is long enough to count as copied."""
        if not is_available:
            return length >= self._shortest_unavailable
        if is_left_over(source.writers[at]):
            return length >= self._shortest_unavailable and at + length == len(source.words)
        at_an_end = at == 0 or at + length == len(source.words)
        letters = sum(map(len, source.words[at : at + min(length, _DISTINCTIVE)]))
        return length >= _DISTINCTIVE or (at_an_end and length >= _SEED and letters >= _LETTERS_AT_AN_END)

    def _index(self, source: WordSequence) -> None:
        """Add the place of each three-word sequence of the source to the index."""
        self._indexed.add(source)
        for at, seed in enumerate(zip(*(source.words[shift:] for shift in range(_SEED)), strict=False)):
            places = self._places[seed]
            if len(places) < _MOST_PLACES or places[-_MOST_PLACES][0] is not source:
                places.append((source, at))


class _Search:
    """One search of a text: the matches so far, and the words that they cover."""

    def __init__(self, text: WordSequence) -> None:
        self.text = text
        self.taken = [False] * len(text.words)
        self.matches: list[Match] = []
        self.met_quotes = False

    def is_free(self, start: int, length: int) -> bool:
        """Return whether no match covers any of these words yet."""
        return True not in self.taken[start : start + length]

    def run_length(self, start: int, source: WordSequence, at: int) -> int:
        """Count the unmatched words from `start` that equal the source's words from `at`."""
        words, longest = self.text.words, min(len(self.text.words) - start, len(source.words) - at)
        differences = (n for n in range(longest) if self.taken[start + n] or words[start + n] != source.words[at + n])
        return next(differences, longest)

    def take(self, start: int, length: int, source: WordSequence, at: int) -> None:
        """Record that `length` words from `start` were copied from the source's words from `at`."""
        for writer, first, last in _by_writer(source, at, length):
            begin, end = start + first - at, start + last - at
            self.taken[begin:end] = [True] * (end - begin)
            self.matches.append(Match(begin, end, writer, source, first))


def is_left_over(writer: int | None) -> bool:
    """Return whether the writer stands for an earlier kickoff, which has a negative number in place of a position."""
    return writer is not None and writer < 0


def _by_writer(source: WordSequence, at: int, length: int) -> Iterator[tuple[int, int, int]]:
    """Yield (writer, start, end) for each run of these words that has one known writer."""
    for writer, group in groupby(source.writers[at : at + length]):
        start, at = at, at + len(list(group))
        if writer is not None:
            yield writer, start, at


def _is_wording(words: list[str]) -> bool:
    """Return whether the words are real text, and not a number or a boolean, which could turn up anywhere."""
    letters = sum(map(str.isalpha, "".join(words[:50])))
    return letters >= _FEWEST_LETTERS and words not in (["true"], ["false"], ["none"], ["null"], ["yes"])


def stretch_of(match: Match, text: WordSequence) -> tuple[int, int]:
    """Return a match's start and end in characters, with the punctuation and cut-off words copied at either end."""
    source, last = match.source, match.source_start + match.end - match.start - 1
    start = _extend_edge(text.text, text.spans[match.start][0], source.text, source.spans[match.source_start][0], -1)
    return start, _extend_edge(text.text, text.spans[match.end - 1][1], source.text, source.spans[last][1], 1)


def _extend_edge(text: str, edge: int, source: str, source_edge: int, step: int) -> int:
    """Return a match's edge, moved outwards over the punctuation or cut-off word that the source has there too.

    `step` is -1 for the start of the match and 1 for its end.
    """
    here, there = (edge, source_edge) if step > 0 else (edge - 1, source_edge - 1)
    in_a_word = False
    while 0 <= here < len(text) and 0 <= there < len(source) and text[here].lower() == source[there].lower():
        if in_a_word and not text[here].isalnum():
            break
        in_a_word = text[here].isalnum()
        following = text[here + step : here + step + 1] if here + step >= 0 else ""
        source_goes_on = 0 <= there + step < len(source) and source[there + step].isalnum()
        if (not following.isalnum() and source_goes_on) if in_a_word else not text[here].isspace():
            edge = here + 1 if step > 0 else here
        here, there = here + step, there + step
    return edge
