"""One run's side of a leak: its own texts, what its prompts held, and the routes by which text can arrive."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from crewviz.analysis.attribution.authorship import after_edit
from crewviz.analysis.attribution.pieces import FRAMING, UNKNOWN
from crewviz.analysis.matching.phrases import find_phrase
from crewviz.analysis.wording import quote
from crewviz.model.calls import Segment, SegmentKind
from crewviz.model.trace import Trace

# Shorter text is too likely to turn up by chance. An input is more often a bare name than a line of an answer is.
_SHORTEST_INPUT = 3
_SHORTEST_ANSWER = 8
_SHORTEST_SENTENCE = 20
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n")
# The kinds of prompt text through which a leak can travel, each with its name and its fix.
ROUTES: dict[SegmentKind, tuple[str, str]] = {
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
class OwnText:
    """A value that one run was given or wrote, whole and in the parts that could travel alone."""

    origin: str
    whole: str
    parts: tuple[str, ...]
    written_at: int | None = None
    """For an output, how many of the run's calls had been made when it was written."""
    added: bool = False
    """Whether a hook or callback added it to a task's text."""

    @property
    def spellings(self) -> dict[str, str]:
        """The part that each spelling, plain or JSON-escaped, stands for."""
        return {spelling: part for part in self.parts for spelling in (part, _as_json(part))}


class RunText:
    """The texts of one run that the search for leaks needs: its own, its templates and its prompts'."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.calls = trace.calls
        self.own_texts = list(_own_texts(trace))
        self.given = "\n".join(_leaves(trace.inputs))
        self.added = "\n".join(own_text.whole for own_text in self.own_texts if own_text.added)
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
                if segment.kind in ROUTES and not is_own:
                    self.first_seen.setdefault((segment.kind, segment.text), (number, segment))
            replies.add(call.reply)
        self.told = "\n".join(text for _, text in self.first_seen)

    def owns(self, part: str, own_text: OwnText) -> bool:
        """Return whether the part belongs to this run, and is neither the crew's wording nor an echo of a prompt."""
        if self.templates_holding(part):
            return False
        return own_text.written_at is None or not self._was_in_prompt_before(part, own_text.written_at)

    def has_right_to(self, part: str, added: bool) -> bool:
        """Return whether this run's inputs hold the part or, if `added`, this run's own functions added it too."""
        return find_phrase(part, self.given) >= 0 or (added and part in self.added)

    def could_have_planted(self, part: str, holders: Iterable[str]) -> bool:
        """Return whether this run could have frozen the part into another run's templates, `holders`.

        That is so if this run edited the part into a task, or had one of those templates without the part.
        """
        return any(part in edit.after for edit in self.trace.edits) or any(
            own and holder.startswith(own) for holder in holders for own in self.templates
        )

    def shares_knowledge(self, segment: Segment) -> bool:
        """Return whether the segment is knowledge that this run's prompts held too."""
        return segment.kind == "knowledge" and (segment.kind, segment.text) in self.first_seen

    def templates_holding(self, part: str) -> list[str]:
        """Return the task and agent texts, as written, that hold this part."""
        return [template for template in self.templates if find_phrase(part, template) >= 0]

    def wrote_before(self, text: str, number: int) -> bool:
        """Return whether this run's model wrote the text in a reply before call `number`."""
        escaped = _as_json(text)
        # Latest first: a prompt most often quotes the answer just before it.
        return any(text in call.reply or escaped in call.reply for call in reversed(self.calls[:number]))

    def _was_in_prompt_before(self, text: str, number: int) -> bool:
        """Return whether a prompt before call `number` held the text before this run's model wrote it."""
        return any(
            seen < number and find_phrase(text, segment.text) >= 0 and not self.wrote_before(text, seen)
            for seen, segment in self.first_seen.values()
        )


def _as_json(text: str) -> str:
    """Return the text as it stands inside a JSON string.

    A tool or a hook may pass text on as JSON, with its accents and quotation marks escaped.
    """
    return json.dumps(text)[1:-1]


def _own_texts(trace: Trace) -> Iterator[OwnText]:
    """Yield the texts that belong to a run: inputs, outputs, saved memories and what its functions added."""
    for key, value in trace.inputs.items():
        for leaf in _leaves(value):
            if len(leaf) >= _SHORTEST_INPUT and any(map(str.isalnum, leaf)):
                yield OwnText(f"the input {quote(key)}", leaf, _parts(leaf))
    made = len(trace.crew_calls)
    for position, run in enumerate(trace.tasks):
        made += len(run.calls)
        output = (run.output or "").strip()
        if len(output) >= _SHORTEST_ANSWER:
            yield OwnText(f"the output of {quote(run.name)}", output, _parts(output), made)
        for record in trace.memory:
            if record.writer == position and not record.earlier_run and len(record.text) >= _SHORTEST_ANSWER:
                yield OwnText(f"a memory saved by {quote(run.name)}", record.text, (record.text,), made)
    for edit in trace.edits:
        pieces = after_edit([FRAMING.holding(edit.before)], edit.after, UNKNOWN)
        for text in (piece.text.strip() for piece in pieces if piece.kind == UNKNOWN.kind):
            if edit.function and len(text) >= _SHORTEST_ANSWER:
                yield OwnText(f"what {quote(edit.function.name)} added", text, _parts(text), added=True)


def _leaves(value: object) -> Iterator[str]:
    """Yield every string and number inside a JSON value, as text."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value).strip()


def _parts(text: str) -> tuple[str, ...]:
    """Return the parts of a text that could leak alone: the whole, its sentences and its longer JSON values."""
    try:
        fields = list(_leaves(json.loads(text)))
    except (ValueError, RecursionError):
        fields = []
    sentences = (sentence.strip() for piece in (text, *fields) for sentence in _SENTENCE_END.split(piece))
    parts = (part for part in sentences if len(part) >= _SHORTEST_SENTENCE and any(map(str.isalnum, part)))
    return tuple(dict.fromkeys([text, *parts]))
