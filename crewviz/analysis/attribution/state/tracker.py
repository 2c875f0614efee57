"""Follows a Flow's answers into its state and its steps' arguments, and from there into later prompts."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from crewviz.analysis.attribution.state.matching import Match, Matcher, is_left_over, stretch_of
from crewviz.analysis.matching.words import WordSequence
from crewviz.analysis.tokens import count_tokens
from crewviz.model import flow_capture as events
from crewviz.model.calls import Call, Segment
from crewviz.model.flow import VARIABLE, FlowOutline, LeftOver, StateWrite, StepOutline

Sources = dict[WordSequence, str]
"""Texts that may have been copied from, likeliest first, each with the field or argument that carries it."""

# A real model's phrases turn up elsewhere by chance, which filler's do not.
_SHORTEST_UNAVAILABLE = {True: 5, False: 8}
_PASSED_ON = ("context", "state", "memory", "history", "tool_result")


@dataclass(eq=False)
class _FlowState:
    """The state of one kickoff of a Flow: the texts in each of its fields."""

    outline: FlowOutline
    parent: int | None
    suffix: str
    fields: dict[str, list[WordSequence]] = field(default_factory=dict)
    """The latest to change comes last."""

    def via(self, name: str) -> str:
        """Return the name under which readers see this field, such as `state.draft`."""
        return name if name.startswith("outputs.") else f"state.{name}{self.suffix}"


@dataclass(eq=False)
class _Visit:
    """One visit to a step, with the texts that the step was given and the answers that it got."""

    state: _FlowState
    code: StepOutline
    argument: list[WordSequence] = field(default_factory=list)
    answers: list[WordSequence] = field(default_factory=list)
    """Its own tasks', and those of the Flows nested in it."""
    is_running: bool = True


class StateTracker:
    """A tracker of which task wrote each word in a Flow's state, its steps' arguments and its later prompts."""

    def __init__(self, calls_of: Callable[[int], Sequence[Call]], *, is_rehearsal: bool) -> None:
        self._calls_of = calls_of
        self._matcher = Matcher(self._was_in_prompts, _SHORTEST_UNAVAILABLE[is_rehearsal])
        self._states: list[_FlowState] = []
        self._visits: list[_Visit] = []
        self._answers: list[WordSequence] = []
        self._values: dict[int, WordSequence] = {}
        self._prompts_by_writer: dict[tuple[int, bool], list[str]] = {}
        self._prompt_texts: dict[str, WordSequence] = {}
        self._left_over: list[LeftOver] = []
        self._writes: dict[tuple[int, str], StateWrite] = {}
        self._carried: dict[tuple[int, str], None] = {}

    def open_flow(self, event: events.FlowOpened) -> None:
        """Start tracking a kickoff of a Flow, with any text that an earlier kickoff left in its state."""
        state = _FlowState(event.outline, event.parent, "" if event.parent is None else f" of {event.outline.name}")
        self._states.append(state)
        for name, texts in event.left_over:
            for number, text in texts:
                self._left_over.append(LeftOver(state.via(name), text))
                self._values[number] = WordSequence(text, -len(self._left_over))
            state.fields[name] = [self._values[number] for number, _ in texts]

    def start_step(self, event: events.StepStarted) -> None:
        """Start a visit to a step, and find the writers of its argument."""
        state = self._states[event.opening]
        self._visits.append(visit := _Visit(state, state.outline.step(event.name)))
        visit.argument = self._with_writers(
            event.argument, len(self._visits) - 1 if event.trigger is None else event.trigger
        )

    def end_step(self, event: events.StepEnded) -> bool:
        """End a visit to a step. Return whether the step's result has text that the state does not hold."""
        visit = self._visits[event.step]
        result, name = self._with_writers(event.result, event.step), f"outputs.{visit.code.name}"
        if any(name in step.reads for step in visit.state.outline.steps):
            visit.state.fields[name] = result
        visit.is_running = False
        kept = {number: value for number, _ in event.result if (value := self._values[number]).words}
        in_state = [value for values in visit.state.fields.values() for value in values]
        return bool(kept) and not any(each.as_phrase in value.as_phrase for each in kept.values() for value in in_state)

    def update_field(self, event: events.StateChanged) -> None:
        """Store a state field's new texts, and record a write for each task whose answer they hold."""
        state = self._visits[event.step].state
        before, values = set(state.fields.get(event.field, ())), self._with_writers(event.texts, event.step)
        state.fields.pop(event.field, None)
        state.fields[event.field] = values
        via, sizes = state.via(event.field), Counter[int]()
        for value in values:
            if value not in before:
                for writer, text in _stretches_by_writer(value):
                    sizes[writer] += count_tokens(text)
        for writer, tokens in sizes.items():
            self._writes.setdefault((writer, via), StateWrite(writer, via, self._writing_step(event), tokens, False))

    def _writing_step(self, event: events.StateChanged) -> int:
        """Return the index of the step that most likely changed the field.

        A step that runs beside the one that changed a field may be the first to see the change.
        """
        seer = self._visits[event.step]
        running = (n for n, visit in enumerate(self._visits) if visit.is_running and visit.state is seer.state)
        writers = (number for number in running if event.field in self._visits[number].code.writes)
        return event.step if event.field in seer.code.writes else next(writers, event.step)

    def add_answer(self, position: int, text: str, step: int | None) -> None:
        """Register a task's answer, and make it available to the task's step and to every enclosing step."""
        answer = WordSequence(text, position)
        self._answers.append(answer)
        parts = [*(WordSequence(leaf, position) for leaf in _strings_in(text)), answer]
        while step is not None:
            self._visits[step].answers += parts
            step = self._visits[step].state.parent

    def available_to(self, step: int | None) -> Sources:
        """Return the texts with a known writer that a step could have copied from, likeliest first."""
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
            *self.available_to(state.parent).items(),
        ]
        available: Sources = {}
        for value, via in in_order:
            if value.has_a_writer:
                available.setdefault(value, via)
        return available

    def answers(self) -> Sources:
        """Return every task's answer so far, latest first."""
        return dict.fromkeys(reversed(self._answers), VARIABLE)

    def _with_writers(self, texts: events.Texts, step: int) -> list[WordSequence]:
        """Return each text as a word sequence that knows which task wrote each word."""
        if new := {number: WordSequence(text) for number, text in texts if number not in self._values}:
            visits = (self._visits[step], *(visit for visit in self._visits if visit.is_running))
            available = {answer: VARIABLE for visit in visits for answer in reversed(visit.answers)}
            available |= self.available_to(step)
            # A field that has grown still holds what was in it.
            fields = self._visits[step].state.fields
            available |= {
                value: VARIABLE
                for name in self._visits[step].code.writes
                for value in fields.get(name, ())
                if value.has_a_writer
            }
            for value in new.values():
                for match in self._matcher.find(value, available, self.answers(), is_value=True):
                    value.writers[match.start : match.end] = [match.writer] * (match.end - match.start)
            self._values |= new
        return [self._values[number] for number, _ in texts]

    def _was_in_prompts(self, writer: int, phrase: str, by_anyone: bool) -> bool:
        """Return whether the prompts of the task `writer` held this phrase, so that its answer only echoes it.

        Text that the task got from other tasks, memory or tools counts only with `by_anyone`.
        """
        if is_left_over(writer):
            return False
        if (writer, by_anyone) not in self._prompts_by_writer:
            texts = {
                segment.text
                for call in self._calls_of(writer)
                for segment in call.segments
                if call.is_own_work and segment.kind != "history" and (by_anyone or segment.kind not in _PASSED_ON)
            }
            whole = {message["content"] for call in self._calls_of(writer)[:1] for message in call.messages}
            self._prompts_by_writer[writer, by_anyone] = [
                self._words_of(text).as_phrase for text in texts | (whole if by_anyone else set())
            ]
        return any(phrase in text for text in self._prompts_by_writer[writer, by_anyone])

    def _words_of(self, text: str) -> WordSequence:
        """Return the word sequence of a prompt's text, from a cache."""
        return self._prompt_texts.get(text) or self._prompt_texts.setdefault(text, WordSequence(text))

    def cut(
        self, segment: Segment, available: Sources, others: Sources, name_of: Callable[[int], str]
    ) -> tuple[Segment, ...]:
        """Split a segment, so that the stretches copied from earlier answers become `state` segments.

        `available` is what the step is known to have had, and `others` is every other answer.
        """
        if not available and not others:
            return (segment,)
        text = self._words_of(segment.text)
        matches = self._matcher.find(text, available, others, is_value=False)
        parts: list[Segment] = []
        cursor = 0
        for start, end, writer, via in _stretches(text, matches, {**others, **available}):
            self._carried[writer, via] = None
            whose = "left from an earlier kickoff" if is_left_over(writer) else f"from {name_of(writer)}"
            source = None if is_left_over(writer) else writer
            state = replace(segment, kind="state", source=source, label=f"{whose}, through {via}", via=via, part=None)
            parts += [replace(segment, text=segment.text[cursor:start]), replace(state, text=segment.text[start:end])]
            cursor = end
        return (
            _share_tokens([*parts, replace(segment, text=segment.text[cursor:])], segment.tokens)
            if parts
            else (segment,)
        )

    def writes(self) -> tuple[StateWrite, ...]:
        """Return each write of an answer to the state, marked with whether the text reached a prompt."""
        return tuple(replace(write, reached_a_prompt=key in self._carried) for key, write in self._writes.items())

    def left_over_in_prompts(self) -> tuple[LeftOver, ...]:
        """Return the texts that an earlier kickoff left in the state and that reached a prompt of this run."""
        return tuple(dict.fromkeys(self._left_over[-writer - 1] for writer, _ in self._carried if is_left_over(writer)))


def _stretches(text: WordSequence, matches: list[Match], vias: Sources) -> Iterator[tuple[int, int, int, str]]:
    """Yield the copied stretches of a text as (start, end, writer, via), in characters.

    Adjacent matches from one writer, such as the items of a list, make one stretch.
    """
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


def _share_tokens(parts: list[Segment], total: int) -> tuple[Segment, ...]:
    """Return the non-empty parts of a split segment, with token counts that add up to `total`.

    A cut can add a token, and must not change the size of the prompt. The text round it makes up the difference.
    """
    parts = [piece for piece in parts if piece.text]
    sizes = [count_tokens(piece.text) for piece in parts] if len(parts) > 1 else [total]
    excess = sum(sizes) - total
    for index in sorted(range(len(parts)), key=lambda index: (parts[index].kind == "state", -sizes[index])):
        change = min(excess, sizes[index])
        sizes[index], excess = sizes[index] - change, excess - change
    return tuple(replace(piece, tokens=size) for piece, size in zip(parts, sizes, strict=True))


def _stretches_by_writer(value: WordSequence) -> Iterator[tuple[int, str]]:
    """Yield each stretch of the text that one task of this run wrote, with that task's position."""
    end = 0
    for writer, group in groupby(value.writers):
        start, end = end, end + len(list(group))
        if writer is not None and not is_left_over(writer):
            is_all = end - start == len(value.words)
            yield writer, value.text if is_all else value.text[value.spans[start][0] : value.spans[end - 1][1]]


def _strings_in(answer: str) -> list[str]:
    """Return the string values in an answer that is JSON, or nothing for any other answer."""
    try:
        waiting = [json.loads(answer)] if answer.lstrip().startswith(("{", "[")) else []
    except (ValueError, RecursionError):
        return []
    for value in waiting:
        waiting += value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [value for value in waiting if isinstance(value, str)]
