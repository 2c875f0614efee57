"""Finds which stretches of a text were copied from earlier answers.

Sources that the step is known to have had in hand are tried first: whole, and then in part. Any other answer needs a
longer match, in words that its writer was not itself told.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from itertools import compress, count, groupby
from operator import not_
from typing import NamedTuple

from crewviz.analysis.attribution.state.passages import Passage, joined

_SEED = 3
_DISTINCTIVE = 5
_FEWEST_LETTERS = 3
_LETTERS_AT_AN_END = 12
# A text that says the same thing over and over must not take quadratic time.
_MOST_PLACES = 8


class Match(NamedTuple):
    start: int
    end: int
    """With `start`, in words of the text that was searched."""
    writer: int
    source: Passage
    source_start: int


class _Run(NamedTuple):
    source: Passage
    at: int
    length: int


Quoted = Callable[[int, str, bool], bool]
"""Whether a writer's own prompts held a joined phrase. The flag says to count what other tasks wrote there too."""


class Matcher:
    def __init__(self, quoted: Quoted, shortest_unheld: int) -> None:
        self._quoted, self._shortest_unheld = quoted, shortest_unheld
        self._places: defaultdict[tuple[str, ...], list[tuple[Passage, int]]] = defaultdict(list)
        self._indexed: set[Passage] = set()

    def find(
        self, text: Passage, held: Mapping[Passage, object], others: Mapping[Passage, object], *, is_value: bool
    ) -> list[Match]:
        """Among equal matches, the source that comes first wins. `is_value` when the text is no prompt."""
        search = _Search(text)
        short_enough = (source for source in held if source.size <= text.size)
        for source in sorted(short_enough, key=lambda source: -source.size):
            for start in text.places_of(source.joined):
                if search.is_free(start, len(source.words)) and self._may_be_whole(source, text, is_value):
                    search.take(start, len(source.words), source, 0)
        if is_value and not search.matches and _is_wording(text.words):
            # A name or a title, taken out of an answer.
            for source in held:
                at = next(source.places_of(text.joined), None)
                if at is not None and self._is_own(source, at, len(text.words), strictly=False):
                    search.take(0, len(text.words), source, at)
                    break
        self._find_parts(search, held, is_held=True)
        # A part that a held answer only quotes is that answer's, but only once every original has had its turn.
        if search.met_quotes:
            self._find_parts(search, held, is_held=True, strictly=False)
        self._find_parts(search, others, is_held=False)
        return sorted(search.matches, key=lambda match: match.start)

    def _may_be_whole(self, source: Passage, text: Passage, is_value: bool) -> bool:
        if is_value and source.words == text.words and all(is_left_over(writer) for writer in source.writers):
            return False  # The step has made the same text anew.
        if len(source.words) >= _DISTINCTIVE:
            return True
        return _is_wording(source.words) and self._is_own(source, 0, len(source.words), strictly=False)

    def _is_own(self, source: Passage, at: int, length: int, *, strictly: bool) -> bool:
        """Whether some of these words are their writer's own, and not an echo of its prompt."""
        return any(
            not self._quoted(writer, joined(source.words[start:end]), strictly)
            for writer, start, end in _by_writer(source, at, length)
        )

    def _find_parts(
        self, search: _Search, sources: Mapping[Passage, object], *, is_held: bool, strictly: bool = True
    ) -> None:
        words, last_end = search.text.words, 0
        if not sources or search.taken.count(False) < _SEED:
            return
        ranks = dict(zip(sources, count()))
        for source in ranks.keys() - self._indexed:
            self._index(source)
        # The rest of an echo is an echo too, so each is read once. It is known by its source and its shift.
        echo_ends: dict[tuple[Passage, int], int] = {}
        for start in compress(range(len(words) - _SEED + 1), map(not_, search.taken)):
            if start < last_end or not (places := self._places.get(tuple(words[start : start + _SEED]))):
                continue
            runs = []
            for source, at in places:
                if source not in ranks or start < echo_ends.get((source, at - start), 0):
                    continue
                run = _Run(source, at, search.run_length(start, source, at))
                if not self._is_enough(*run, is_held):
                    continue
                if not self._is_own(*run, strictly=strictly):
                    echo_ends[source, at - start] = start + run.length
                    search.met_quotes = True
                elif strictly or self._is_own(source, at, _SEED, strictly=False):
                    runs.append(run)
            if found := min(runs, key=lambda run: (-run.length, ranks[run.source]), default=None):
                search.take(start, found.length, found.source, found.at)
                last_end = start + found.length

    def _is_enough(self, source: Passage, at: int, length: int, is_held: bool) -> bool:
        if not is_held:
            return length >= self._shortest_unheld
        if is_left_over(source.writers[at]):
            return length >= self._shortest_unheld and at + length == len(source.words)
        at_an_end = at == 0 or at + length == len(source.words)
        letters = sum(map(len, source.words[at : at + min(length, _DISTINCTIVE)]))
        return length >= _DISTINCTIVE or (at_an_end and length >= _SEED and letters >= _LETTERS_AT_AN_END)

    def _index(self, source: Passage) -> None:
        self._indexed.add(source)
        for at, seed in enumerate(zip(*(source.words[shift:] for shift in range(_SEED)), strict=False)):
            places = self._places[seed]
            if len(places) < _MOST_PLACES or places[-_MOST_PLACES][0] is not source:
                places.append((source, at))


class _Search:
    def __init__(self, text: Passage) -> None:
        self.text = text
        self.taken = [False] * len(text.words)
        self.matches: list[Match] = []
        self.met_quotes = False

    def is_free(self, start: int, length: int) -> bool:
        return True not in self.taken[start : start + length]

    def run_length(self, start: int, source: Passage, at: int) -> int:
        words, longest = self.text.words, min(len(self.text.words) - start, len(source.words) - at)
        differences = (n for n in range(longest) if self.taken[start + n] or words[start + n] != source.words[at + n])
        return next(differences, longest)

    def take(self, start: int, length: int, source: Passage, at: int) -> None:
        for writer, first, last in _by_writer(source, at, length):
            begin, end = start + first - at, start + last - at
            self.taken[begin:end] = [True] * (end - begin)
            self.matches.append(Match(begin, end, writer, source, first))


def is_left_over(writer: int | None) -> bool:
    """Text from an earlier kickoff has a negative number in place of a task's position."""
    return writer is not None and writer < 0


def _by_writer(source: Passage, at: int, length: int) -> Iterator[tuple[int, int, int]]:
    for writer, group in groupby(source.writers[at : at + length]):
        start, at = at, at + len(list(group))
        if writer is not None:
            yield writer, start, at


def _is_wording(words: list[str]) -> bool:
    """Numbers and booleans turn up anywhere."""
    letters = sum(map(str.isalpha, "".join(words[:50])))
    return letters >= _FEWEST_LETTERS and words not in (["true"], ["false"], ["none"], ["null"], ["yes"])


def stretch_of(match: Match, text: Passage) -> tuple[int, int]:
    """In characters, with the punctuation and the cut-off words that were copied at either end."""
    source, last = match.source, match.source_start + match.end - match.start - 1
    start = _reach(text.text, text.spans[match.start][0], source.text, source.spans[match.source_start][0], -1)
    return start, _reach(text.text, text.spans[match.end - 1][1], source.text, source.spans[last][1], 1)


def _reach(text: str, edge: int, source: str, source_edge: int, step: int) -> int:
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
