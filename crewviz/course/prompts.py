"""The display of one request to a model, with each segment tinted by its origin."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from crewviz.model.calls import Call, Segment
from crewviz.model.errors import InputError
from crewviz.render.templating import Templates
from crewviz.render.theme import KIND_COLOURS, faded, task_colour

_LONGEST_TEXT = 700
_LONGEST_SCHEMA = 260
_OWN_WORDS = {"agent": "your agent and task", "task": "your agent and task", "framing": "CrewAI's wording"}

# The template's styles are inline, as an untrusted notebook drops every style sheet.
_fill = Templates(__package__, faded=faded)


def show_prompt(call: Call | None) -> PromptView:
    """Display a request to the model, coloured by where each word came from.

    course.show_prompt(run.task("leaflet").first_prompt)
    """
    if call is None:
        raise InputError("That task sent no prompt: it was skipped, or the run ended first. See its .status.")
    if not isinstance(call, Call):
        raise InputError(f"show_prompt needs a call, such as run.task(0).first_prompt, not {type(call).__name__}.")
    return PromptView(call)


@dataclass(frozen=True, repr=False)
class PromptView:
    """A call's prompt, which displays as coloured HTML in a notebook and as plain text elsewhere."""

    call: Call

    def __repr__(self) -> str:
        return "\n\n".join(f"[{message['role']}]\n{message['content']}" for message in self.call.messages)

    def _repr_html_(self) -> str:
        legend: Counter[tuple[str, str | None]] = Counter()
        messages: dict[int | None, list[tuple[Segment, str | None, tuple[str, int, str]]]] = {}
        for segment in self.call.segments:
            colour = _colour(segment)
            legend[_legend_label(segment), colour] += segment.tokens
            messages.setdefault(segment.message, []).append((segment, colour, _excerpt(segment)))
        return _fill("prompt", call=self.call, legend=legend, messages=messages)


def _legend_label(segment: Segment) -> str:
    """Return the name that the legend gives to a segment's origin."""
    if segment.kind == "memory":
        return f"memory: {segment.label}"
    return "tool schemas" if segment.kind == "tools" else _OWN_WORDS.get(segment.kind, segment.label)


def _colour(segment: Segment) -> str | None:
    """Return a segment's tint, or None for the agent's, the task's and CrewAI's own words."""
    if segment.kind in ("context", "state") and segment.source is not None:
        return task_colour(segment.source)
    return None if segment.kind in _OWN_WORDS else KIND_COLOURS[segment.kind]


def _excerpt(segment: Segment) -> tuple[str, int, str]:
    """Shorten a long segment. Return its start, the number of characters left out, and its end."""
    text, limit = segment.text, _LONGEST_SCHEMA if segment.message is None else _LONGEST_TEXT
    if len(text) <= limit * 1.3:
        return text, 0, ""
    return text[: limit // 2], len(text) - limit, text[-limit // 2 :]
