"""Tool rounds on a bar: when each block lands, the result that travels up to it, and the words beside it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate

from crewviz.render.picture.board import ROUND_NAMES, Board, Column, Slice
from crewviz.render.picture.layout import CARD_TOP, Layout
from crewviz.render.picture.marks import LATER_CALLS, Cue, Drawing, Move, label
from crewviz.render.theme import MUTED, text_width

_LONGEST_ROUND, _LONGEST_WALK = 0.36, 2.2
_LABEL_SIZE = 10.5


def delays(column: Column) -> list[float]:
    """How long each slice waits for the rounds under it, in steps. The last entry is for the bar's total."""
    beat = _beat(column)
    return list(accumulate((beat / 2 * bool(piece.calls) for piece in column.slices), initial=0.0))


def draw_rounds(drawing: Drawing, board: Board, layout: Layout, pixel: float) -> None:
    """`pixel` is the tokens in one pixel of a bar's height."""
    users = [(x, column) for x, column in enumerate(board.columns) if any(piece.calls for piece in column.slices)]
    for x, column in users:
        drawing.moves += _results(x, column, pixel)
    if users := [user for user in users if not user[1].members]:
        _name_the_parts(drawing, board, layout, pixel, max(users, key=lambda user: user[1].tokens)[0])


def _beat(column: Column) -> float:
    return min(_LONGEST_ROUND, _LONGEST_WALK / max(sum(piece.kind == "round" for piece in column.slices), 1))


def _middles(column: Column) -> Iterator[tuple[Slice, float]]:
    for piece, top in zip(column.slices, accumulate(each.tokens for each in column.slices), strict=True):
        yield piece, top - piece.tokens / 2


def _results(x: int, column: Column, pixel: float) -> Iterator[Move]:
    """Each result rises from the card to its place on the bar."""
    for (piece, middle), delay in zip(_middles(column), delays(column), strict=False):
        if piece.kind == "round" and column.step is not None:
            top, end = round(-middle / pixel), LATER_CALLS + delay + _beat(column) / 3
            curve = (x + 0.5, CARD_TOP, x + 0.5, top, x + 0.5, top, x + 0.5, top)
            text = f"{piece.label}: +{piece.tokens:,}"
            yield Move(
                column.step,
                curve,
                round(end - _beat(column), 3),
                round(end, 3),
                piece.colour,
                ("all",),
                "tag",
                text=text,
            )


def _name_the_parts(drawing: Drawing, board: Board, layout: Layout, pixel: float, x: int) -> None:
    """Beside the last round of one bar, where the bars to its right leave room. The legend names them in any case."""
    column = board.columns[x]
    (again, low), (new, high) = [pair for pair in _middles(column) if pair[0].calls][-2:]
    low = min(low, high - 14 * pixel)
    left = x + 0.5 + layout.across(layout.bar_width / 2 + 4)
    right = left + layout.across(text_width(ROUND_NAMES["round"], _LABEL_SIZE))
    under = board.columns[x + 1 : int(right + layout.across(layout.bar_width / 2) + 0.5)]
    if right > len(board.columns) or any(max(each.tokens, each.ghost or 0) + 44 * pixel > low for each in under):
        return
    cue = Cue(column.step, "appear", LATER_CALLS + delays(column)[-1], frozenset({"all"}), exclusive=True)
    words = [
        (cue, label(left, y, ROUND_NAMES[piece.kind], MUTED, _LABEL_SIZE, "middle right"))
        for piece, y in ((again, low), (new, high))
    ]
    drawing.add_labels("round parts", words, yaxis="y", **{"textfont.shadow": "auto"})
