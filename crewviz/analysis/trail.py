"""Finds a piece of text in a run: who was told it, who said it, and who said it without being told."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from crewviz.model.calls import Segment
from crewviz.model.outline import NodeId
from crewviz.model.trace import TaskRun, Trace
from crewviz.model.trail import Mention, MentionKind

# Memory, guardrails and conversions only read a task's answer back, which tells the task nothing.
_STANDS_ALONE = ("context", "memory", "knowledge", "tool_result", "tools")
_GAP = r"(?:\s|\\[nrt])*"
_AROUND = 60


class Piece(NamedTuple):
    end: int
    kind: MentionKind
    source: NodeId | None = None
    label: str = ""


class Passage(NamedTuple):
    """Text that reads on without a break, and the origin of each part of it."""

    text: str
    pieces: tuple[Piece, ...]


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
        for number, call in enumerate(run.calls):
            if call.is_own_work or call.purpose == "planning":
                yield number, [*self._read(call.segments), self._add(call.reply, "reply")]
            elif call.purpose == "delegation":
                yield number, list(self._read(call.segments))
        yield None, [self._add(run.output or "", "answer")]

    def _read(self, segments: Sequence[Segment]) -> Iterator[int]:
        stretch: list[Segment] = []
        for segment in segments:
            if segment.resent or segment.part == "divider":
                continue
            is_alone = segment.kind in _STANDS_ALONE
            if stretch and (is_alone or segment.message != stretch[0].message):
                yield self._join(stretch)
                stretch = []
            if not is_alone:
                stretch.append(segment)
            elif (number := self._by_segment.get(id(segment))) is not None:
                yield number
            else:
                yield self._by_segment.setdefault(id(segment), self._join([segment]))
        if stretch:
            yield self._join(stretch)

    def _join(self, segments: list[Segment]) -> int:
        pieces, end = [], 0
        for segment in segments:
            end += len(segment.text)
            pieces.append(Piece(end, segment.kind, segment.source, segment.via or segment.label))
        return self._number(Passage("".join([segment.text for segment in segments]), tuple(pieces)))

    def _add(self, text: str, kind: MentionKind, source: NodeId | None = None, label: str = "") -> int:
        return self._number(Passage(text, (Piece(len(text), kind, source, label),)))

    def _number(self, passage: Passage) -> int:
        number = self._numbers.setdefault(passage, len(self.passages))
        if number == len(self.passages):
            self.passages.append(passage)
        return number


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def pattern_of(text: str) -> re.Pattern[str]:
    """Any white space may stand between its words, even as JSON writes it."""
    return re.compile(_GAP.join(map(re.escape, text.split())), re.IGNORECASE)


def mentions_of(corpus: Corpus, text: str) -> Iterator[Mention]:
    pattern = pattern_of(text)
    holders = {text for text in {passage.text for passage in corpus.passages} if pattern.search(text)}
    hits = {at: _hits(pattern, passage) for at, passage in enumerate(corpus.passages) if passage.text in holders}
    yield from (Mention(None, None, *hit) for at in corpus.outside for hit in hits.get(at, ()))
    for task, turns in enumerate(corpus.tasks):
        found = [Mention(task, call, *hit) for call, passages in turns for at in passages for hit in hits.get(at, ())]
        # Once its model has said it, a task's later prompts only echo that.
        spoke = next((at for at, each in enumerate(found) if each.kind in ("reply", "answer")), len(found))
        yield from found[:spoke]
        yield from [each for each in found if each.kind == "answer"] or found[spoke : spoke + 1]


def _hits(pattern: re.Pattern[str], passage: Passage) -> list[tuple[MentionKind, NodeId | None, str, str]]:
    """The first match in each piece. One that spans several counts for the piece that another task wrote."""
    hits: dict[Piece, str] = {}
    starts = [0, *(piece.end for piece in passage.pieces)]
    for match in pattern.finditer(passage.text):
        touched = [
            piece
            for start, piece in zip(starts, passage.pieces, strict=False)
            if start < match.end() and piece.end > match.start()
        ]
        piece = min(touched, key=lambda piece: (piece.source is None, piece.kind == "framing"))
        if piece not in hits:
            start, end = max(match.start() - _AROUND, 0), match.end() + _AROUND
            hits[piece] = "…" * (start > 0) + passage.text[start:end] + "…" * (end < len(passage.text))
        if len(hits) == len(passage.pieces):
            break
    return [(piece.kind, piece.source, piece.label, excerpt) for piece, excerpt in hits.items()]
