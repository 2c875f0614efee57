"""The quiz's static figure, for a reader with no kernel."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from typing import Any

from crewviz.course.quiz.questions import Card
from crewviz.render.theme import INK, MUTED, base_layout, escape_label, fitted_label

WIDTH = 960
_MOST_IN_A_ROW = 6
_CARD_HEIGHT = 92
_HEADING = 74
_GAP = 16


def quiz_figure(cards: Sequence[Card]) -> dict[str, Any]:
    """Return a plotly figure, as plain data, that shows the cards and the question but no answer."""
    columns = min(len(cards), _MOST_IN_A_ROW)
    pitch = min((WIDTH - _GAP) / columns, 280)
    inner = pitch - _GAP - 20
    height = _HEADING + math.ceil(len(cards) / columns) * (_CARD_HEIGHT + _GAP)
    shapes = []
    labels = [
        _label("<b>Predict: whose text reaches each task?</b>", _GAP, 12, 17, INK),
        _label("Run this cell to mark your answers on the cards, and to reveal the real ones.", _GAP, 40, 13, MUTED),
    ]
    for place, card in enumerate(cards):
        left, top = _GAP + place % columns * pitch, _HEADING + place // columns * (_CARD_HEIGHT + _GAP)
        box = {"x0": left, "x1": left + pitch - _GAP, "y0": top, "y1": top + _CARD_HEIGHT}
        shapes.append({"type": "rect", **box, "line": {"color": card.colour, "width": 2}})
        title = fitted_label(f"{card.number}  {card.name}", inner, 15)
        lines = [*textwrap.wrap(card.context, int(inner / 6.6), max_lines=2, placeholder="…"), " · ".join(card.traits)]
        labels.append(_label(f"<b>{title}</b>", left + 10, top + 8, 15, INK))
        labels.append(_label("<br>".join(map(escape_label, lines)), left + 10, top + 34, 12.5, INK))
    layout = base_layout(
        width=WIDTH,
        height=height,
        margin=dict.fromkeys("lrtb", 0),
        xaxis={"visible": False, "range": [0, WIDTH]},
        yaxis={"visible": False, "range": [height, 0]},
    )
    return {"data": [], "layout": {**layout, "shapes": shapes, "annotations": labels}}


def _label(text: str, x: float, y: float, size: float, colour: str) -> dict[str, Any]:
    """Return a plotly annotation whose top left corner is at (x, y)."""
    place = {"x": x, "y": y, "xanchor": "left", "yanchor": "top", "align": "left"}
    return {"text": text, **place, "showarrow": False, "font": {"size": size, "color": colour}}
