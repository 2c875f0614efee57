"""The task cards under the bars, with their chips and captions."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from crewviz.render.picture.board import Board, Chip, Column
from crewviz.render.picture.layout import CARD_TOP, NAME_LINE, NARROWEST_CARD, NARROWEST_NAME, Layout
from crewviz.render.picture.marks import FINISHED, PAPER, Cue, Drawing, exclusive_cue, label
from crewviz.render.theme import DANGER, INK, MUTED, escape_label, faded, fitted_label, text_width

Points = Iterator[tuple[Cue, dict[str, Any]]]

_NARROWEST_NUMBER = 19
_CHIP_TEXT = 10
_ON_COLOUR = "#FEFEFE"


def draw_batches(drawing: Drawing, board: Board, layout: Layout) -> None:
    """Draw a band behind each group of tasks that run at the same time."""
    for batch in board.batches:
        text = "async" if len(batch) == 1 else "in parallel"
        fits = text_width(text, 11) < len(batch) * layout.slot
        band = {
            "type": "rect",
            "name": "parallel",
            "layer": "below",
            **{"xref": "x", "x0": batch.start + 0.02, "x1": batch.stop - 0.02},
            "fillcolor": faded(MUTED, 0.09),
            "line": {"width": 0},
        }
        caption = {
            "text": text * fits,
            "font": {"size": 11, "color": MUTED},
            "textposition": "top center",
            "padding": 2,
        }
        if layout.bars:
            drawing.shapes.append(
                {**band, "yref": "y domain", "y0": 0, "y1": 1 - layout.signs / layout.bars, "label": caption}
            )
        if layout.has_graph:
            own = {} if layout.bars else {"label": {**caption, "padding": 0}}
            drawing.shapes.append({**band, "yref": "y2", "y0": 0, "y1": layout.card_bottom + 6, **own})


def draw_cards(drawing: Drawing, board: Board, layout: Layout) -> None:
    """Draw each task's card, with its number, name and chips."""
    floating = {"type": "bar", "hoverinfo": "text"}
    radius = 8 if layout.slot >= NARROWEST_NAME else 0 if layout.slot < _NARROWEST_NUMBER else 4
    backs = {"type": "bar", "name": "stacks", "marker.color": PAPER, "marker.line.width": 1}
    drawing.add_points({**backs, "marker.cornerradius": radius}, _stack_back_points(board, layout))
    drawing.add_points({**floating, "name": "cards", "marker.cornerradius": radius}, _card_points(board, layout))
    if layout.slot >= NARROWEST_NAME:
        style = {"type": "scatter", "mode": "markers+text", "name": "numbers", "textfont.size": 11}
        drawing.add_points(
            {**style, "textfont.color": _ON_COLOUR, "marker.line.width": 0}, _badge_points(board, layout)
        )
    drawing.add_labels("names", _name_labels(board, layout))
    if layout.slot >= NARROWEST_NAME:
        chips = list(_chip_points(board, layout))
        words = [(cue, label(chip["x"], CARD_TOP - 1, chip.pop("text"), _ON_COLOUR, _CHIP_TEXT)) for cue, chip in chips]
        drawing.add_points({**floating, "name": "chips", "marker.cornerradius": 8, "marker.line.width": 0}, chips)
        drawing.add_labels("chip words", words)
    if any(column.conditional for column in board.columns) and layout.slot >= NARROWEST_NAME:
        diamond = {"symbol": "diamond", "color": MUTED, "size": 9}
        drawing.legend["conditional"] = {"type": "scatter", "mode": "markers", "marker": diamond}
    if board.signs and layout.slot < NARROWEST_NAME:
        _add_task_legend(drawing, board)


def _add_task_legend(drawing: Drawing, board: Board) -> None:
    """Add each task's name and colour to the legend, if they pair one to one.

    A long Flow's cards have no room for names, but are mostly a few tasks over and over.
    """
    tasks = dict.fromkeys((column.name, column.colour) for column in board.columns if column.step is not None)
    if len(tasks) == len({name for name, _ in tasks}) == len({colour for _, colour in tasks}):
        for name, colour in tasks:
            drawing.legend[f"<b>{escape_label(name, 20)}</b>"] = {"type": "bar", "marker": {"color": colour}}


def draw_captions(drawing: Drawing, board: Board, layout: Layout) -> None:
    """Write each lens's few words under the cards, if the columns are wide enough."""
    if layout.slot < 70:
        return
    size = 11 if layout.slot >= 125 else 9.5
    points = []
    for x, column in enumerate(board.columns):
        for lens, lines in column.captions.items():
            for row, text in enumerate(lines[:3]):
                fitted = fitted_label(text, layout.slot + 8, size)
                if lens == "callbacks":
                    if text_width(text, size) > layout.slot - 6:
                        fitted = fitted_label(text.partition(": ")[2], layout.slot - 6, size)
                    # Arcs arrive at these cards, so their captions stand clear, at the foot of the arcs.
                    point = label(x + 0.5, layout.lane_top - 13 * (len(lines[:3]) - row) + 4, fitted, size=size)
                else:
                    port = x + 0.5 + layout.to_columns(layout.card_width * 0.3 - 5)
                    point = label(port, layout.card_bottom + 16 + 13 * row, fitted, size=size, side="middle left")
                points.append((exclusive_cue(lens, column.step, FINISHED * (lens != "context")), point))
    drawing.add_labels("captions", points, **{"textfont.shadow": "auto"})


def _colour(column: Column) -> str:
    """Return a card's colour: the task's own, or grey if the task did not run."""
    return MUTED if column.status in ("skipped", "not_run") else column.colour


def _card_points(board: Board, layout: Layout) -> Points:
    """Yield the rectangle and hover text of each card."""
    is_strip = layout.slot < _NARROWEST_NUMBER
    for x, column in enumerate(board.columns):
        colour = DANGER if column.status == "failed" else _colour(column)
        idle = column.status in ("skipped", "not_run") or column.step is None
        facts = [
            column.role,
            "conditional" * column.conditional,
            column.status.replace("_", " ") * (column.step is not None),
        ]
        yield (
            Cue(column.step, anchor="card"),
            {
                "x": x + 0.5,
                "base": CARD_TOP,
                "y": layout.card_bottom - CARD_TOP,
                "width": layout.to_columns(layout.card_width),
                "marker.color": faded(colour, 0.9 if column.status == "failed" else 0.35)
                if is_strip
                else faded(colour, 0.07),
                "marker.line.color": faded(colour, 0.5) if idle else colour,
                "marker.line.width": 0 if is_strip else 1.5,
                "hovertext": f"<b>{column.number} {escape_label(column.name, 80)}</b><br>"
                + escape_label(" · ".join(filter(None, facts)), 100)
                + (column.billed and f"<br>{column.billed}"),
            },
        )


def _stack_back_points(board: Board, layout: Layout) -> Points:
    """Yield the blank cards that make a stack look like a pile.

    Two show their edges. The third is directly under the top card, which is translucent.
    """
    shift = min(4, (layout.slot - layout.card_width) / 3)
    size = {"y": layout.card_bottom - CARD_TOP, "width": layout.to_columns(layout.card_width)}
    for x, column in enumerate(board.columns):
        for depth in (2, 1, 0) if column.members else ():
            place = {"x": x + 0.5 + layout.to_columns(shift * depth), "base": CARD_TOP - 4 * depth}
            yield Cue(column.step), {**place, **size, "marker.line.color": faded(_colour(column), 0.6)}


def _badge_points(board: Board, layout: Layout) -> Points:
    """Yield the numbered badge on each card."""
    is_full = layout.slot >= NARROWEST_CARD
    for x, column in enumerate(board.columns):
        if column.number:
            yield (
                Cue(column.step),
                {
                    "x": x + 0.5 - layout.to_columns(layout.card_width / 2 - 16) * is_full,
                    "y": CARD_TOP + (18 if is_full else 16),
                    "text": column.number,
                    "marker.color": _colour(column),
                    "marker.symbol": "diamond" if column.conditional else "circle",
                    "marker.size": (18 if is_full else 16) - column.conditional,
                },
            )


def _name_labels(board: Board, layout: Layout) -> Points:
    """Yield the text on each card: as much of the name, role and number as the column's width allows."""
    width = layout.card_width
    stride = next(step for step in (1, 2, 5, 10, 20, 50, 100, 200, math.inf) if step * layout.slot >= 30)
    for x, column in enumerate(board.columns):
        cue, ink = Cue(column.step), MUTED if column.status in ("skipped", "not_run") else INK
        if layout.slot >= NARROWEST_CARD:
            left, indent = x + 0.5 - layout.to_columns(width / 2), 29 if column.number else 8
            lines, size = layout.wrap_name(column)
            for row, line in enumerate(lines):
                start, y = (
                    left + layout.to_columns(8 if row else indent),
                    CARD_TOP + 18 + NAME_LINE * row + 2 * bool(row),
                )
                yield cue, label(start, y, f"<b>{line}</b>", ink, size, "middle right")
            role = fitted_label(column.role, width - 14, 11)
            yield cue, label(left + layout.to_columns(8), layout.card_bottom - 11, role, MUTED, 11, "middle right")
        elif layout.slot >= NARROWEST_NAME:
            lines, size = layout.wrap_name(column)
            for row, line in enumerate(lines):
                yield cue, label(x + 0.5, CARD_TOP + 34 + NAME_LINE * row, line, ink, size)
            if column.members:
                yield cue, label(x + 0.5, CARD_TOP + 16, f"<b>× {len(column.members):,}</b>", ink, 11)
            elif not column.number:
                yield cue, label(x + 0.5, CARD_TOP + 16, "outside" if column.node else "", MUTED, 9.5)
        elif layout.slot >= _NARROWEST_NUMBER:
            yield (
                cue,
                label(x + 0.5, CARD_TOP + 9, f"×{len(column.members)}" if column.members else column.number, ink, 10),
            )
        elif column.node is not None and column.step is not None and (column.step + 1) % stride == 0:
            yield Cue(), label(x + 0.5, CARD_TOP - 7, column.number, MUTED, 10)


def _chip_points(board: Board, layout: Layout) -> Points:
    """Yield the rectangle and text of each chip, placed from the right of its card's top edge."""
    for x, column in enumerate(board.columns):
        right = layout.card_width / 2 + min(6, (layout.slot - layout.card_width) / 2)
        room = layout.card_width - 18 if layout.slot >= NARROWEST_CARD else layout.card_width + 4
        for chip, text in reversed(_fit_chip_text(column.chips, room)):
            width = _chip_width(text)
            yield (
                Cue(column.step, "pulse", FINISHED, frozenset({"all", chip.lens}), True, f"lens-{chip.lens}"),
                {
                    "x": x + 0.5 + layout.to_columns(right - width / 2),
                    "base": CARD_TOP - 9,
                    "y": 16,
                    "width": layout.to_columns(width),
                    "text": escape_label(text),
                    "marker.color": chip.colour,
                    "hovertext": escape_label(chip.wordings[0]),
                },
            )
            right -= width + 3


def _chip_width(text: str) -> float:
    return text_width(text, _CHIP_TEXT) + 10


def _fit_chip_text(chips: tuple[Chip, ...], room: float) -> list[tuple[Chip, str]]:
    """Return each chip with the fullest wording at which they all fit side by side in `room` pixels."""
    for brevity in range(3):
        chosen = [(chip, chip.wordings[min(brevity, len(chip.wordings) - 1)]) for chip in chips]
        if sum(_chip_width(text) + 3 for _, text in chosen) <= room:
            break
    return chosen
