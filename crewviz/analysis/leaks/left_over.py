"""Leaks through the state of a Flow object that is kicked off more than once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from crewviz.analysis.leaks.evidence import excerpt
from crewviz.analysis.leaks.run_text import RunText
from crewviz.analysis.matching.phrases import find_phrase
from crewviz.analysis.wording import quote
from crewviz.model.finding import Leak

_FIX = "A kickoff does not reset a Flow's state. Construct a new Flow for each request."


def leaks_through_state(runs: Sequence[RunText]) -> Iterator[Leak]:
    """Yield the leaks of text that one run left in a Flow object's state for a later run."""
    for target_number, target in enumerate(runs):
        for left in target.trace.left_over:
            for source_number, source in enumerate(runs):
                found = (
                    _find_own_part(source, left.text) if source is not target and _came_first(source, target) else None
                )
                if found and (told := _first_prompt_with(target, found[0])):
                    (text, origin, whole), (task, prompt) = found, told
                    reader = quote(target.trace.tasks[task].name)
                    yield Leak(
                        source_run=source_number,
                        target_run=target_number,
                        text=text,
                        route="state",
                        task=task,
                        origin=origin,
                        place=f"the prompt of {reader}",
                        source_excerpt=excerpt(text, whole),
                        target_excerpt=excerpt(text, prompt),
                        message=f"Text from {origin} in `runs[{source_number}]` reached {reader} in "
                        f"`runs[{target_number}]`, through `{left.via}`.",
                        fix=_FIX,
                    )


def _came_first(source: RunText, target: RunText) -> bool:
    """Return whether the source run may have started before the target run."""
    first, second = source.trace.started, target.trace.started
    return first is None or second is None or first <= second


def _find_own_part(source: RunText, left: str) -> tuple[str, str, str] | None:
    """Return the part of left-over text that belongs to this run, its origin and its surrounding text, or None."""
    inherited = [each.text for each in source.trace.left_over]
    candidates = [(part, own_text.origin, own_text.whole) for own_text in source.own_texts for part in own_text.parts]
    if not source.trace.flows and (told := _first_prompt_with(source, left.strip())):
        # A crew that is recorded on its own may have had the text written into its task, and not as an input.
        candidates.append((left.strip(), "a prompt", told[1]))
    own = (each for each in candidates if all(find_phrase(each[0], text) < 0 for text in inherited))
    return next((each for each in own if find_phrase(each[0], left) >= 0), None)


def _first_prompt_with(run: RunText, text: str) -> tuple[int, str] | None:
    """Return the first task whose prompt held this left-over text, and the whole message, or None."""
    for call in run.calls:
        for segment in call.segments if call.task is not None else ():
            is_candidate = (
                segment.kind == "state" and segment.source is None
                if run.trace.flows
                else segment.kind in ("task", "agent")
            )
            if call.task is not None and is_candidate and find_phrase(text.rstrip(".!?"), segment.text) >= 0:
                return call.task, call.messages[segment.message or 0]["content"]
    return None
