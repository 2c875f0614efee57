"""Supports following a text: names the places where it is found, and prepares a run's text for the script."""

from __future__ import annotations

from functools import cache, partial
from typing import Any

from crewviz.analysis.trail import Corpus, MentionKind, Passage
from crewviz.model.outline import NodeId
from crewviz.model.trace import TaskRun, Trace
from crewviz.render.task_labels import TaskLabels
from crewviz.render.theme import shorten, showable

NOT_REWORDED = "Reworded text is not found."
_PLACES = {
    "answer": "its answer",
    "reply": "a reply that was not passed on",
    "record": "a memory record",
    "task": "its own text",
    "agent": "its agent's text",
    "tool_result": "a tool result",
    "tools": "a tool's description",
    "schema": "its schema",
    "history": "an earlier conversation",
    "feedback": "feedback",
    "framing": "CrewAI's wording",
    "callback": "a callback's edit",
    "unknown": "its prompt",
}


def describe_place(labels: TaskLabels, kind: MentionKind, source: NodeId | None, label: str) -> str:
    """Return a phrase for the place where a followed text was found, such as "context from draft"."""
    if kind == "input":
        return f"the input {{{shorten(label, 40)}}}"
    place = shorten(label, 40) if kind == "state" else _PLACES.get(kind, kind)
    return place if source is None else f"{place} from {labels.name(source)}"


def corpus_data(trace: Trace, labels: TaskLabels) -> dict[str, Any]:
    """Return all of a run's text, with its origins, in the form that `frontend/trail.js` searches."""
    corpus, place = Corpus(trace), cache(partial(describe_place, labels))

    def spans(passage: Passage) -> list[object]:
        starts = (0, *(span.end for span in passage.spans))
        return [
            (showable(passage.text[start:end]), kind, source, place(kind, source, label))
            for start, (end, kind, source, label) in zip(starts, passage.spans, strict=False)
        ]

    tasks = [
        {
            **{"name": labels.name(position), "title": str(labels.title(position)), "colour": labels.colour(position)},
            "isRunning": run.status == "running",
            "turns": [(_panel_call_id(run, turns[-2:][0][0] if call is None else call), new) for call, new in turns],
        }
        for position, (run, turns) in enumerate(zip(trace.tasks, corpus.tasks, strict=True))
    ]
    return {"passages": list(map(spans, corpus.passages)), "outside": corpus.outside, "tasks": tasks}


def _panel_call_id(run: TaskRun, call: int | None) -> str:
    """Return the id that a panel's path uses for this call: "first", or its index."""
    return "first" if call is None or run.calls[call] is run.first_prompt else str(call)
