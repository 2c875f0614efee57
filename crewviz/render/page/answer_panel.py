"""The Answer panel: a task's replies, coloured by where their words came from."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise, takewhile
from string import ascii_lowercase
from typing import NamedTuple

from crewviz.analysis.matching.figures import figures_in
from crewviz.analysis.matching.words import unescaped
from crewviz.analysis.reuse import HINT, Answer, Repeat, Source, Unsourced, has_real_answer, joined, read_answers
from crewviz.analysis.tool_use import requests_in
from crewviz.model.trace import Trace
from crewviz.render.picture.board import anchor_of
from crewviz.render.templating import fill
from crewviz.render.theme import KIND_COLOURS
from crewviz.render.usage import Usage

_MOST_CHARACTERS = 20_000
_MOST_TOOL_CALLS = 30
_INITIALS = {"tool_result": "T", "memory": "M", "knowledge": "K", "state": "S", "context": "C"}


class _Credit(NamedTuple):
    """One source of a stretch of an answer, and the place in the prompt that a click goes to."""

    sign: str
    name: str
    colour: str
    place: str


class _Stretch(NamedTuple):
    text: str
    credits: Sequence[_Credit] = ()
    is_unsourced: bool = False


class AnswerPanel:
    """The maker of the Answer panel's HTML for one run."""

    def __init__(self, trace: Trace, usage: Usage, has_text: bool) -> None:
        self._trace, self._usage, self._labels, self._has_text = trace, usage, usage.labels, has_text
        self._answers = read_answers(trace) if has_text else {}

    def html(self, position: int) -> str:
        """Return the panel for one task: its answer, its tool calls, and a row for each of its sources."""
        answer = self._answers.get(position)
        unsourced = [each for each in self._usage.evidence.own.unsourced if each.task == position]
        replies = {number: call for number, call in (answer.calls if answer else {}).items() if call.error is None}
        requests = [number for number, call in replies.items() if requests_in(call)]
        final = [number for number in replies if number not in requests][-1:]
        return fill(
            "answer",
            position=position,
            run=self._trace.tasks[position],
            is_real=has_real_answer(self._trace, position),
            has_text=self._has_text,
            title=self._labels.title,
            final=[(replies[at].reply, list(self._stretches(position, at, unsourced))) for at in final],
            requests=[list(self._stretches(position, at, ())) for at in requests[:_MOST_TOOL_CALLS]],
            more_requests=len(requests[_MOST_TOOL_CALLS:]),
            most=_MOST_CHARACTERS,
            has_unsourced=bool(unsourced),
            rows=[(row, self._credit(row.use.source)) for row in self._usage.by_task.get(position, ())],
            hint=HINT,
        )

    def _stretches(self, position: int, number: int, unsourced: Sequence[Unsourced]) -> Iterator[_Stretch]:
        """Cut one reply into stretches, each with the sources that hold it."""
        answer: Answer = self._answers[position]
        text = answer.calls[number].reply[:_MOST_CHARACTERS]
        by_source: dict[Source, list[Repeat]] = {}
        for repeat in answer.repeats(number):
            if repeat.detail.end <= len(text):
                by_source.setdefault(repeat.source, []).append(repeat)
        holders: list[tuple[_Credit, ...]] = [()] * len(text)
        for source, repeats in by_source.items():
            openers = {each.detail.start: each for each in sorted(repeats, key=lambda each: each.detail.end)}
            for start, end in joined(text, (each.detail for each in repeats)):
                credit = self._credit(source, position, openers[start])
                # A source's sign must not part "19th".
                end += len(list(takewhile(ascii_lowercase.__contains__, text[end : end + 3])))
                holders[start:end] = [(*others, credit) for others in holders[start:end]]
        made_up = {each.readings for each in unsourced}
        wavy = {at for each in figures_in(unescaped(text)) if each.readings in made_up for at in range(*each[:2])}
        styles = [(credits, at in wavy) for at, credits in enumerate(holders)]
        starts = [next(group) for _, group in groupby(range(len(text)), key=styles.__getitem__)]
        return (_Stretch(text[start:end], *styles[start]) for start, end in pairwise([*starts, len(text)]))

    def _credit(self, source: Source, position: int = 0, repeat: Repeat | None = None) -> _Credit:
        """Return how a source is marked. With a `repeat`, that includes the place in the prompt."""
        node = None if source.kind == "memory" else source.node
        place = ""
        if repeat is not None:
            run = self._trace.tasks[position]
            call = "first" if run.calls[repeat.call] is run.first_prompt else str(repeat.call)
            anchor = anchor_of(
                source.kind, self._labels.lead(node) if source.kind == "state" and node is not None else node
            )
            place = json.dumps({"call": call, "anchor": anchor, "text": repeat.holder.spelling_of(repeat.detail)})
        sign = str(node + 1) if isinstance(node, int) else _INITIALS[source.kind]
        colour = KIND_COLOURS[source.kind] if node is None else self._labels.colour(node)
        name = self._usage.name(source) if node is None else self._labels.short_name(node)
        if source.kind == "memory" and source.node is not None:
            name += f" of {self._labels.name(source.node)}"
        return _Credit(sign, name, colour, place)
