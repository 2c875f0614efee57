"""A run's text as `frontend/trail.js` searches it."""

from __future__ import annotations

from functools import cache, partial
from typing import Any

from crewviz.analysis.trail import Corpus, Passage
from crewviz.model.trace import TaskRun, Trace
from crewviz.render.cast import Cast
from crewviz.render.theme import showable
from crewviz.render.trail_words import place_of


def corpus_data(trace: Trace, cast: Cast) -> dict[str, Any]:
    corpus, place = Corpus(trace), cache(partial(place_of, cast))

    def pieces(passage: Passage) -> list[object]:
        starts = (0, *(piece.end for piece in passage.pieces))
        return [
            (showable(passage.text[start:end]), kind, source, place(kind, source, label))
            for start, (end, kind, source, label) in zip(starts, passage.pieces, strict=False)
        ]

    tasks = [
        {
            **{"name": cast.name(position), "title": str(cast.title(position)), "colour": cast.colour(position)},
            "turns": [(_call_name(run, turns[-2:][0][0] if call is None else call), new) for call, new in turns],
        }
        for position, (run, turns) in enumerate(zip(trace.tasks, corpus.tasks, strict=True))
    ]
    return {"passages": list(map(pieces, corpus.passages)), "outside": corpus.outside, "tasks": tasks}


def _call_name(run: TaskRun, call: int | None) -> str:
    """As a panel's path has it."""
    return "first" if call is None or run.calls[call] is run.first_prompt else str(call)
