"""Finds the names and figures that the results of one set of runs held, and those of another have lost."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from crewviz.analysis.matching.details import Detail, Details
from crewviz.analysis.reuse import has_real_answer, result_of, source_name, sources_in
from crewviz.analysis.runs.chance import chance_of_fall, chance_of_majority
from crewviz.analysis.wording import listing, quote
from crewviz.model.trace import Trace

Pair = tuple[Sequence[Trace], Sequence[Trace]]
"""The completed runs with the same inputs, before and after."""

_BY_CHANCE = 0.05
_NOTHING = Details("")


class Lost(NamedTuple):
    """Names and figures from one origin that the results no longer hold."""

    origin: str
    """In words: the task, tool or store that first gave them, or the inputs."""
    details: tuple[str, ...]
    is_clear: bool
    """Whether the loss is too regular to put down to chance."""
    message: str


class _Result:
    """The names and figures in the result of one run, with where each came from."""

    def __init__(self, trace: Trace) -> None:
        self.text = Details(result_of(trace))
        origins = [(name, Details(text)) for name, text in dict.fromkeys(_origins(trace))]
        self.details: dict[Hashable, tuple[Detail, str]] = {}
        for each in self.text.names_and_figures(_NOTHING):
            origin = next((name for name, text in origins if text.holds(each)), origins[-1][0])
            self.details.setdefault(each.key, (each, origin))

    def spelt(self, detail: Detail) -> str:
        return self.text.text[detail.start : detail.end]


def _origins(trace: Trace) -> Iterator[tuple[str, str]]:
    """Yield each text that came into a run, in order, with words for where it came from."""
    yield "the inputs", json.dumps(trace.inputs, ensure_ascii=False)
    for run in trace.tasks:
        sources = sources_in(run)
        for segment in (each for call in run.calls for each in call.segments):
            if (source := sources.get(id(segment))) and source.node is None:
                yield f"{source_name(trace, source)} in {quote(run.name)}", segment.text
        yield quote(run.name), run.output or ""


def has_real_result(trace: Trace) -> bool:
    """Return whether a run's last answer is a model's or the user's words."""
    last = max((at for at, run in enumerate(trace.tasks) if run.status == "completed"), default=None)
    return last is not None and has_real_answer(trace, last)


def lost_in_pairs(pairs: Sequence[Pair]) -> Iterator[Lost]:
    """Yield what the results lose for the same inputs. A model's wording varies, so gains count against losses."""
    losses: dict[str, list[str]] = {}
    fell, rose = Counter[str](), Counter[str]()
    for before, after in pairs:
        old, new = list(map(_Result, before)), list(map(_Result, after))
        gone, come = _only_in(old, new), _only_in(new, old)
        for origin in gone.keys() | come.keys():
            balance = len(gone.get(origin, ())) - len(come.get(origin, ()))
            fell[origin] += balance > 0
            rose[origin] += balance < 0
            losses.setdefault(origin, []).extend(gone[origin] if balance > 0 else ())
    for origin, count in fell.most_common():
        is_clear = chance_of_majority(count, rose[origin]) <= _BY_CHANCE or count == len(pairs)
        if is_clear or count > 2 * rose[origin]:
            details = tuple(dict.fromkeys(losses[origin]))
            said = f"For {count:,} of {len(pairs):,} inputs, the result lost names or figures from {origin}"
            yield Lost(origin, details, is_clear, _message(said, details, is_clear))


def _only_in(these: Sequence[_Result], others: Sequence[_Result]) -> dict[str, list[str]]:
    """Return, by origin, the details that all of these results hold and none of the others does."""
    found: dict[str, list[str]] = {}
    for detail, origin in these[0].details.values():
        if all(each.text.holds(detail) for each in these) and not any(each.text.holds(detail) for each in others):
            found.setdefault(origin, []).append(these[0].spelt(detail))
    return found


def lost_in_sets(before: Sequence[Trace], after: Sequence[Trace]) -> Iterator[Lost]:
    """Yield the details that most results held and few do now, and the origins of which that is true."""
    old, new = list(map(_Result, before)), list(map(_Result, after))

    def has_fallen(was: int, now: int, tests: int) -> bool:
        is_total = was == len(old) > 1 and not now and len(new) > 1
        return 2 * was >= len(old) and (is_total or chance_of_fall(was, len(old), now, len(new)) * tests <= _BY_CHANCE)

    held = Counter(key for result in old for key in result.details)
    common = {
        key: (result, *result.details[key]) for result in old for key in result.details if 2 * held[key] >= len(old)
    }
    fallen: dict[str, list[tuple[str, int, int]]] = {}
    for key, (result, detail, origin) in common.items():
        if has_fallen(held[key], now := sum(each.text.holds(detail) for each in new), len(common)):
            fallen.setdefault(origin, []).append((result.spelt(detail), held[key], now))
    for origin, found in fallen.items():
        first, was, now = max(found, key=lambda each: each[1] - each[2])
        details = tuple(text for text, _, _ in found)
        ending = f" {quote(first)} was in {was:,} of {len(old):,} results, and is in {now:,} of {len(new):,}."
        yield Lost(
            origin, details, True, _message(f"The results lost names or figures from {origin}", details) + ending
        )
    # Where the inputs vary, so do the details, and only their origin stays the same.
    drawn_on = [Counter(o for each in side for o in {o for _, o in each.details.values()}) for side in (old, new)]
    for origin, was in drawn_on[0].items():
        if origin not in fallen and has_fallen(was, now := drawn_on[1][origin], len(drawn_on[0])):
            spelt = (each.spelt(detail) for each in old for detail, own in each.details.values() if own == origin)
            details = tuple(dict.fromkeys(spelt))
            said = f"{now:,} of {len(new):,} results hold a name or figure from {origin}; {was:,} of {len(old):,} did"
            yield Lost(origin, details, True, _message(said, details))


def _message(said: str, details: Sequence[str], is_clear: bool = True) -> str:
    return f"{said}: {listing(map(quote, details))}.{' That may be chance.' * (not is_clear)}"
