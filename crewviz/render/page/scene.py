"""A picture as the script takes it: the figure, when and under which lens each part shows, and what moves."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from crewviz.render.lenses import LENSES
from crewviz.render.picture.board import Board
from crewviz.render.picture.brackets import step_spans
from crewviz.render.picture.compose import Picture, draw_picture, legend_marks, single_layout
from crewviz.render.picture.layout import CARD_TOP
from crewviz.render.picture.marks import Cue, FocusArc, Move
from crewviz.render.theme import TRANSPARENT, plot_config, shorten


def scene(board: Board, width: int, compact: bool, opened: int | None = None) -> dict[str, Any]:
    """Draw a board at one width, and return the figure and its animation as data for the script.

    `opened` is the step of a Flow whose fan-out is spread out.
    """
    picture = draw_picture(board, width, compact=compact, opened=opened)
    board = picture.board
    marks = [*picture.drawing.marks, *legend_marks(picture)]
    layout = {**single_layout(picture), "paper_bgcolor": TRANSPARENT}
    margin = layout["margin"]
    return {
        "width": width,
        "data": [{**mark.trace, "meta": index} for index, mark in enumerate(marks)],
        "layout": layout,
        "config": plot_config(),
        "cues": [
            _cue_data(mark.cues) if isinstance(mark.cues, Cue) else list(map(_cue_data, mark.cues)) for mark in marks
        ],
        "moves": _group_by_step(picture.drawing.moves),
        "trails": _group_by_step(picture.drawing.focus_arcs),
        "columns": [{"step": column.step, "node": column.node, "colour": column.colour} for column in board.columns],
        "leads": {str(task.node): column.step for column in board.columns for task in column.members},
        "stacks": list(_stack_buttons(picture, opened)),
        "graph": {
            "left": margin["l"],
            "right": margin["r"],
            "top": margin["t"] + picture.layout.bars,
            "height": picture.layout.graph,
            "cardTop": CARD_TOP,
            "cardHeight": picture.layout.card_bottom - CARD_TOP,
            "cardWidth": picture.layout.to_columns(picture.layout.card_width),
        },
    }


def _stack_buttons(picture: Picture, opened: int | None) -> Iterator[dict[str, Any]]:
    """Yield the buttons that open each stacked fan-out, and the one that stacks the open fan-out again.

    Their `left` is in columns.
    """
    board, layout = picture.board, picture.layout
    for x, column in enumerate(board.columns):
        if column.members:
            name = f"Open the {len(column.members):,} runs of {shorten(column.name, 40)}"
            yield {"step": column.group, "name": name, "isOpen": False, "left": x, "top": 0}
    if opened is not None and any(column.lead is not None and column.group == opened for column in board.columns):
        span = step_spans(board)[opened]
        middle, top = (span.start + span.stop) / 2, layout.signs - layout.bars - 4
        yield {"step": opened, "name": "Stack again", "isOpen": True, "left": middle, "top": top}


def _cue_data(cue: Cue) -> dict[str, Any]:
    """Return a cue as data for the script, with its opacity under each lens."""
    opacity = [cue.opacity(lens) for lens in LENSES]
    when = {"step": cue.step, "effect": cue.effect, "at": round(cue.at, 3)}
    return {**when, "opacity": opacity, "anchor": cue.anchor, **({"carries": cue.carries} if cue.carries else {})}


def _group_by_step(things: list[Move] | list[FocusArc]) -> dict[str, list[dict[str, Any]]]:
    """Return moves or arcs as plain dicts, grouped by their step of the animation."""
    grouped: dict[str, list[dict[str, Any]]] = {}
    names = [field.name for field in fields(things[0]) if field.name != "step"] if things else []
    for thing in things:
        grouped.setdefault(str(thing.step), []).append({name: getattr(thing, name) for name in names})
    return grouped
