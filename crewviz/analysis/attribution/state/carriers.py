"""Follows a Flow's answers into its state and its steps' arguments, and from there into later prompts."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from crewviz.analysis.attribution.state.matching import Match, Matcher, is_left_over, stretch_of
from crewviz.analysis.attribution.state.passages import Passage
from crewviz.analysis.tokens import count_tokens
from crewviz.model import flow_capture as events
from crewviz.model.calls import Call, Segment
from crewviz.model.flow import VARIABLE, FlowOutline, LeftOver, StateWrite, StepOutline

Held = dict[Passage, str]
"""Sources, likeliest first, each with what carries it."""

# A real model's phrases turn up elsewhere by chance, which filler's do not.
_SHORTEST_UNHELD = {True: 5, False: 8}
_PASSED_ON = ("context", "state", "memory", "history", "tool_result")


@dataclass(eq=False)
class _State:
    outline: FlowOutline
    parent: int | None
    suffix: str
    fields: dict[str, list[Passage]] = field(default_factory=dict)
    """The latest to change comes last."""

    def via(self, name: str) -> str:
        return name if name.startswith("outputs.") else f"state.{name}{self.suffix}"


@dataclass(eq=False)
class _Visit:
    state: _State
    code: StepOutline
    argument: list[Passage] = field(default_factory=list)
    answers: list[Passage] = field(default_factory=list)
    """Its own tasks', and those of the Flows nested in it."""
    is_running: bool = True


class Carriers:
    def __init__(self, calls_of: Callable[[int], Sequence[Call]], *, is_rehearsal: bool) -> None:
        self._calls_of = calls_of
        self._matcher = Matcher(self._was_told, _SHORTEST_UNHELD[is_rehearsal])
        self._states: list[_State] = []
        self._visits: list[_Visit] = []
        self._answers: list[Passage] = []
        self._values: dict[int, Passage] = {}
        self._told: dict[tuple[int, bool], list[str]] = {}
        self._prompt_texts: dict[str, Passage] = {}
        self._left_over: list[LeftOver] = []
        self._writes: dict[tuple[int, str], StateWrite] = {}
        self._carried: dict[tuple[int, str], None] = {}

    def opened(self, event: events.FlowOpened) -> None:
        state = _State(event.outline, event.parent, "" if event.parent is None else f" of {event.outline.name}")
        self._states.append(state)
        for name, texts in event.left_over:
            for number, text in texts:
                self._left_over.append(LeftOver(state.via(name), text))
                self._values[number] = Passage(text, -len(self._left_over))
            state.fields[name] = [self._values[number] for number, _ in texts]

    def step_started(self, event: events.StepStarted) -> None:
        state = self._states[event.opening]
        self._visits.append(visit := _Visit(state, state.outline.step(event.name)))
        visit.argument = self._traced(event.argument, len(self._visits) - 1 if event.trigger is None else event.trigger)

    def step_ended(self, event: events.StepEnded) -> bool:
        """Return whether its result has text that the state does not."""
        visit = self._visits[event.step]
        result, name = self._traced(event.result, event.step), f"outputs.{visit.code.name}"
        if any(name in step.reads for step in visit.state.outline.steps):
            visit.state.fields[name] = result
        visit.is_running = False
        kept = {number: value for number, _ in event.result if (value := self._values[number]).words}
        in_state = [value for values in visit.state.fields.values() for value in values]
        return bool(kept) and not any(each.joined in value.joined for each in kept.values() for value in in_state)

    def state_changed(self, event: events.StateChanged) -> None:
        state = self._visits[event.step].state
        before, values = set(state.fields.get(event.field, ())), self._traced(event.texts, event.step)
        state.fields.pop(event.field, None)
        state.fields[event.field] = values
        via, sizes = state.via(event.field), Counter[int]()
        for value in values:
            if value not in before:
                for writer, text in _stretches_by_writer(value):
                    sizes[writer] += count_tokens(text)
        for writer, tokens in sizes.items():
            self._writes.setdefault((writer, via), StateWrite(writer, via, self._saver(event), tokens, False))

    def _saver(self, event: events.StateChanged) -> int:
        """A step that runs beside the one that changed a field may be the first to see the change."""
        seer = self._visits[event.step]
        running = (n for n, visit in enumerate(self._visits) if visit.is_running and visit.state is seer.state)
        writers = (number for number in running if event.field in self._visits[number].code.writes)
        return event.step if event.field in seer.code.writes else next(writers, event.step)

    def answered(self, position: int, text: str, step: int | None) -> None:
        answer = Passage(text, position)
        self._answers.append(answer)
        parts = [*(Passage(leaf, position) for leaf in _strings_in(text)), answer]
        while step is not None:
            self._visits[step].answers += parts
            step = self._visits[step].state.parent

    def held_by(self, step: int | None) -> Held:
        if step is None:
            return {}
        visit = self._visits[step]
        code, state = visit.code, visit.state
        argument = [(value, f"argument {code.argument or 'input'}") for value in visit.argument]
        fields = [(name, value) for name in reversed(state.fields) for value in reversed(state.fields[name])]
        in_order = [
            *(argument if code.uses_argument else ()),
            *((value, state.via(name)) for name, value in fields if name in code.reads),
            *((value, state.via(name)) for name, value in fields if code.reads_any),
            *argument,
            *((answer, VARIABLE) for answer in reversed(visit.answers)),
            *self.held_by(state.parent).items(),
        ]
        held: Held = {}
        for value, via in in_order:
            if value.has_a_writer:
                held.setdefault(value, via)
        return held

    def answers(self) -> Held:
        return dict.fromkeys(reversed(self._answers), VARIABLE)

    def _traced(self, texts: events.Texts, step: int) -> list[Passage]:
        """Each text, with the writer of each of its words."""
        if new := {number: Passage(text) for number, text in texts if number not in self._values}:
            visits = (self._visits[step], *(visit for visit in self._visits if visit.is_running))
            held = {answer: VARIABLE for visit in visits for answer in reversed(visit.answers)}
            held |= self.held_by(step)
            # A field that has grown still holds what was in it.
            fields = self._visits[step].state.fields
            held |= {
                value: VARIABLE
                for name in self._visits[step].code.writes
                for value in fields.get(name, ())
                if value.has_a_writer
            }
            for value in new.values():
                for match in self._matcher.find(value, held, self.answers(), is_value=True):
                    value.writers[match.start : match.end] = [match.writer] * (match.end - match.start)
            self._values |= new
        return [self._values[number] for number, _ in texts]

    def _was_told(self, writer: int, phrase: str, by_anyone: bool) -> bool:
        if is_left_over(writer):
            return False
        if (writer, by_anyone) not in self._told:
            texts = {
                segment.text
                for call in self._calls_of(writer)
                for segment in call.segments
                if call.is_own_work and segment.kind != "history" and (by_anyone or segment.kind not in _PASSED_ON)
            }
            whole = {message["content"] for call in self._calls_of(writer)[:1] for message in call.messages}
            self._told[writer, by_anyone] = [
                self._passage(text).joined for text in texts | (whole if by_anyone else set())
            ]
        return any(phrase in text for text in self._told[writer, by_anyone])

    def _passage(self, text: str) -> Passage:
        return self._prompt_texts.get(text) or self._prompt_texts.setdefault(text, Passage(text))

    def cut(self, segment: Segment, held: Held, others: Held, name_of: Callable[[int], str]) -> tuple[Segment, ...]:
        """The segment in pieces, of which those from an earlier answer are `state`."""
        if not held and not others:
            return (segment,)
        text = self._passage(segment.text)
        matches = self._matcher.find(text, held, others, is_value=False)
        pieces: list[Segment] = []
        cursor = 0
        for start, end, writer, via in _stretches(text, matches, {**others, **held}):
            self._carried[writer, via] = None
            whose = "left from an earlier kickoff" if is_left_over(writer) else f"from {name_of(writer)}"
            source = None if is_left_over(writer) else writer
            state = replace(segment, kind="state", source=source, label=f"{whose}, through {via}", via=via, part=None)
            pieces += [replace(segment, text=segment.text[cursor:start]), replace(state, text=segment.text[start:end])]
            cursor = end
        return (
            _counted([*pieces, replace(segment, text=segment.text[cursor:])], segment.tokens) if pieces else (segment,)
        )

    def writes(self) -> tuple[StateWrite, ...]:
        return tuple(replace(write, reached_a_prompt=key in self._carried) for key, write in self._writes.items())

    def left_over_in_prompts(self) -> tuple[LeftOver, ...]:
        return tuple(dict.fromkeys(self._left_over[-writer - 1] for writer, _ in self._carried if is_left_over(writer)))


def _stretches(text: Passage, matches: list[Match], vias: Held) -> Iterator[tuple[int, int, int, str]]:
    """Neighbours from one writer, such as the items of a list, make one stretch."""
    end = 0
    for (writer, via), group in groupby(matches, lambda match: (match.writer, vias[match.source])):
        runs: list[list[Match]] = []
        for match in group:
            if runs and runs[-1][-1].end == match.start:
                runs[-1].append(match)
            else:
                runs.append([match])
        for run in runs:
            start = max(stretch_of(run[0], text)[0], end)
            end = max(stretch_of(run[-1], text)[1], start)
            yield start, end, writer, via


def _counted(pieces: list[Segment], total: int) -> tuple[Segment, ...]:
    """A cut can add a token, and must not change the size of the prompt. The text round it makes up the difference."""
    pieces = [piece for piece in pieces if piece.text]
    sizes = [count_tokens(piece.text) for piece in pieces] if len(pieces) > 1 else [total]
    excess = sum(sizes) - total
    for index in sorted(range(len(pieces)), key=lambda index: (pieces[index].kind == "state", -sizes[index])):
        change = min(excess, sizes[index])
        sizes[index], excess = sizes[index] - change, excess - change
    return tuple(replace(piece, tokens=size) for piece, size in zip(pieces, sizes, strict=True))


def _stretches_by_writer(value: Passage) -> Iterator[tuple[int, str]]:
    end = 0
    for writer, group in groupby(value.writers):
        start, end = end, end + len(list(group))
        if writer is not None and not is_left_over(writer):
            is_all = end - start == len(value.words)
            yield writer, value.text if is_all else value.text[value.spans[start][0] : value.spans[end - 1][1]]


def _strings_in(answer: str) -> list[str]:
    """The values of an answer that is JSON."""
    try:
        waiting = [json.loads(answer)] if answer.lstrip().startswith(("{", "[")) else []
    except (ValueError, RecursionError):
        return []
    for value in waiting:
        waiting += value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [value for value in waiting if isinstance(value, str)]
