"""The sizes and positions of a picture's parts. In x, one unit is a column; in y, under the bars, it is a pixel."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Literal

from crewviz.render.picture.board import Board, Column
from crewviz.render.theme import text_width, wrapped_label

Part = Literal["flow", "bars", "graph"]

LEFT, RIGHT = 54, 12
CARD_TOP = 16
LANE_HEIGHT = 28
NAME_LINE = 14
NARROWEST_CARD, NARROWEST_NAME = 104, 46


@dataclass(frozen=True, slots=True)
class Layout:
    """The measurements of one picture: the width of a column, and the height of each layer."""

    slot: float
    """A column's width in pixels."""
    columns: int
    bars: float
    """The height of the bars' axis; `arcs` and `matrix` are heights too."""
    arcs: float
    matrix: float
    has_graph: bool
    has_lane: bool
    signs: float = 0
    """The height that a Flow's steps take, at the top."""
    state_lanes: int = 0
    name_lines: int = 1
    """The most lines that a card's name takes."""

    def to_columns(self, pixels: float) -> float:
        """Convert a width in pixels to x units, in which a column is 1 wide."""
        return pixels / self.slot

    @property
    def card_width(self) -> float:
        return min(self.slot - min(20, self.slot * 0.1), 176)

    @property
    def bar_width(self) -> float:
        return min(self.slot * (0.5 if self.slot >= NARROWEST_CARD else 0.66 if self.slot > 12 else 0.9), 76)

    @property
    def card_bottom(self) -> float:
        height = 48 if self.slot >= NARROWEST_CARD else 44 if self.slot >= NARROWEST_NAME else 18
        return CARD_TOP + height + NAME_LINE * (self.name_lines - 1)

    def wrap_name(self, column: Column) -> tuple[list[str], float]:
        """Return a card's name wrapped into lines, and their font size.

        On a full card the first line stands beside the number.
        """
        if self.slot < NARROWEST_CARD:
            size = 11 if self.slot > 75 else 9.5
            return wrapped_label(column.name, [self.card_width - 2] * (2 if self.slot > 75 else 1), size), size
        room = self.card_width - (33 if column.number else 12)
        size = 13 if text_width(column.name[:40], 13.6) < room else 11.5
        return wrapped_label(column.name, [room, *[self.card_width - 10] * 2], size * 1.04), size

    @property
    def lane_top(self) -> float:
        """The y at which the arcs end and the memory lane, if any, begins."""
        return self.card_bottom + self.arcs + 6

    @property
    def state_top(self) -> float:
        """The y at which the lanes of a Flow's state begin."""
        return self.lane_top + (LANE_HEIGHT + 8) * self.has_lane

    @property
    def state_pitch(self) -> float:
        """The height of one lane of a Flow's state, in pixels."""
        return 26 if self.state_lanes <= 5 else 18

    @property
    def matrix_top(self) -> float:
        return (
            self.state_top + self.state_pitch * self.state_lanes + 4 * bool(self.state_lanes) + 12 * bool(self.matrix)
        )

    @property
    def graph(self) -> float:
        """The height of everything under the bars."""
        return self.matrix_top + self.matrix if self.has_graph else 0


def lay_out(board: Board, width: float, part: Part = "flow", compact: bool = False) -> Layout:
    """Work out the measurements for drawing a board at `width` pixels."""
    count = len(board.columns)
    span = max((abs(link.target - link.source) for link in board.arcs), default=0)
    arcs = min(40 + 34 * math.sqrt(span), 140) if board.focus is None else 64 if board.has_matrix else 110
    if board.lanes:
        arcs = min(arcs - 24, 90)
    if any(column.recalls for column in board.columns) and not board.has_matrix:
        arcs = max(arcs, 100)
    covered = {column.group for column in board.columns}
    has_second_row = any(index not in covered or sign.cut_after for index, sign in enumerate(board.signs))
    signs = 28 * bool(board.signs) + 18 * has_second_row
    bars = 300 if part == "bars" else 150 if compact or board.has_matrix else 210 if board.lanes else 250
    layout = Layout(
        slot=(width - LEFT - RIGHT) / max(count, 1),
        columns=count,
        bars=0 if part == "graph" else bars + signs,
        arcs=max(arcs * (0.8 if compact else 1), 44 if board.lanes else 52),
        matrix=(130 if compact else 210) * board.has_matrix,
        has_graph=part != "bars",
        has_lane=board.memory is not None,
        signs=signs,
        state_lanes=len(board.lanes),
    )
    named = board.columns if layout.slot >= NARROWEST_NAME else ()
    return replace(layout, name_lines=max((len(layout.wrap_name(column)[0]) for column in named), default=1))
