"""The figure of the first task at which a learner's engine differs from CrewAI."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from crewviz.course.checkers.generated import GeneratedCrew, TaskSpec
from crewviz.render.theme import DANGER, INK, MUTED, base_layout, escape_label, faded, task_colour

if TYPE_CHECKING:
    import plotly.graph_objects as go

_HALF_CARD = (0.45, 0.24)
_ARC_POINTS = 40


def context_setting(crew: GeneratedCrew, spec: TaskSpec) -> str:
    """Return a generated task's `context` argument as it would be typed, such as "context=[scout]"."""
    if spec.unset:
        return "context unset"
    if spec.context is None:
        return "context=None"
    return f"context=[{', '.join(crew.specs[position].name for position in spec.context)}]"


def difference_figure(crew: GeneratedCrew, target: int, yours: Sequence[int]) -> go.Figure:
    """Draw the crew's tasks in a row, with CrewAI's arcs into task `target` above and the learner's below."""
    import plotly.graph_objects as go

    real, count = crew.prompts[target].sources, len(crew.specs)
    shapes, labels, arcs = [], [], []
    for position, spec in enumerate(crew.specs):
        colour, (across, up) = task_colour(position), _HALF_CARD
        box = {"x0": position - across, "x1": position + across, "y0": -up, "y1": up}
        line = {"color": colour, "width": 4 if position == target else 1.5}
        shapes.append({"type": "rect", **box, "line": line, "fillcolor": faded(colour, 0.14 * (position == target))})
        detail = escape_label(context_setting(crew, spec)).replace("=[", "=<br>[" if count > 4 else "=[")
        name = f"<b>{spec.name}</b>{' (async)' * spec.is_async}"
        labels.append(_label(f'{name}<br><span style="font-size:11px">{detail}</span>', position, 0))
    for side, title, sources, others in ((1, "CrewAI", real, yours), (-1, "Your engine", yours, real)):
        passed = ", ".join(crew.specs[source].name for source in sources) or "nothing"
        labels.append(_label(f"<b>{title}</b> passes {passed}", -0.45, side * 1.22, xanchor="left"))
        for order, source in enumerate(sorted(sources, reverse=True)):
            agreed = sources.count(source) <= others.count(source)
            arc = _arc(source, target + 0.1 * (order - (len(sources) - 1) / 2), side, count, agreed)
            arcs.append(arc)
            if not agreed:
                word, middle = "you miss this" if side == 1 else "you add this", _ARC_POINTS // 2
                place = (arc["x"][middle], arc["y"][middle])
                labels.append(_label(word, *place, font={"color": DANGER, "size": 12}, bgcolor="#FFFFFF"))
    hidden = {"visible": False, "fixedrange": True}
    layout = base_layout(
        width=min(960, 60 + 200 * count),
        height=320,
        margin=dict.fromkeys("lrtb", 12),
        showlegend=False,
        xaxis={**hidden, "range": [-0.5, count - 0.5]},
        yaxis={**hidden, "range": [-1.35, 1.35]},
    )
    return go.Figure(arcs, {**layout, "shapes": shapes, "annotations": labels})


def _arc(start: float, end: float, side: int, count: int, agreed: bool) -> dict[str, Any]:
    """Return the plotly trace of one arc: above the cards if `side` is 1, and highlighted unless `agreed`."""
    height = 0.25 + 0.5 * abs(end - start) / (count - 1)
    turns = [math.pi * point / _ARC_POINTS for point in range(_ARC_POINTS + 1)]
    colour = MUTED if agreed else DANGER
    return {
        "type": "scatter",
        "mode": "lines+markers",
        "x": [round(start + (end - start) * (1 - math.cos(turn)) / 2, 3) for turn in turns],
        "y": [round(side * (_HALF_CARD[1] + 0.05 + height * math.sin(turn)), 3) for turn in turns],
        "line": {"color": colour, "width": 2 if agreed else 3},
        "marker": {
            "symbol": "triangle-down" if side == 1 else "triangle-up",
            "size": [0] * _ARC_POINTS + [13],
            "color": colour,
            "opacity": 1,
        },
        "hoverinfo": "skip",
    }


def _label(text: str, x: float, y: float, **options: Any) -> dict[str, Any]:
    """Return a plotly annotation with this text at (x, y)."""
    return {"text": text, "x": x, "y": y, "showarrow": False, "font": {"size": 14, "color": INK}, **options}
