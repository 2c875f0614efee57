"""Turns a figure's coordinates into pixels, and draws its axes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from crewviz.render.picture.compose import round_ticks
from crewviz.render.svg.elements import Spec, element, text


@dataclass(frozen=True, slots=True)
class Scale:
    """A linear map from values between `low` and `high` to pixels between `start` and `end`."""

    start: float
    end: float
    low: float = 0
    high: float = 1

    def __call__(self, value: float) -> float:
        return self.start + (self.end - self.start) * (value - self.low) / (self.high - self.low or 1)


class Axes:
    """The scales of all of a figure's axes, and of its plotting area (`paper`)."""

    def __init__(self, data: Sequence[Spec], layout: Spec) -> None:
        margin = layout["margin"]
        self.paper = {
            "x": Scale(margin["l"], layout["width"] - margin["r"]),
            "y": Scale(layout["height"] - margin["b"], margin["t"]),
        }
        self._axes = {key.replace("axis", ""): axis for key, axis in layout.items() if key[1:5] == "axis"}
        self._scales = {}
        for name, axis in self._axes.items():
            start, end = map(self.paper[name[0]], axis.get("domain", (0, 1)))
            self._scales[name] = Scale(start, end, *(axis.get("range") or _auto_range(data, name)))
            self._scales[f"{name} domain"] = Scale(start, end)

    def scales_for(self, part: Spec, suffix: str) -> tuple[Scale, Scale]:
        """Return the x and y scales that a plotly trace, shape or annotation is drawn on.

        `suffix` ends the keys that name them: "axis" for a trace, and "ref" for a shape or an annotation.
        """
        x, y = (self._scales.get(part.get(side + suffix, side), self.paper[side]) for side in "xy")
        return x, y

    def draw(self) -> Iterator[str]:
        """Yield the SVG for the labels, titles and grid lines of the visible axes."""
        for name, axis in self._axes.items():
            if axis.get("visible", True):
                other = self._scales[axis.get("anchor", "y" if name[0] == "x" else "x")]
                yield from (_draw_x_axis if name[0] == "x" else _draw_y_axis)(axis, self._scales[name], other)


def _auto_range(data: Sequence[Spec], name: str) -> tuple[float, float]:
    """Return a range for the axis `name` that covers all the data drawn on it."""
    side = name[0]
    values = [value for trace in data if trace.get(f"{side}axis", side) == name for value in trace[side]]
    return (min(values) - 0.5, max(values) + 0.5) if side == "x" else (0, max(values) * 1.06)


def _draw_x_axis(axis: Spec, x: Scale, y: Scale) -> Iterator[str]:
    """Yield the SVG for a horizontal axis's tick labels and title."""
    values = axis.get("tickvals") or range(axis["dtick"], math.ceil(x.high), axis["dtick"])
    for value, label in zip(values, axis.get("ticktext", values), strict=True):
        yield text(str(label), x(value), y.start + 2, {}, down="top")
    if title := axis.get("title"):
        yield text(title["text"], (x.start + x.end) / 2, y.start + 22, title["font"], down="top")


def _draw_y_axis(axis: Spec, y: Scale, x: Scale) -> Iterator[str]:
    """Yield the SVG for a vertical axis's grid lines and tick labels."""
    for value in axis.get("tickvals") or round_ticks(y.high):
        yield element("line", x1=x.start, x2=x.end, y1=y(value), y2=y(value), stroke=axis["gridcolor"])
        size, prefix = next(each for each in ((10**6, "M"), (1000, "k"), (1, "")) if max(value, 1) >= each[0])
        yield text(f"{value / size:g}{prefix}", x.start - 7, y(value), axis.get("tickfont", {}), "right")
