"""Puts the layers together as one plotly figure, in plain dicts: validating them would take longer than drawing."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import count
from typing import Any

from crewviz.render.picture.arcs import draw_arc_labels, draw_arcs
from crewviz.render.picture.bars import axis_top, draw_bars
from crewviz.render.picture.board import Board
from crewviz.render.picture.brackets import draw_brackets
from crewviz.render.picture.cards import draw_batches, draw_captions, draw_cards
from crewviz.render.picture.lanes import draw_lanes
from crewviz.render.picture.layout import LEFT, RIGHT, Layout, Part, lay_out
from crewviz.render.picture.marks import Drawing, Mark, exclusive_cue, label
from crewviz.render.picture.matrix import draw_matrix
from crewviz.render.picture.memory import draw_memory
from crewviz.render.picture.stacks import stacked
from crewviz.render.theme import GRID, MUTED, TRANSPARENT, base_layout, escape_label, text_width

TITLE_HEIGHT = 30
_USED_KEY = "Solid: repeated in the answer. Hollow: not."
_TICK_ROOM = 24
_LEGEND_ROW = 20
_LEGEND_SWATCH = 50


@dataclass(frozen=True, slots=True)
class Picture:
    """A board that has been laid out and drawn at one width."""

    board: Board
    layout: Layout
    drawing: Drawing
    width: float

    @property
    def plot_height(self) -> float:
        return (self.layout.bars or self.layout.signs) + self.layout.graph

    def axes(self, across: tuple[float, float] = (0, 1), down: tuple[float, float] = (0, 1)) -> dict[str, Any]:
        """Return plotly's layout for the picture's axes, within the given fractions of the plotting area.

        `down` runs from the bottom up, as plotly's domains do.
        """
        layout, (low, high) = self.layout, down
        seam = low + (high - low) * layout.graph / self.plot_height if layout.bars else high
        still = {"fixedrange": True, "showgrid": False, "zeroline": False, "visible": False}
        x: dict[str, Any] = {**still, "domain": list(across), "range": [0, layout.columns], "anchor": "y"}
        axes = {"xaxis": x}
        if layout.bars:
            ticks = {"tickfont": {"color": MUTED, "size": 11}, "tickformat": "~s", "nticks": 5, "ticklabelstandoff": 6}
            grid = {"visible": True, "showgrid": True, "gridcolor": GRID, "anchor": "x"}
            if layout.signs:
                highest = axis_top(self.board, layout) * (1 - (layout.signs + 8) / layout.bars)
                ticks |= {"tickvals": round_ticks(highest)}
            axes["yaxis"] = {
                **still,
                **ticks,
                **grid,
                "domain": [seam, high],
                "range": [0, axis_top(self.board, layout)],
            }
        if layout.has_graph:
            axes["yaxis2"] = {
                **still,
                "domain": [low, seam],
                "range": [layout.graph, 0 if layout.bars else -layout.signs],
                "anchor": "x",
            }
        else:
            stride = math.ceil(40 / layout.slot)
            columns = list(enumerate(self.board.columns))[::stride]
            names = [escape_label(f"{each.number} {each.name}", max(4, int(layout.slot / 7))) for _, each in columns]
            x.update(visible=True, tickvals=[index + 0.5 for index, _ in columns], ticktext=names, tickangle=0)
        return axes


def round_ticks(highest: float) -> list[int]:
    """Return round tick values from 0 to at most `highest`.

    plotly's own ticks would go higher, and strike through a Flow's brackets.
    """
    stride = next(digit * 10**power for power in count() for digit in (1, 2, 5) if digit * 10**power * 4 >= highest)
    return list(range(0, int(highest) + 1, stride))


def draw_picture(
    board: Board, width: float, part: Part = "flow", compact: bool = False, opened: int | None = None
) -> Picture:
    """Lay out a board at `width` pixels, and draw all its layers.

    `opened` is the step of a Flow whose fan-out is spread out.
    """
    board = stacked(board, opened)
    layout, drawing = lay_out(board, width, part, compact), Drawing()
    draw_batches(drawing, board, layout)
    if layout.has_graph:
        draw_arcs(drawing, board, layout)
        if layout.has_lane:
            draw_memory(drawing, board, layout)
        if layout.state_lanes:
            draw_lanes(drawing, board, layout)
        if layout.matrix:
            draw_matrix(drawing, board, layout)
        draw_cards(drawing, board, layout)
        draw_arc_labels(drawing, board, layout)
        draw_captions(drawing, board, layout)
    if layout.bars:
        draw_bars(drawing, board, layout)
    if layout.bars and any(part.is_idle for column in board.columns for part in column.slices):
        key = label(0.02, axis_top(board, layout) * (1 - 9 / layout.bars), _USED_KEY, MUTED, 11, "middle right")
        drawing.add_labels(
            "used key", [] if board.signs else [(exclusive_cue("used", None, 0, "stay"), key)], yaxis="y"
        )
    if board.signs:
        draw_brackets(drawing, board, layout, axis_top(board, layout) if layout.bars else 0)
    return Picture(board, layout, drawing, width)


def legend_marks(picture: Picture) -> list[Mark]:
    """Return an empty plotly trace for each legend entry, which makes plotly show the entry."""
    axis = "y" if picture.layout.bars else "y2"
    return [
        Mark({**style, "name": name, "x": [None], "y": [None], "yaxis": axis, "showlegend": True, "hoverinfo": "skip"})
        for name, style in picture.drawing.legend.items()
    ]


def legend_height(picture: Picture, width: float) -> float:
    """Estimate the legend's height in pixels.

    plotly sets a legend that does not fit on one line in columns of equal width.
    """
    entries = [
        text_width(name.replace("<b>", "").replace("</b>", ""), 11) + _LEGEND_SWATCH for name in picture.drawing.legend
    ]
    room = width - LEFT - RIGHT
    rows = 1 if sum(entries) <= room else math.ceil(len(entries) / max(1, room // max(entries)))
    return 12 + _LEGEND_ROW * rows


def fixed_layout(plot_height: float, above: float, below: float, legend_gap: float = 2) -> dict[str, Any]:
    """Return a plotly layout with fixed margins, so that a pixel in the picture is a pixel on the screen."""
    return base_layout(
        height=round(above + plot_height + below),
        margin={"l": LEFT, "r": RIGHT, "t": above, "b": below, "autoexpand": False},
        barmode="overlay",
        dragmode=False,
        hovermode="closest",
        hoverdistance=4,
        showlegend=True,
        legend={
            **{"orientation": "h", "x": 0, "y": -legend_gap / plot_height, "xanchor": "left", "yanchor": "top"},
            **{"itemclick": False, "itemdoubleclick": False, "bgcolor": TRANSPARENT},
            "font": {"size": 11, "color": MUTED},
        },
    )


def single_layout(picture: Picture, above: float = 0, below: float = 0) -> dict[str, Any]:
    """Return the plotly layout of one picture with its title and legend, and `above` and `below` pixels to spare."""
    layout = picture.layout
    ticks = 0 if layout.has_graph else _TICK_ROOM
    title = "Input tokens per task, by origin" if layout.bars else "Who reads whose output"
    if layout.bars and any(part.source is not None for column in picture.board.columns for part in column.slices):
        title += " · a task's colour marks its output" * (picture.width > 480)
    bottom = below + ticks + legend_height(picture, picture.width)
    return {
        **fixed_layout(picture.plot_height, above + TITLE_HEIGHT, bottom, ticks + 2),
        **picture.axes(),
        "shapes": picture.drawing.shapes,
        "annotations": [text_annotation(title, 16 - LEFT, TITLE_HEIGHT - 8, size=12, colour=MUTED)],
    }


def text_annotation(text: str, right: float, up: float, size: float, colour: str, **placing: Any) -> dict[str, Any]:
    """Return a plotly annotation, placed `right` and `up` pixels from the top left corner of the plotting area."""
    return {
        **{"xref": "paper", "yref": "paper", "x": 0, "y": 1, "xanchor": "left", "yanchor": "top", "align": "left"},
        **{"text": text, "xshift": right, "yshift": up, "showarrow": False, "font": {"size": size, "color": colour}},
        **placing,
    }
