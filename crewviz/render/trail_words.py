"""What to call the place where a followed text was found."""

from __future__ import annotations

from crewviz.model.outline import NodeId
from crewviz.model.trail import MentionKind
from crewviz.render.cast import Cast
from crewviz.render.theme import shorten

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


def place_of(cast: Cast, kind: MentionKind, source: NodeId | None, label: str) -> str:
    if kind == "input":
        return f"the input {{{shorten(label, 40)}}}"
    place = shorten(label, 40) if kind == "state" else _PLACES.get(kind, kind)
    return place if source is None else f"{place} from {cast.name(source)}"
