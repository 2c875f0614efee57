"""Picks the pairs of runs that have a leak, without trying every pair.

One index holds the text of all runs, and each prompt is searched once. Text that is harmless is often in every run, so
it must be dismissed for each run and not for each pair: every test that `evidence` makes is also made here.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from crewviz.analysis.leaks.run_text import RunText
from crewviz.analysis.matching.phrases import PhraseIndex, find_phrase
from crewviz.model.calls import Segment


class _Part(NamedTuple):
    """A part of some run's own text, whichever runs have that part."""

    text: str
    added: bool


class _Sighting(NamedTuple):
    """A part that was found in a target's prompts, with all that decides which runs leaked it.

    Like targets have equal sightings.
    """

    part: _Part
    template_starts: frozenset[str] | None
    """If the target's templates hold the part, the templates without it that those start with."""
    knowledge: frozenset[Segment] | None
    """If the part came only as knowledge, the segments that held it."""


def suspect_pairs(runs: Sequence[RunText]) -> list[tuple[int, int]]:
    """Return the (source, target) indexes of the pairs of runs that have a leak, in order."""
    index = _BatchIndex(runs)
    targets: dict[_Sighting, list[int]] = defaultdict(list)
    for number, run in enumerate(runs):
        for sighting in index.sightings_in(run):
            targets[sighting].append(number)
    owners = _owners(runs, {sighting.part for sighting in targets})
    pairs = {
        (source, target)
        for sighting, numbers in targets.items()
        for source in owners[sighting.part]
        if _could_cause(runs[source], sighting)
        for target in numbers
        if target != source
    }
    return sorted(pairs)


def _owners(runs: Sequence[RunText], parts: Iterable[_Part]) -> dict[_Part, set[int]]:
    """Return the indexes of the runs that each part belongs to."""
    owners: dict[_Part, set[int]] = {part: set() for part in parts}
    for number, run in enumerate(runs):
        for own_text in run.own_texts:
            for text in own_text.parts:
                if (part := _Part(text, own_text.added)) in owners and run.owns(text, own_text):
                    owners[part].add(number)
    return owners


def _could_cause(source: RunText, sighting: _Sighting) -> bool:
    """Return whether this run could have leaked the part that was sighted."""
    part, starts, knowledge = sighting
    if knowledge is not None and all(map(source.shares_knowledge, knowledge)):
        return False
    return starts is None or source.could_have_planted(part.text, starts)


class _BatchIndex:
    """An index of the own texts of all the runs."""

    def __init__(self, runs: Sequence[RunText]) -> None:
        self._runs = runs
        self._texts_spelt: dict[str, tuple[str, ...]] = {}
        for own_text in (own_text for run in runs for own_text in run.own_texts):
            for spelling, text in own_text.spellings.items():
                if text not in (known := self._texts_spelt.get(spelling, ())):
                    self._texts_spelt[spelling] = (*known, text)
        self._spellings_in = cache(PhraseIndex(self._texts_spelt).found_in)

    def sightings_in(self, target: RunText) -> Iterator[_Sighting]:
        """Yield a sighting for each indexed text that the target's prompts held and the target has no right to."""
        for text, segments in self._found_in_prompts(target).items():
            knowledge = frozenset(segments) if all(segment.kind == "knowledge" for segment in segments) else None
            for added in (False, True):
                if not target.has_right_to(text, added):
                    yield _Sighting(_Part(text, added), self._template_starts(text, target), knowledge)

    def _found_in_prompts(self, target: RunText) -> dict[str, list[Segment]]:
        """Return the indexed texts that the target's prompts held before its model wrote them, with the segments."""
        found = defaultdict(list)
        for number, segment in target.first_seen.values():
            for spelling in self._spellings_in(segment.text):
                for text in self._texts_spelt[spelling]:
                    if not target.wrote_before(text, number):
                        found[text].append(segment)
        return found

    def _template_starts(self, text: str, target: RunText) -> frozenset[str] | None:
        """Return the templates without this text that begin a target's template with it. None if no template has it."""
        holders = target.templates_holding(text)
        starts = (start for holder in holders for start in self._templates.starting_at(holder, 0))
        return frozenset(start for start in starts if find_phrase(text, start) < 0) if holders else None

    @cached_property
    def _templates(self) -> PhraseIndex:
        return PhraseIndex({template for run in self._runs for template in run.templates})
