"""What a picture is drawn with: plotly traces, cues for when and under which lenses they show, and moving markers."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from crewviz.render.lenses import LENSES, Lens
from crewviz.render.theme import INK

Effect = Literal["grow", "appear", "recede", "pulse", "rest", "stay"]
"""`recede` fades once its step has passed; `rest` shows only in the resting picture; `stay` never moves."""

Curve = tuple[float, float, float, float, float, float, float, float]
"""A cubic Bézier curve: x and y of its four control points."""

PAPER = "#FFFFFF"
DIMMED, _IDLE = 0.13, 0.3
ALWAYS: frozenset[Lens] = frozenset(LENSES)

# Moments within one step, as shares of its length.
DEPARTURE, ARRIVAL, RECALLED, LATER_CALLS, FINISHED = 0.08, 0.46, 0.56, 0.66, 0.76


@dataclass(frozen=True, slots=True)
class Cue:
    """The rule for showing a mark: when it appears in the animation, with what effect, and which lenses light it."""

    step: int | None = None
    """The position of the task whose step of the animation shows the mark."""
    effect: Effect = "stay"
    at: float = 0
    """The moment within that step, as a share of its length."""
    lenses: frozenset[Lens] = ALWAYS
    exclusive: bool = False
    """Whether other lenses hide the mark, rather than dim it."""
    anchor: str = ""
    """The id of the text in the side panel that a click on the mark opens."""
    carries: tuple[str, ...] = ()
    """Keys for the text that the mark delivers, such as `context-2` or `memory`, or `answer` for a task's output."""
    is_idle: bool = False
    """Whether the Used lens shows it faintly, since no answer repeats what it delivers."""

    def opacity(self, lens: Lens) -> float:
        """Return the mark's opacity under a lens: full, dimmed or hidden."""
        if lens in self.lenses:
            return _IDLE if self.is_idle and lens == "used" else 1
        return 0 if self.exclusive else 1 if lens == "all" else DIMMED


def exclusive_cue(lens: Lens, step: int | None, at: float, effect: Effect = "appear") -> Cue:
    """Return a cue for a mark that shows under one lens, and is hidden under all others."""
    return Cue(step, effect, at, frozenset({lens}), exclusive=True)


@dataclass(frozen=True, slots=True)
class Mark:
    """A plotly trace with the cues that say when it shows."""

    trace: dict[str, Any]
    cues: Cue | list[Cue] = Cue()
    """One cue for the whole trace, or one for each point."""


@dataclass(frozen=True, slots=True)
class Move:
    """A marker that travels along a curve during one step of the animation."""

    step: int
    curve: Curve
    start: float
    end: float
    colour: str
    lenses: tuple[Lens, ...]
    shape: Literal["dot", "square", "diamond", "tag"] = "dot"
    size: float = 12
    text: str = ""
    carries: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class FocusArc:
    """An arc that is drawn only while its task is in focus."""

    step: int
    curve: Curve
    colour: str
    width: float
    dash: str
    lenses: tuple[Lens, ...]
    carries: tuple[str, ...] = ()


@dataclass(slots=True)
class Drawing:
    """Everything that has been drawn for a picture so far. Each layer adds to it."""

    marks: list[Mark] = field(default_factory=list)
    moves: list[Move] = field(default_factory=list)
    focus_arcs: list[FocusArc] = field(default_factory=list)
    shapes: list[dict[str, Any]] = field(default_factory=list)
    legend: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The style of each entry, by its name."""

    def add_points(self, style: dict[str, Any], points: Iterable[tuple[Cue, dict[str, Any]]]) -> None:
        """Add points as one plotly trace, which draws far faster than many. Their keys are dotted plotly paths."""
        cues: list[Cue] = []
        columns: dict[str, list[Any]] = {}
        for cue, point in points:
            cues.append(cue)
            for key, value in point.items():
                columns.setdefault(key, []).append(round(value, 4) if isinstance(value, float) else value)
        if not cues:
            return
        trace: dict[str, Any] = {"showlegend": False, "hoverinfo": "skip", "yaxis": "y2"}
        for key, value in {**style, **columns}.items():
            *parents, leaf = key.split(".")
            holder = trace
            for parent in parents:
                holder = holder.setdefault(parent, {})
            holder[leaf] = value
        self.marks.append(Mark(trace, cues))

    def add_labels(self, name: str, points: Iterable[tuple[Cue, dict[str, Any]]], **style: Any) -> None:
        """Add text labels, as made by `label`, as one plotly trace."""
        self.add_points({"type": "scatter", "mode": "text", "name": name, "cliponaxis": False, **style}, points)


def label(
    x: float, y: float, text: str, colour: str = INK, size: float = 11, side: str = "middle center"
) -> dict[str, Any]:
    """Return one text label for `Drawing.add_labels`. `text` must already be escaped."""
    return {"x": x, "y": y, "text": text, "textfont.color": colour, "textfont.size": size, "textposition": side}


def point_on_curve(curve: Curve, share: float) -> tuple[float, float]:
    """Return the point at `share` of the way along a Bézier curve, from 0 to 1."""
    rest = 1 - share
    weights = (rest**3, 3 * rest**2 * share, 3 * rest * share**2, share**3)
    x, y = (sum(weight * value for weight, value in zip(weights, curve[axis::2], strict=True)) for axis in (0, 1))
    return round(x, 4), round(y, 1)


def curve_trace(curve: Curve, name: str, colour: str, width: float, dash: str = "solid") -> dict[str, Any]:
    """Return a plotly trace that draws a Bézier curve."""
    points = [point_on_curve(curve, index / 20) for index in range(21)]
    return polyline(points, name, colour, width, dash, shape="spline")


def polyline(
    points: Iterable[tuple[float, float] | None],
    name: str,
    colour: str,
    width: float,
    dash: str = "solid",
    shape: str = "linear",
) -> dict[str, Any]:
    """Return a plotly trace that joins points with a line. A None among the points leaves a gap."""
    xs, ys = zip(*((round(point[0], 4), point[1]) if point else (None, None) for point in points), strict=True)
    return {
        "type": "scatter",
        "mode": "lines",
        "name": name,
        "x": list(xs),
        "y": list(ys),
        "yaxis": "y2",
        "line": {"color": colour, "width": width, "dash": dash, "shape": shape, "simplify": False},
        "hoverinfo": "skip",
        "showlegend": False,
    }
