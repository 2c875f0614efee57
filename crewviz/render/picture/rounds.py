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


def slice_delays(column: Column) -> list[float]:
    """Return how long each slice of a bar waits in the animation for the tool rounds under it, in steps.

    One more entry, the last, is for the bar's total.
    """
    beat = _round_duration(column)
    return list(accumulate((beat / 2 * bool(part.calls) for part in column.slices), initial=0.0))


def draw_rounds(drawing: Drawing, board: Board, layout: Layout, pixel: float) -> None:
    """Add the animation and labels of tool rounds to the bars. `pixel` is the tokens in one pixel of height."""
    users = [(x, column) for x, column in enumerate(board.columns) if any(part.calls for part in column.slices)]
    for x, column in users:
        drawing.moves += _result_moves(x, column, pixel)
    if users := [user for user in users if not user[1].members]:
        _label_last_round(drawing, board, layout, pixel, max(users, key=lambda user: user[1].tokens)[0])


def _round_duration(column: Column) -> float:
    """Return how long one of a task's tool rounds lasts in the animation, in steps."""
    return min(_LONGEST_ROUND, _LONGEST_WALK / max(sum(part.kind == "round" for part in column.slices), 1))


def _slice_middles(column: Column) -> Iterator[tuple[Slice, float]]:
    """Yield each slice of a bar with the height of its middle, in tokens."""
    for part, top in zip(column.slices, accumulate(each.tokens for each in column.slices), strict=True):
        yield part, top - part.tokens / 2


def _result_moves(x: int, column: Column, pixel: float) -> Iterator[Move]:
    """Yield a tag for each tool result, which rises from the card to the result's place on the bar."""
    for (part, middle), delay in zip(_slice_middles(column), slice_delays(column), strict=False):
        if part.kind == "round" and column.step is not None:
            top, end = round(-middle / pixel), LATER_CALLS + delay + _round_duration(column) / 3
            curve = (x + 0.5, CARD_TOP, x + 0.5, top, x + 0.5, top, x + 0.5, top)
            text = f"{part.label}: +{part.tokens:,}"
            yield Move(
                column.step,
                curve,
                round(end - _round_duration(column), 3),
                round(end, 3),
                part.colour,
                ("all",),
                "tag",
                text=text,
            )


def _label_last_round(drawing: Drawing, board: Board, layout: Layout, pixel: float, x: int) -> None:
    """Label the two slices of the last tool round in column `x`, if the bars to its right leave room.

    The legend names them in any case.
    """
    column = board.columns[x]
    (again, low), (new, high) = [pair for pair in _slice_middles(column) if pair[0].calls][-2:]
    low = min(low, high - 14 * pixel)
    left = x + 0.5 + layout.to_columns(layout.bar_width / 2 + 4)
    right = left + layout.to_columns(text_width(ROUND_NAMES["round"], _LABEL_SIZE))
    under = board.columns[x + 1 : int(right + layout.to_columns(layout.bar_width / 2) + 0.5)]
    if right > len(board.columns) or any(max(each.tokens, each.ghost or 0) + 44 * pixel > low for each in under):
        return
    cue = Cue(column.step, "appear", LATER_CALLS + slice_delays(column)[-1], frozenset({"all"}), exclusive=True)
    words = [
        (cue, label(left, y, ROUND_NAMES[part.kind], MUTED, _LABEL_SIZE, "middle right"))
        for part, y in ((again, low), (new, high))
    ]
    drawing.add_labels("round parts", words, yaxis="y", **{"textfont.shadow": "auto"})
