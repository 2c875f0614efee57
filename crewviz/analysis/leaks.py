"""Finds text that belongs to one run in the prompts of another."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations

from crewviz.analysis.attribution.authorship import after_edit
from crewviz.analysis.attribution.pieces import FRAMING, UNKNOWN
from crewviz.analysis.wording import quote
from crewviz.model.calls import Segment, SegmentKind
from crewviz.model.finding import Leak
from crewviz.model.trace import Trace

# Shorter text is too likely to turn up by chance. An input is more often a bare name than a line of an answer is.
_SHORTEST_INPUT = 3
_SHORTEST_ANSWER = 8
_SHORTEST_SENTENCE = 20
_EXCERPT_MARGIN = 120
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n")
_WORD_CHARACTER = re.compile(r"[0-9A-Za-zÀ-ɏͰ-ԯ]")

_ROUTES: dict[SegmentKind, tuple[str, str]] = {
    "task": (
        "the task's own text",
        "Do not edit a description in a hook: use a `{placeholder}`. If runs overlap, build a fresh crew for each.",
    ),
    "agent": (
        "the agent's role, goal or backstory",
        "Do not edit an agent in a hook: use a `{placeholder}`. If runs overlap, build a fresh crew for each.",
    ),
    "callback": (
        "text that a hook or callback added",
        "Pass each run's values through a `{placeholder}`, and keep no state in the function between runs.",
    ),
    "context": (
        "the context",
        "A `Task` keeps its last output. Build a fresh crew, with fresh tasks, for each request.",
    ),
    "tool_result": (
        "a tool's result",
        "Runs share their tool objects, even under `kickoff_for_each`. Keep each run's state in a `ContextVar`.",
    ),
    "memory": (
        "memory",
        "Give each user or request its own `Memory` storage, or a `root_scope` that no other starts with, "
        "or turn memory off.",
    ),
    "knowledge": ("knowledge", "Give each user or request its own knowledge sources and storage."),
    "feedback": ("a guardrail's feedback", "Keep no state in the guardrail between runs."),
    "history": ("the conversation's history", "Build fresh agents for each request."),
    "unknown": ("text of unknown origin", "Build a fresh crew for each request, and look for state in global hooks."),
}


@dataclass(frozen=True)
class _Secret:
    """A value that one run was given or wrote, whole and in the parts that could travel alone."""

    origin: str
    whole: str
    parts: tuple[str, ...]
    written_at: int | None = None
    """For an output, how many of the run's calls had been made when it was written."""
    added: bool = False
    """Whether a hook or callback added it to a task's text."""


class _Run:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.calls = trace.calls
        self.secrets = list(_secrets(trace))
        self.given = "\n".join(_leaves(trace.inputs))
        self.added = "\n".join(secret.whole for secret in self.secrets if secret.added)
        outline = trace.outline
        self.templates = [
            *(text for task in outline.tasks for text in (task.description, task.expected_output)),
            *(text for agent in outline.agents for text in (agent.role, agent.text)),
        ]
        self.first_seen: dict[tuple[SegmentKind, str], tuple[int, Segment]] = {}
        """Each stretch of prompt that the run's own model did not write, with the first call that held it."""
        replies: set[str] = set()
        for number, call in enumerate(self.calls):
            for segment in call.segments:
                is_own = segment.text in replies or (segment.kind == "history" and segment.message is None)
                if segment.kind in _ROUTES and not is_own:
                    self.first_seen.setdefault((segment.kind, segment.text), (number, segment))
            replies.add(call.reply)
        self.told = "\n".join(text for _, text in self.first_seen)

    def wrote_before(self, text: str, number: int) -> bool:
        return any(text in call.reply or json.dumps(text)[1:-1] in call.reply for call in self.calls[:number])

    def was_told_before(self, text: str, number: int) -> bool:
        """What a run merely repeats is not its own."""
        return any(
            seen < number and _find(text, segment.text) >= 0 and not self.wrote_before(text, seen)
            for seen, segment in self.first_seen.values()
        )


def find_leaks(traces: Sequence[Trace]) -> list[Leak]:
    runs = [_Run(trace) for trace in traces]
    return [leak for pair in permutations(range(len(runs)), 2) for leak in _between(runs, *pair)]


def _between(runs: Sequence[_Run], source_number: int, target_number: int) -> Iterator[Leak]:
    source, target = runs[source_number], runs[target_number]
    reported: dict[SegmentKind, list[str]] = {}
    for secret in source.secrets:
        # A tool or a hook may pass text on as JSON, with its accents and quotation marks escaped.
        spellings = {spelling: part for part in secret.parts for spelling in (part, json.dumps(part)[1:-1])}
        parts = [
            spelling
            for spelling, part in spellings.items()
            if spelling in target.told and _is_private(part, secret, source, target)
        ]
        for number, segment in target.first_seen.values() if parts else ():
            earlier = reported.setdefault(segment.kind, [])
            found = [
                part
                for part in parts
                if _find(part, segment.text) >= 0
                and not any(_repeats(part, secret, text) for text in earlier)
                and not target.wrote_before(spellings[part], number)
                and not (segment.kind == "knowledge" and (segment.kind, segment.text) in source.first_seen)
            ]
            if not found:
                continue
            earlier += found
            text = _widest(found, secret.whole, segment.text)
            task = target.calls[number].task
            reader = "the crew's own call" if task is None else quote(target.trace.tasks[task].name)
            route, fix = _ROUTES[segment.kind]
            yield Leak(
                source_run=source_number,
                target_run=target_number,
                text=text,
                route=segment.kind,
                task=task,
                origin=secret.origin,
                place=f"the prompt of {reader}" if task is not None else reader,
                source_excerpt=_excerpt(text, secret.whole),
                target_excerpt=_excerpt(text, segment.text),
                message=f"Text from {secret.origin} in `runs[{source_number}]` reached {reader} in "
                f"`runs[{target_number}]`, through {route}.",
                fix=fix,
            )


def _repeats(part: str, secret: _Secret, reported: str) -> bool:
    return part == reported or bool(secret.written_at and part in reported) or (secret.added and reported in part)


def _is_private(text: str, secret: _Secret, source: _Run, target: _Run) -> bool:
    """False for what the two runs have every right to share: a common input, or the crew's own wording."""
    if _find(text, target.given) >= 0 or any(_find(text, template) >= 0 for template in source.templates):
        return False
    if secret.added and text in target.added:
        return False
    if secret.written_at is not None and source.was_told_before(text, secret.written_at):
        return False
    holders = [template for template in target.templates if _find(text, template) >= 0]
    # A template that the source run had without this text, or edited it into, has had the text frozen into it.
    return (
        not holders
        or any(text in edit.after for edit in source.trace.edits)
        or any(own and holder.startswith(own) for holder in holders for own in source.templates)
    )


def _secrets(trace: Trace) -> Iterator[_Secret]:
    for key, value in trace.inputs.items():
        for leaf in _leaves(value):
            if len(leaf) >= _SHORTEST_INPUT and any(map(str.isalnum, leaf)):
                yield _Secret(f"the input {quote(key)}", leaf, _parts(leaf))
    made = len(trace.crew_calls)
    for position, run in enumerate(trace.tasks):
        made += len(run.calls)
        output = (run.output or "").strip()
        if len(output) >= _SHORTEST_ANSWER:
            yield _Secret(f"the output of {quote(run.name)}", output, _parts(output), made)
        for record in trace.memory:
            if record.writer == position and not record.earlier_run and len(record.text) >= _SHORTEST_ANSWER:
                yield _Secret(f"a memory saved by {quote(run.name)}", record.text, (record.text,), made)
    for edit in trace.edits:
        pieces = after_edit([FRAMING.holding(edit.before)], edit.after, UNKNOWN)
        for text in (piece.text.strip() for piece in pieces if piece.kind == UNKNOWN.kind):
            if edit.function and len(text) >= _SHORTEST_ANSWER:
                yield _Secret(f"what {quote(edit.function.name)} added", text, _parts(text), added=True)


def _leaves(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value).strip()


def _parts(text: str) -> tuple[str, ...]:
    """The text, its sentences and, if it is JSON, its longer values."""
    try:
        fields = list(_leaves(json.loads(text)))
    except (ValueError, RecursionError):
        fields = []
    sentences = (sentence.strip() for piece in (text, *fields) for sentence in _SENTENCE_END.split(piece))
    parts = (part for part in sentences if len(part) >= _SHORTEST_SENTENCE and any(map(str.isalnum, part)))
    return tuple(dict.fromkeys([text, *parts]))


def _find(text: str, within: str) -> int:
    """Where `text` stands as whole words, so that "Ann" is not found in "Annual"; -1 if nowhere."""

    def joins(at: int) -> bool:
        return 0 < at < len(within) and all(map(_WORD_CHARACTER.match, within[at - 1 : at + 1]))

    start = within.find(text)
    while start >= 0 and (joins(start) or joins(start + len(text))):
        start = within.find(text, start + 1)
    return start


def _widest(found: Sequence[str], whole: str, within: str) -> str:
    """The stretch from the first part found to the last, if it travelled in one piece; else the longest part."""
    start, last = whole.find(found[0]), whole.find(found[-1])
    span = whole[start : last + len(found[-1])] if 0 <= start <= last else ""
    return max([*found, span if span in within else ""], key=len)


def _excerpt(text: str, within: str) -> str:
    start = max(_find(text, within), 0)
    begin, end = max(start - _EXCERPT_MARGIN, 0), start + len(text) + _EXCERPT_MARGIN
    return f"{'…' * (begin > 0)}{within[begin:end].strip()}{'…' * (end < len(within))}"
