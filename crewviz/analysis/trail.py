"""Finds a text in a run, for `follow`: which prompts held it, and which replies and answers did."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from crewviz.analysis.matching.phrases import pattern_of
from crewviz.model.calls import Segment, SegmentKind
from crewviz.model.outline import NodeId
from crewviz.model.trace import TaskRun, Trace

# Memory, guardrails and conversions only read a task's answer back, which tells the task nothing.
_STANDS_ALONE = ("context", "memory", "knowledge", "tool_result", "tools")
_AROUND = 60


class Span(NamedTuple):
    """One part of a passage with a single origin. It ends at the character index `end`."""

    end: int
    kind: MentionKind
    source: NodeId | None = None
    label: str = ""


class Passage(NamedTuple):
    """Text that reads on without a break, and the origin of each part of it."""

    text: str
    spans: tuple[Span, ...]


class Corpus:
    """All the text of a run, each passage once. `frontend/trail.js` searches the same data in a page."""

    def __init__(self, trace: Trace) -> None:
        self.passages: list[Passage] = []
        self._numbers: dict[Passage, int] = {}
        self._by_segment: dict[int, int] = {}
        inputs = [self._add(_as_text(value), "input", None, name) for name, value in trace.inputs.items()]
        self.outside = [*inputs, *(self._add(record.text, "record", record.writer) for record in trace.memory)]
        self.tasks = [list(self._turns(run)) for run in trace.tasks]
        """For each task, in order: a call's index or None for the answer, and the passages that were new in it."""

    def _turns(self, run: TaskRun) -> Iterator[tuple[int | None, list[int]]]:
        """Index a task's texts, and yield each call's index, or None for the answer, with its new passages."""
        for number, call in enumerate(run.calls):
            if call.is_own_work or call.purpose == "planning":
                yield number, [*self._add_segments(call.segments), self._add(call.reply, "reply")]
            elif call.purpose == "delegation":
                yield number, list(self._add_segments(call.segments))
        yield None, [self._add(run.output or "", "answer")]

    def _add_segments(self, segments: Sequence[Segment]) -> Iterator[int]:
        """Group a call's new segments into passages, and yield each passage's index."""
        stretch: list[Segment] = []
        for segment in segments:
            if segment.resent or segment.part == "divider":
                continue
            is_alone = segment.kind in _STANDS_ALONE
            if stretch and (is_alone or segment.message != stretch[0].message):
                yield self._add_joined(stretch)
                stretch = []
            if not is_alone:
                stretch.append(segment)
            elif (number := self._by_segment.get(id(segment))) is not None:
                yield number
            else:
                yield self._by_segment.setdefault(id(segment), self._add_joined([segment]))
        if stretch:
            yield self._add_joined(stretch)

    def _add_joined(self, segments: list[Segment]) -> int:
        """Store these segments as one passage, and return its index."""
        spans, end = [], 0
        for segment in segments:
            end += len(segment.text)
            spans.append(Span(end, segment.kind, segment.source, segment.via or segment.label))
        return self._index_of(Passage("".join([segment.text for segment in segments]), tuple(spans)))

    def _add(self, text: str, kind: MentionKind, source: NodeId | None = None, label: str = "") -> int:
        """Store a text with one origin as a passage, and return its index."""
        return self._index_of(Passage(text, (Span(len(text), kind, source, label),)))

    def _index_of(self, passage: Passage) -> int:
        """Return a passage's index, storing the passage if it is new."""
        number = self._numbers.setdefault(passage, len(self.passages))
        if number == len(self.passages):
            self.passages.append(passage)
        return number


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def mentions_of(corpus: Corpus, text: str) -> Iterator[Mention]:
    """Yield each place that holds the text: inputs and memory first, then each task's prompts and answer."""
    pattern = pattern_of(text)
    holders = {text for text in {passage.text for passage in corpus.passages} if pattern.search(text)}
    hits = {at: _hits(pattern, passage) for at, passage in enumerate(corpus.passages) if passage.text in holders}
    yield from (Mention(None, None, *hit) for at in corpus.outside for hit in hits.get(at, ()))
    for task, turns in enumerate(corpus.tasks):
        found = [Mention(task, call, *hit) for call, passages in turns for at in passages for hit in hits.get(at, ())]
        # Once its model has said it, a task's later prompts only show it its own words, unless a tool returns them.
        spoke = next((at for at, each in enumerate(found) if each.kind in ("reply", "answer")), len(found))
        yield from found[:spoke]
        echoes = [each for each in found[spoke:] if each.kind == "tool_result"]
        answers = [each for each in found if each.kind == "answer"]
        if echoes or not answers:
            yield from found[spoke : spoke + 1]
        yield from (*echoes, *answers)


def _hits(pattern: re.Pattern[str], passage: Passage) -> list[tuple[MentionKind, NodeId | None, str, str]]:
    """Return the kind, source, label and excerpt of the first match in each span of a passage.

    A match that crosses several spans counts for the span that another task wrote.
    """
    hits: dict[Span, str] = {}
    starts = [0, *(span.end for span in passage.spans)]
    for match in pattern.finditer(passage.text):
        touched = [
            span
            for start, span in zip(starts, passage.spans, strict=False)
            if start < match.end() and span.end > match.start()
        ]
        span = min(touched, key=lambda span: (span.source is None, span.kind == "framing"))
        if span not in hits:
            start, end = max(match.start() - _AROUND, 0), match.end() + _AROUND
            hits[span] = "…" * (start > 0) + passage.text[start:end] + "…" * (end < len(passage.text))
        if len(hits) == len(passage.spans):
            break
    return [(span.kind, span.source, span.label, excerpt) for span, excerpt in hits.items()]


MentionKind = SegmentKind | Literal["input", "record", "reply", "answer"]


class Mention(NamedTuple):
    """One place in a run where a followed text was found."""

    task: int | None
    """None for an input or a memory record."""
    call: int | None
    """Its index among the task's calls. None for the answer."""
    kind: MentionKind
    """A kind of segment, or `input`, `record`, `answer`, or `reply` for a reply that was not passed on."""
    source: NodeId | None
    """The task that wrote that part of the prompt, or that record."""
    label: str
    excerpt: str

    @property
    def is_in_a_prompt(self) -> bool:
        return self.task is not None and self.kind not in ("reply", "answer")
