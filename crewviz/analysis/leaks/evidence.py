"""The leaks from one run to one other, each with its route and the text round it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from crewviz.analysis.leaks.run_text import ROUTES, OwnText, RunText
from crewviz.analysis.matching.phrases import find_phrase
from crewviz.analysis.wording import quote
from crewviz.model.calls import SegmentKind
from crewviz.model.finding import Leak

_EXCERPT_MARGIN = 120


def leaks_between(runs: Sequence[RunText], source_number: int, target_number: int) -> Iterator[Leak]:
    """Yield the leaks from one run into the prompts of another. The runs are given by index."""
    source, target = runs[source_number], runs[target_number]
    reported: dict[SegmentKind, list[str]] = {}
    for own in source.own_texts:
        spellings = own.spellings
        parts = [
            spelling
            for spelling, part in spellings.items()
            if spelling in target.told and _is_private(part, own, source, target)
        ]
        for number, segment in target.first_seen.values() if parts else ():
            earlier = reported.setdefault(segment.kind, [])
            found = [
                part
                for part in parts
                if find_phrase(part, segment.text) >= 0
                and not any(_repeats(part, own, text) for text in earlier)
                and not target.wrote_before(spellings[part], number)
                and not source.shares_knowledge(segment)
            ]
            if not found:
                continue
            earlier += found
            text = _widest(found, own.whole, segment.text)
            task = target.calls[number].task
            reader = "the crew's own call" if task is None else quote(target.trace.tasks[task].name)
            route, fix = ROUTES[segment.kind]
            yield Leak(
                source_run=source_number,
                target_run=target_number,
                text=text,
                route=segment.kind,
                task=task,
                origin=own.origin,
                place=f"the prompt of {reader}" if task is not None else reader,
                source_excerpt=excerpt(text, own.whole),
                target_excerpt=excerpt(text, segment.text),
                message=f"Text from {own.origin} in `runs[{source_number}]` reached {reader} in "
                f"`runs[{target_number}]`, through {route}.",
                fix=fix,
            )


def _repeats(part: str, own: OwnText, reported: str) -> bool:
    """Return whether this part only repeats a leaked text that has been reported already."""
    return part == reported or bool(own.written_at and part in reported) or (own.added and reported in part)


def _is_private(part: str, own: OwnText, source: RunText, target: RunText) -> bool:
    """Return whether the part is the source run's alone, and not a common input or the crew's own wording."""
    if target.has_right_to(part, own.added) or not source.owns(part, own):
        return False
    holders = target.templates_holding(part)
    return not holders or source.could_have_planted(part, holders)


def _widest(found: Sequence[str], whole: str, within: str) -> str:
    """Return the stretch from the first part found to the last if it travelled whole, or else the longest part."""
    start, last = whole.find(found[0]), whole.find(found[-1])
    span = whole[start : last + len(found[-1])] if 0 <= start <= last else ""
    return max([*found, span if span in within else ""], key=len)


def excerpt(text: str, within: str) -> str:
    """Return `text` with some of what surrounds it in `within`, and an ellipsis at each end that was cut."""
    start = max(find_phrase(text, within), 0)
    begin, end = max(start - _EXCERPT_MARGIN, 0), start + len(text) + _EXCERPT_MARGIN
    return f"{'…' * (begin > 0)}{within[begin:end].strip()}{'…' * (end < len(within))}"
