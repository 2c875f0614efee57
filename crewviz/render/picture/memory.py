"""The memory lane: records drop into it under their writer, and recalls rise from it."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise
from typing import Any

from crewviz.model.trace import MemoryRecord
from crewviz.render.picture.board import Board, Column
from crewviz.render.picture.layout import LANE_HEIGHT, NARROWEST_NAME, Layout
from crewviz.render.picture.marks import (
    DEPARTURE,
    FINISHED,
    RECALLED,
    Cue,
    Drawing,
    Effect,
    Mark,
    Move,
    curve_trace,
    exclusive_cue,
    label,
)
from crewviz.render.theme import KIND_COLOURS, MUTED, escape_label, faded, task_colour

_VIOLET = KIND_COLOURS["memory"]
_LANDED = 0.95
_MOST_SCORES = 6
_MOST_MOVING = 8


def draw_memory(drawing: Drawing, board: Board, layout: Layout) -> None:
    """Draw the memory lane, with a square for each record and a line up to each task that recalls any."""
    records = board.memory or ()
    middle, count = layout.lane_top + LANE_HEIGHT / 2, len(board.columns)
    lane = {"x": count / 2, "width": count, "base": layout.lane_top, "y": LANE_HEIGHT}
    style = {"type": "bar", "name": "memory lane", "marker.cornerradius": 14, "marker.line.width": 0}
    drawing.add_points({**style, "marker.color": faded(_VIOLET, 0.13)}, [(_memory_cue(None, "stay", 0), lane)])
    drawing.add_labels(
        "memory title", [(_memory_cue(None, "stay", 0), label(0, middle, "<b>memory</b> ", _VIOLET, 10, "middle left"))]
    )
    places = _place_records(board, layout, records)
    squares = [
        (
            _memory_cue(
                None if record.writer is None else board.columns[board.places[record.writer]].step, "appear", _LANDED
            ),
            {
                "x": places[index],
                "y": middle,
                "marker.color": _colour(board, record),
                "marker.symbol": "square" if record.writer is not None else "square-open",
                "hovertext": f"<b>{_describe_origin(record)}</b><br>{escape_label(record.text, 90)}",
            },
        )
        for index, record in enumerate(records)
    ]
    spots = sorted(places.values())
    closest = min((right - left for left, right in pairwise(spots)), default=1) * layout.slot
    marker = {"marker.size": round(max(3, min(9, closest - 2)), 1), "marker.line.width": 0}
    drawing.add_points(
        {"type": "scatter", "mode": "markers", "name": "records", "hoverinfo": "text", **marker}, squares
    )
    if any(record.earlier_run for record in records):
        swatch = {"symbol": "square-open", "color": MUTED, "size": 9}
        drawing.legend["from an earlier run"] = {"type": "scatter", "mode": "markers", "marker": swatch}
    labels: list[tuple[Cue, dict[str, Any]]] = []
    for x, column in enumerate(board.columns):
        if column.step is not None:
            _add_moves(drawing, board, layout, x, column, column.step, records, places)
            if column.recalls and board.focus is None:
                labels += _draw_recalls(drawing, board, layout, x, column, column.step, records)
    drawing.add_labels("recalls", labels, **{"textfont.shadow": "auto"})


def _memory_cue(step: int | None, effect: Effect, at: float) -> Cue:
    """Return a cue for a mark that belongs to the memory lens."""
    return Cue(step, effect, at, frozenset({"memory"}), anchor="lens-memory")


def _colour(board: Board, record: MemoryRecord) -> str:
    """Return the colour of the task that saved a record, or grey if no task did."""
    if record.writer is None:
        return MUTED
    return board.columns[board.places[record.writer]].colour if board.signs else task_colour(record.writer)


def _describe_origin(record: MemoryRecord) -> str:
    """Return the words that say who saved a record."""
    if record.writer is not None:
        return f"saved by task {record.writer + 1}"
    return "from an earlier run" if record.earlier_run else "saved outside any task"


def _place_records(board: Board, layout: Layout, records: tuple[MemoryRecord, ...]) -> dict[int, float]:
    """Return each record's x, by its index. Records with no writer share the first column, left of its own."""
    groups: dict[int, list[int]] = {}
    for index, record in sorted(enumerate(records), key=lambda item: item[1].writer is not None):
        groups.setdefault(0 if record.writer is None else board.places[record.writer], []).append(index)
    places = {}
    for x, group in groups.items():
        gap = min(layout.to_columns(13), 0.86 / len(group))
        places.update({index: round(x + 0.5 + gap * (at - (len(group) - 1) / 2), 3) for at, index in enumerate(group)})
    return places


def _recall_x(layout: Layout, x: int) -> float:
    """Return the x at which the line from the memory lane enters the card in column `x`."""
    return round(x + 0.5 + layout.to_columns(layout.card_width) * 0.42, 3)


def _add_moves(
    drawing: Drawing,
    board: Board,
    layout: Layout,
    x: int,
    column: Column,
    step: int,
    records: tuple[MemoryRecord, ...],
    places: dict[int, float],
) -> None:
    """Add the markers that travel during a task's step: recalled records going up, and saved ones going down."""
    lane, card, port = layout.lane_top + LANE_HEIGHT / 2, layout.card_bottom + 6, _recall_x(layout, x)
    for order, recall in enumerate(column.recalls[:_MOST_MOVING]):
        start, colour = places[recall.record], _colour(board, records[recall.record])
        curve = (start, lane, port, lane, port, lane, port, card)
        times = (DEPARTURE + 0.04 * order, RECALLED - 0.16 + 0.04 * order)
        writer = records[recall.record].writer
        carries = ("memory" if writer is None else f"memory-{board.columns[board.places[writer]].node}",)
        drawing.moves.append(Move(step, curve, *times, colour, ("all",), "square", 10, carries=carries))
        drawing.moves.append(Move(step, curve, *times, colour, ("memory",), "tag", text=f"{recall.score:.2f}"))
    written = [
        places[index]
        for index, record in enumerate(records)
        if record.writer is not None and board.places[record.writer] == x
    ]
    for end in written[:_MOST_MOVING]:
        curve = (x + 0.5, card, x + 0.5, (card + lane) / 2, end, (card + lane) / 2, end, lane)
        drawing.moves.append(Move(step, curve, FINISHED, _LANDED, column.colour, ("all", "memory"), "square", 10))


def _draw_recalls(
    drawing: Drawing, board: Board, layout: Layout, x: int, column: Column, step: int, records: tuple[MemoryRecord, ...]
) -> list[tuple[Cue, dict[str, Any]]]:
    """Draw the line from the lane to a card, and return the labels that go beside it."""
    port, top, bottom = _recall_x(layout, x), layout.card_bottom + 6, layout.lane_top
    stem = curve_trace((port, bottom, port, bottom, port, top, port, top), "recall", _VIOLET, 1.6, "2px,3px")
    stem.update(x=[port, port], y=[bottom, top], mode="lines+markers")
    stem["marker"] = {"symbol": "triangle-up", "size": [0, 9], "color": _VIOLET, "opacity": 1, "line": {"width": 0}}
    drawing.marks.append(Mark(stem, replace(_memory_cue(step, "recede", 0), carries=("memory",))))
    if layout.slot < NARROWEST_NAME:
        return []
    beside = port - layout.to_columns(5)
    text = f"recalls {len(column.recalls)}" if layout.slot > 70 else str(len(column.recalls))
    cue = Cue(step, "appear", DEPARTURE, frozenset({"all", "memory"}), exclusive=True)
    labels = [(cue, label(beside, bottom - 8, text, _VIOLET, 10.5, "middle left"))]
    pitch = min(14, (bottom - top - 20) / _MOST_SCORES)
    for row, recall in enumerate(column.recalls[:_MOST_SCORES]):
        record = records[recall.record]
        square = f'<span style="color:{_colour(board, record)}">{"□" if record.writer is None else "■"}</span>'
        point = label(beside, top + 9 + pitch * row, f"{recall.score:.2f} {square}", size=10.5, side="middle left")
        labels.append((exclusive_cue("memory", step, RECALLED), point))
    return labels
