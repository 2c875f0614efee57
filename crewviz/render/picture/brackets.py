"""A Flow's steps: a bracket over the tasks of each, and a sign between brackets for those that call no model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from crewviz.render.picture.board import Board, StepSign
from crewviz.render.picture.layout import Layout
from crewviz.render.picture.marks import FINISHED, Cue, Drawing, Mark, label, polyline
from crewviz.render.theme import DANGER, INK, MUTED, WARNING, escape_label, faded, fitted_label, text_width

Point = tuple[Cue, dict[str, Any]]

_SIZE = 11
_NARROWEST_WORDS = 34
_CUT = StepSign(("loop cut",), cut_after=True)


@dataclass(frozen=True, slots=True)
class _Ruler:
    """A map from pixels below the top of the picture to a value on the bars' axis, or else on the graph's."""

    axis: str
    top: float
    pixel: float

    def __call__(self, down: float) -> float:
        return round(self.top + down * self.pixel, 2)


def step_spans(board: Board) -> dict[int, range]:
    """Return the range of columns under each step of a Flow that has tasks, by the step's index."""
    found = {}
    for group, pairs in groupby(enumerate(board.columns), key=lambda pair: pair[1].group):
        places = [place for place, _ in pairs]
        if group is not None:
            found[group] = range(places[0], places[-1] + 1)
    return found


def draw_brackets(drawing: Drawing, board: Board, layout: Layout, ceiling: float) -> None:
    """Draw a labelled bracket over the tasks of each step, and a marker for the steps that have no task."""
    y = _Ruler("y", ceiling, -ceiling / layout.bars) if layout.bars else _Ruler("y2", -layout.signs, 1)
    rule, inset = layout.signs - 8, layout.to_columns(layout.slot - layout.card_width) / 2
    pen: list[tuple[float, float] | None] = []
    words: list[Point] = []
    for index, span in step_spans(board).items():
        sign, left, right = board.signs[index], span.start + inset, span.stop - inset
        pen += [(left, y(rule + 6)), (left, y(rule)), (right, y(rule)), (right, y(rule + 6)), None]
        text = _fit_sign_text([sign], len(span) * layout.slot - 6)
        point = label((left + right) / 2, y(rule - 10), text, DANGER if sign.failed else INK, _SIZE)
        words.append((Cue(board.columns[span.start].step), {**point, "hovertext": escape_label(sign.wordings[0], 120)}))
    dots: list[Point] = []
    for x, signs, left, right in _signs_between_columns(board):
        before = board.columns[x - 1].step if x else None
        cue = Cue(before, "appear" if x else "stay", FINISHED)
        colour = DANGER if any(sign.failed for sign in signs) else WARNING if _CUT in signs else MUTED
        reach = min(x - left, right - x) * 2 if 0 < x < len(board.columns) else right - left
        side = "middle right" if x == 0 else "middle left" if x == len(board.columns) else "middle center"
        hover = "<br>".join(escape_label(sign.wordings[0], 80) for sign in signs[:12])
        at = min(max(x, layout.to_columns(0.6)), len(board.columns) - layout.to_columns(0.6))
        words.append(
            (
                cue,
                {
                    **label(x, y(rule - 27), _fit_sign_text(signs, reach * layout.slot - 10), colour, _SIZE, side),
                    "hovertext": hover,
                },
            )
        )
        symbol = "diamond" if any(sign.is_router for sign in signs) else "x" if _CUT in signs else "circle"
        size = min(8 if symbol != "circle" else 6, max(layout.slot / 3, 3))
        dot = {"x": at, "y": y(rule - 13), "marker.symbol": symbol, "marker.color": colour, "marker.size": size}
        dots.append((cue, {**dot, "hovertext": hover}))
        pen += [(at, y(rule - 8)), (at, y(rule + 6)), None]
    if pen:
        drawing.marks.append(Mark({**polyline(pen, "brackets", faded(MUTED, 0.7), 1), "yaxis": y.axis}))
    style = {"type": "scatter", "mode": "markers", "name": "steps with no task", "marker.line.width": 0}
    drawing.add_points({**style, "yaxis": y.axis, "hoverinfo": "text", "cliponaxis": False}, dots)
    drawing.add_labels("steps", words, yaxis=y.axis, hoverinfo="text")


def _signs_between_columns(board: Board) -> Iterator[tuple[int, list[StepSign], float, float]]:
    """Yield each boundary between columns that has signs, the signs, and how far left and right they may reach."""
    covered, edge = step_spans(board), 0
    edges: dict[int, list[StepSign]] = {}
    for index, sign in enumerate(board.signs):
        if index in covered:
            edge = covered[index].stop
        else:
            edges.setdefault(edge, []).append(sign)
        if sign.cut_after:
            edges.setdefault(edge, []).append(_CUT)
    places = list(edges)
    for at, (x, signs) in enumerate(edges.items()):
        left = (places[at - 1] + x) / 2 if at else 0
        right = (places[at + 1] + x) / 2 if at + 1 < len(places) else len(board.columns)
        yield x, signs, left, right


def _fit_sign_text(signs: Sequence[StepSign], room: float) -> str:
    """Return the fullest wording of some signs that fits in `room` pixels.

    Short of room, a route, a failure or a cut is kept in preference to a plain step's name.
    """
    telling = [sign for sign in signs if sign.is_router or sign.failed or sign is _CUT] or signs
    for chosen, brevity in ((signs, 0), (signs, 1), (signs, 2), (telling, 2), (telling, 3)):
        text = " · ".join(sign.wordings[min(brevity, len(sign.wordings) - 1)] for sign in chosen)
        if text_width(text, _SIZE * 0.94) <= room:
            return escape_label(text, 200)
    return fitted_label(text, room, _SIZE) if room >= _NARROWEST_WORDS else ""
