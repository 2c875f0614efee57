"""Gives the verdict on a changed request, by setting its answers against those to the unchanged one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from statistics import fmean, median
from typing import Literal, NamedTuple

from crewviz.analysis.matching.details import Detail, Details
from crewviz.analysis.reuse import joined, own_text
from crewviz.analysis.runs.chance import chance_of_at_most, chance_of_fall, margin
from crewviz.analysis.trial.answers import SampledAnswer
from crewviz.analysis.trial.requests import Request
from crewviz.analysis.wording import counted, quote
from crewviz.model.trial import Verdict

Score = Callable[[str], float]

MOST_ROUNDS = 4
"""A doubt is given up to this many times the samples."""
_RELIABLE, _RARE = 0.8, 0.2
# A detail is put down to chance only once it is this unlikely to be one that 70% of answers hold.
_USUAL, _BY_CHANCE = 0.7, 0.002
# An answer has many words, so one of them must be far less likely to have moved by chance.
_WORD_BY_CHANCE = 0.0001
_LEAST_SHARE_OF_PASSAGES = 0.25
_KINDS_IN_ORDER = ("figure", "name", "tool", "value", "passage", "form", "any")
_MOST_LOST = 20
_SCORE_COULD_TELL = "A `score` of your own could tell."
TOO_LITTLE = f"The answers agree on too little to judge by. {_SCORE_COULD_TELL}"


class Judgement(NamedTuple):
    """A verdict with its evidence, or a request for more answers."""

    verdict: Verdict
    message: str
    lost: tuple[str, ...] = ()
    wants: Literal["controls", "both"] | None = None
    answers_with: tuple[str, ...] = ()
    answers_without: tuple[str, ...] = ()
    twinned: tuple[Detail, ...] = ()
    """What the answers repeat of the text that was taken out, and the rest of the prompt holds too."""


class _Feature(NamedTuple):
    """Something that answers may hold, with how many on each side do."""

    kind: str
    words: str
    in_controls: int
    in_changed: int
    is_only_in_the_cut: bool = False
    """Whether only the text that was taken out supplied it."""
    detail: Detail | None = None
    is_own_wording: bool = False
    """Whether it is a passage that no part of the prompt holds."""


class Judge:
    """The judge of one change to one request."""

    def __init__(self, control: Request, changed: Request, score: Score | None) -> None:
        self._control, self._changed, self._score = control, changed, score
        kept = {segment.text for segment in changed.call.segments}
        self._cut = Details("\n".join(each.text for each in control.call.segments if each.text not in kept))
        self._kept = Details("\n".join(segment.text for segment in changed.call.segments))
        self._given = Details(own_text(control.call))
        self._recorded = SampledAnswer(control.call.reply, control)

    def judge(self, with_it: Sequence[str], without: Sequence[str], samples: int) -> Judgement:
        """Return the verdict so far. It `wants` more answers while a doubt is left that they could settle."""
        controls = [SampledAnswer(reply, self._control) for reply in with_it]
        changed = [SampledAnswer(reply, self._changed) for reply in without]
        features, n, m = list(self._features(controls, changed)), len(controls), len(changed)
        is_last = n >= MOST_ROUNDS * samples
        scores = self._scores(controls), self._scores(changed)
        lost = [each for each in features if _is_lost(each, n, m, is_last)]
        reworded = [each for each in lost if each.is_own_wording]
        reworded = reworded if self._is_reworded(len(reworded), controls, changed) else []
        lost = [each for each in lost if not (reworded and each.is_own_wording)]
        if lost:
            return Judgement("needed", self._evidence(_plainest(lost), n, m), _spelt(lost, controls))
        if scored := _judge_scores(*scores, is_last):
            return scored
        if doubts := [each for each in features if _is_in_doubt(each, n, m) and not each.is_own_wording]:
            wants_both = not all(each.is_only_in_the_cut for each in doubts) and m < MOST_ROUNDS * samples
            wants: Literal["controls", "both"] | None = "both" if wants_both else None if is_last else "controls"
            return Judgement("unclear", f"{self._evidence(_plainest(doubts), n, m)} That may be noise.", wants=wants)
        if self._recorded.tool_calls and not any(_is_reliable(f, n) for f in features if f.kind == "tool"):
            return Judgement("unclear", "The recorded reply called a tool, and the repeats do not agree on one.")
        if not any(scores[0]):
            if worded_otherwise := self._judge_wording(reworded, controls, changed, is_last):
                return worded_otherwise
            if not self._agree_on_enough(features, controls, m):
                return Judgement("unclear", TOO_LITTLE)
        said = f"Nothing reliable was lost in {counted(m, 'answer')}{', though the wording changed' * bool(reworded)}."
        common = (each.detail for each in features if each.detail and each.in_controls + each.in_changed > 1)
        return Judgement(
            "no difference",
            f"{said} So few could miss a loss in up to {1 - 0.05 ** (1 / m):.0%} of runs.",
            twinned=tuple(each for each in common if self._cut.holds(each) and self._kept.holds(each)),
        )

    def _judge_wording(
        self,
        reworded: Sequence[_Feature],
        controls: Sequence[SampledAnswer],
        changed: Sequence[SampledAnswer],
        is_last: bool,
    ) -> Judgement | None:
        """Return `unclear` if the two sides keep to different words, which may or may not mean the same."""
        n, m = len(controls), len(changed)
        was, now = (Counter(word for answer in side for word in answer.words) for side in (controls, changed))
        moved = [word for word in was | now if abs(was[word] / n - now[word] / m) > _RELIABLE]
        if not (moved or reworded):
            return None
        word = max(
            sorted(moved), key=lambda each: (abs(was[each] / n - now[each] / m), was[each], len(each)), default=""
        )
        feature = _Feature("name", word, was[word], now[word]) if moved else reworded[0]
        chance = min(chance_of_fall(was[word], n, now[word], m), chance_of_fall(now[word], m, was[word], n))
        is_settled = bool(reworded) or chance <= _WORD_BY_CHANCE or (is_last and m >= n)
        said = f"The wording changes: {self._evidence(feature, n, m)} The meaning may too. {_SCORE_COULD_TELL}"
        return Judgement("unclear", said, wants=None if is_settled else "both")

    def _is_reworded(self, lost: int, controls: Sequence[SampledAnswer], changed: Sequence[SampledAnswer]) -> bool:
        """Return whether other wording took the place of so many lost passages of the model's own.

        Another model has other turns of phrase, and so has one at temperature 0 after any change to its prompt.
        """
        old = set().union(*(answer.details.passages for answer in controls))
        new = Counter(passage for answer in changed for passage in answer.details.passages.keys() - old)
        gained = sum(count >= _RELIABLE * len(changed) for count in new.values())
        return lost > 0 and (bool(self._changed.model) or 2 * gained >= lost)

    def _features(self, controls: Sequence[SampledAnswer], changed: Sequence[SampledAnswer]) -> Iterator[_Feature]:
        details: dict[Hashable, tuple[Detail, str]] = {}
        for answer in (*controls, self._recorded):
            for each in (*answer.details.shared_with(self._cut, self._given), *answer.details.beyond(self._given)):
                details.setdefault(each.key, (each, answer.text[each.start : each.end]))
        only_in_the_cut = []
        for detail, spelling in details.values():
            is_only = self._cut.holds(detail) and not self._kept.holds(detail)
            only_in_the_cut += [detail] * is_only
            is_own = detail.kind == "passage" and not (is_only or self._kept.holds(detail))
            counts = (sum(each.details.holds(detail) for each in side) for side in (controls, changed))
            yield _Feature(detail.kind, spelling, next(counts), next(counts), is_only, detail, is_own)
        if only_in_the_cut:
            # Each answer may pick another of its facts.
            counts = (
                sum(any(map(each.details.holds, only_in_the_cut)) for each in side) for side in (controls, changed)
            )
            yield _Feature("any", "A name, figure or passage of it", next(counts), next(counts), True)
        still = Counter(trait for answer in changed for trait in answer.traits)
        for trait, count in Counter(trait for answer in controls for trait in sorted(answer.traits, key=str)).items():
            yield _Feature(trait.kind, trait.words, count, still[trait])

    def _scores(self, answers: Sequence[SampledAnswer]) -> list[float]:
        score = self._score if self._control.call.is_own_work and not self._recorded.tool_calls else None
        return [score(answer.text) for answer in answers] if score else []

    def _agree_on_enough(self, features: Sequence[_Feature], controls: Sequence[SampledAnswer], m: int) -> bool:
        """Return whether the answers share a name, figure, value or tool call, or else much of their wording."""
        reliable = Counter(
            each.kind for each in features if _is_reliable(each, len(controls)) and 2 * each.in_changed > m
        )
        passages = median(len(answer.details.passages) for answer in controls)
        return any(reliable[kind] for kind in ("figure", "name", "tool", "value")) or (
            0 < _LEAST_SHARE_OF_PASSAGES * passages <= reliable["passage"]
        )

    def _evidence(self, feature: _Feature, n: int, m: int) -> str:
        words = quote(feature.words) if feature.kind in ("name", "passage") else feature.words
        if self._changed.model:
            return f"{words} is in {feature.in_controls} of {n} answers now, and {feature.in_changed} of {m} after."
        return f"{words} is in {feature.in_controls} of {n} answers with it, and {feature.in_changed} of {m} without."


def _is_reliable(feature: _Feature, controls: int) -> bool:
    # More than the first few controls are drawn only for a doubt, and make a lower share as sure.
    return feature.in_controls >= (_RELIABLE if controls < 10 else _USUAL) * controls


def _is_lost(feature: _Feature, n: int, m: int, is_last: bool) -> bool:
    was, now = feature.in_controls, feature.in_changed
    if feature.is_only_in_the_cut and now <= _RARE * m:
        return _is_reliable(feature, n) or (is_last and 2 * was >= n)
    is_plain = (was, now) == (n, 0) or (was / n - now / m >= 0.5 and chance_of_fall(was, n, now, m) <= _BY_CHANCE)
    return _is_reliable(feature, n) and is_plain


def _is_in_doubt(feature: _Feature, n: int, m: int) -> bool:
    was, now = feature.in_controls, feature.in_changed
    may_be_usual = chance_of_at_most(was, n, _USUAL) > _BY_CHANCE
    if feature.is_only_in_the_cut and now <= _RARE * m:
        return may_be_usual
    # A figure that is worked out from a source is in no prompt, and may be as plain a loss.
    is_gone = feature.kind in ("figure", "tool") and was > 1 and not now and may_be_usual
    return is_gone or (was / n >= 0.6 and was / n - now / m >= 0.5)


def _judge_scores(with_it: Sequence[float], without: Sequence[float], is_last: bool) -> Judgement | None:
    """Return a verdict if the user's score has fallen, or may have."""
    if not with_it or (fall := fmean(with_it) - fmean(without)) <= 0:
        return None
    noise = margin(with_it, without) or 0
    said = f"The score is {fmean(with_it):.3g} over {len(with_it)} answers with it, and {fmean(without):.3g} without."
    if fall > noise * (1 if is_last else 1.5):
        return Judgement("needed", said)
    return Judgement("unclear", said, wants="both") if fall > noise / 2 and not is_last else None


def _plainest(features: Sequence[_Feature]) -> _Feature:
    """Return the feature that makes the best evidence."""
    return min(features, key=lambda each: (_KINDS_IN_ORDER.index(each.kind), each.in_changed - each.in_controls))


def _spelt(lost: Sequence[_Feature], controls: Sequence[SampledAnswer]) -> tuple[str, ...]:
    """Return the lost figures and names, then the stretches that the lost passages cover in one answer."""
    words = [each.words for kind in ("figure", "name") for each in lost if each.kind == kind]
    keys = {each.detail.key for each in lost if each.detail and each.kind == "passage"}
    fullest = max(controls, key=lambda answer: len(keys & answer.details.passages.keys()))
    passages = (each for each in fullest.details.beyond(Details("")) if each.key in keys)
    words += [fullest.text[start:end] for start, end in joined(fullest.text, passages)]
    return tuple(dict.fromkeys(words))[:_MOST_LOST]
