"""The side panel's pages: a prompt, a task's calls, and what each lens has to say about a task."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from crewviz.analysis.context_rule import unset_means
from crewviz.analysis.import_notes import hides_memory
from crewviz.analysis.prompt_cache import cache_prefixes
from crewviz.model.calls import Call, Segment
from crewviz.model.trace import Trace
from crewviz.render.lenses import (
    PATTERNS,
    Lens,
    edited_output,
    hint_for,
    invocations_of,
    is_used,
    outcome,
    segment_lens,
)
from crewviz.render.page.diff import word_diff
from crewviz.render.picture.board import KIND_NAMES, SOURCED, anchor_of
from crewviz.render.prompt_parts import (
    chained_history,
    group_by_origin,
    lost_context,
    readers_of,
    segments_of_kind,
    tokens_of,
)
from crewviz.render.state import NOT_TRACED, StateTransfers
from crewviz.render.task_labels import TaskLabels
from crewviz.render.templating import fill, fill_around
from crewviz.render.theme import KIND_COLOURS, shorten

FIRST_CHARACTERS = 4_000
MORE_CHARACTERS = 100_000
_LONGEST_JOINT = 2


@dataclass(frozen=True, slots=True)
class Excerpt:
    """The part of a long text that a panel shows at once, and the number of characters `left` after it."""

    text: str
    more: str | None
    """The path by which the script asks for the rest, or None if there is no more."""
    left: int


@dataclass(frozen=True, slots=True)
class Card:
    """One segment of a prompt, or a stretch of the agent's or the task's own words with CrewAI's between them."""

    title: str
    detail: str
    colour: str
    anchor: str
    lens: Lens | None
    segments: tuple[Segment, ...]


def _cached_tokens(call: Call | None) -> dict[int, int]:
    """Return the tokens up to each of a call's cache breakpoints, by the index of the breakpoint's message."""
    if call is None:
        return {}
    return {last: prefix.tokens for last, prefix in zip(call.cache_breakpoints, cache_prefixes(call)[0], strict=True)}


class Panels:
    """The maker of the side panel's HTML for one run."""

    def __init__(self, trace: Trace, has_text: bool = True) -> None:
        self._trace = trace
        self._has_text = has_text
        self._long_texts: dict[str, int] = {}
        self._cards: dict[tuple[str, tuple[Segment, ...]], str] = {}
        self._transfers = StateTransfers(trace)
        self._lenses_in_use = {lens for lens in PATTERNS if is_used(trace, lens)}
        self.labels = TaskLabels(trace)

    def prompt(self, position: int, number: int | None) -> list[str]:
        """Return the HTML that shows call `number` of a task, or its first prompt if `number` is None.

        Calls count from 0, and on through the crew's own calls.

        The page comes in blocks, one for each card: joined, a long chain's prompts come to gigabytes.
        """
        run = self._trace.tasks[position]
        calls = self._calls(position)
        if number is None:
            number = next((index for index, call in enumerate(run.calls) if call is run.first_prompt), 0)
            calls = calls if run.calls else ()
        call = calls[number] if calls else None
        wiring = self._trace.outline.tasks[position].wiring
        groups: dict[int | None, list[str]] = {}
        for stretch in group_by_origin(call.segments if call else ()):
            cards = groups.setdefault(stretch[0].message, [])
            # A line break between two texts from a Flow's state would be a card with nothing on it but a 0.
            if any(segment.tokens or segment.text.strip() for segment in stretch):
                cards.append(self._card_html(stretch, wiring))
        opening, *closings = fill_around(
            "prompt",
            **self._task_values(position),
            call=call,
            number=number,
            messages=groups,
            cached=_cached_tokens(call),
        )
        blocks = [opening]
        for cards, closing in zip(groups.values(), closings, strict=True):
            blocks += [*cards, closing]
        return blocks

    def calls(self, position: int) -> str:
        """Return the HTML that lists a task's calls and the crew's own, with their sizes."""
        calls = self._calls(position)
        resent = [tokens_of(segment for segment in call.segments if segment.resent) for call in calls]
        widest = max((call.input_tokens for call in calls), default=0) or 1
        return fill("calls", **self._task_values(position), rows=list(zip(calls, resent, strict=True)), widest=widest)

    def lens(self, lens: Lens, position: int) -> str:
        """Return the HTML that explains a task under one lens, or how to turn on a pattern that is not used."""
        if lens not in self._lenses_in_use:
            return fill("unused", switch=hint_for(self._trace, lens))
        facts = {
            "context": self._context_values,
            "pydantic": self._pydantic_values,
            "memory": self._memory_values,
            "state": self._state_values,
        }.get(lens, self._callbacks_values)
        others = [other for other in self.tasks_using(lens) if other != position][:8]
        return fill(lens, **self._task_values(position), others=others, **facts(position))

    def more_text(self, key: int, start: int) -> str:
        """Return the HTML for the next part of a long text that was cut short, from character `start`."""
        text = list(self._long_texts)[key]
        return fill("more_text", excerpt=self._excerpt(text, start, MORE_CHARACTERS))

    def tasks_using(self, lens: Lens) -> list[int]:
        """Return the positions of the tasks that use a lens's pattern. The context lens lists none."""
        trace = self._trace
        edited = {position for edit in trace.edits for position in (edit.task, edit.source)}
        told = {edge.target for edge in self._transfers.edges}
        return [
            position
            for position, (task, run) in enumerate(zip(trace.outline.tasks, trace.tasks, strict=True))
            if (lens == "pydantic" and task.output_model)
            or (lens == "memory" and run.recalls)
            or (lens == "state" and position in told)
            or (lens == "callbacks" and (task.functions or position in edited))
        ]

    def _task_values(self, position: int) -> dict[str, Any]:
        """Return the template values that every panel about a task needs."""
        return {
            "trace": self._trace,
            "position": position,
            "task": self._trace.outline.tasks[position],
            "run": self._trace.tasks[position],
            "title": self.labels.title,
            "excerpt": self._excerpt,
            "has_text": self._has_text,
        }

    def _calls(self, position: int) -> tuple[Call, ...]:
        """Return a task's calls, followed by the crew's own."""
        return (*self._trace.tasks[position].calls, *self._trace.crew_calls)

    def _excerpt(self, text: str, start: int = 0, length: int = FIRST_CHARACTERS) -> Excerpt:
        """Return `length` characters of a text from `start`, with the path by which to ask for more."""
        end = start + length
        if len(text) <= end:
            return Excerpt(text[start:], None, 0)
        key = self._long_texts.setdefault(text, len(self._long_texts))
        return Excerpt(text[start:end], f"text/{key}/{end}", len(text) - end)

    def _card_html(self, stretch: list[Segment], wiring: str) -> str:
        """Return the HTML of the card for a group of segments.

        It is cached, since in a long chain each output is in hundreds of prompts.
        """
        key = (wiring, tuple(stretch))
        if key not in self._cards:
            card = self._card(stretch, wiring)
            self._cards[key] = fill("card", card=card, excerpt=self._excerpt, has_text=self._has_text)
        return self._cards[key]

    def _card(self, stretch: list[Segment], wiring: str) -> Card:
        """Work out the title, detail and colour of the card for a group of segments."""
        own = [segment for segment in stretch if segment.kind != "framing"] or stretch
        segment = own[0]
        source, kind = segment.source, segment.kind
        labels = ", ".join(dict.fromkeys(each.label for each in own if each.label))
        title, details, colour = KIND_NAMES.get(kind, kind), [shorten(labels, 80)], KIND_COLOURS[kind]
        if kind == "context" and source is not None:
            title, colour = f"from {self.labels.title(source)}", self.labels.colour(source)
            details = [wiring]
            if isinstance(source, int):
                if model := self._trace.outline.tasks[source].output_model:
                    details.append(f"{shorten(model.name, 30)} as text")
                editors = (each for each in self._trace.tasks[source].invocations if edited_output(each))
                details += dict.fromkeys(f"edited by {each.function.kind.replace('_', ' ')}" for each in editors)
        elif kind == "memory" and source is not None:
            details = [f"written by {self.labels.title(source)}"]
        elif kind in SOURCED and source is not None:
            title, colour = f"from {self.labels.title(source)}", self.labels.colour(source)
            is_inferred = kind == "state" and self._trace.origin == "recording"
            details = [shorten(segment.via or "auto_chain", 40), "inferred" * is_inferred]
            source = self.labels.lead(source)
        elif kind == "state":
            title, details = "from an earlier kickoff", [shorten(segment.via or "", 40)]
        detail = " · ".join(each for each in [*details, "re-sent" * segment.resent] if each and each != title)
        anchor = "resent" if kind == "tool_result" and segment.resent else anchor_of(kind, source)
        if self._trace.flows and kind == "task" and tokens_of(stretch) <= _LONGEST_JOINT:
            # What a step puts between two texts from the state is no more than a divider.
            anchor = "framing"
        return Card(title, detail, colour, anchor, segment_lens(segment), tuple(stretch))

    def _context_values(self, position: int) -> dict[str, Any]:
        """Return the template values for a task's panel under the context lens."""
        return {
            "incoming": segments_of_kind(self._trace.tasks[position].first_prompt, "context"),
            "inherited": chained_history(self._trace.tasks[position].first_prompt),
            "unset_means": unset_means(self._trace.outline.tasks, position),
            "readers": readers_of(self._trace, position),
        }

    def _state_values(self, position: int) -> dict[str, Any]:
        """Return the template values for a task's panel under the state lens."""
        trace, run = self._trace, self._trace.tasks[position]
        return {
            "step": None if run.step is None else trace.steps[run.step],
            "incoming": self._transfers.into([position]),
            "left_over": self._transfers.left_over(position),
            "outgoing": self._transfers.out_of([position]),
            "unread": self._transfers.unread([position]),
            "not_traced": NOT_TRACED,
        }

    def _pydantic_values(self, position: int) -> dict[str, Any]:
        """Return the template values for a task's panel under the pydantic lens."""
        run = self._trace.tasks[position]
        schema = segments_of_kind(run.first_prompt, "schema")
        return {
            "in_prompt": tokens_of(segment for segment in schema if segment.message is not None),
            "beside": tokens_of(segment for segment in schema if segment.message is None),
            "conversions": [call for call in run.calls if call.purpose == "conversion"],
        }

    def _memory_values(self, position: int) -> dict[str, Any]:
        """Return the template values for a task's panel under the memory lens."""
        run = self._trace.tasks[position]
        return {
            "is_unseen": hides_memory(self._trace),
            "saved": [record for record in self._trace.memory if record.writer == position],
            "hidden": [call for call in run.calls if call.purpose == "memory"],
            "tool_tokens": tokens_of(
                each for each in segments_of_kind(run.first_prompt, "tools") if segment_lens(each) == "memory"
            ),
        }

    def _callbacks_values(self, position: int) -> dict[str, Any]:
        """Return the template values for a task's panel under the callbacks lens."""
        trace, run = self._trace, self._trace.tasks[position]
        fired = {invocation.function for invocation in trace.hook_invocations}
        return {
            "invocations": invocations_of(trace, position),
            "unfired": [function for function in trace.outline.functions if function not in fired],
            "edits": [edit for edit in trace.edits if position in (edit.task, edit.source)],
            "retries": [
                (number, lost_context(run.first_prompt, call))
                for number, call in enumerate(run.calls)
                if call.purpose == "retry"
            ],
            "outcome": outcome,
            "edited": edited_output,
            "diff": word_diff,
        }
