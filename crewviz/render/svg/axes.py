"""Turns a figure's coordinates into pixels, and draws its axes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from crewviz.render.picture.compose import round_ticks
from crewviz.render.svg.elements import Spec, element, text


@dataclass(frozen=True, slots=True)
class Scale:
    start: float
    end: float
    """In pixels."""
    low: float = 0
    high: float = 1

    def __call__(self, value: float) -> float:
        return self.start + (self.end - self.start) * (value - self.low) / (self.high - self.low or 1)


class Axes:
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
            self._scales[name] = Scale(start, end, *(axis.get("range") or _range_of(data, name)))
            self._scales[f"{name} domain"] = Scale(start, end)

    def of(self, part: Spec, suffix: str) -> tuple[Scale, Scale]:
        """A trace names its axes in keys that end in `axis`, and a shape or an annotation in `ref`."""
        x, y = (self._scales.get(part.get(side + suffix, side), self.paper[side]) for side in "xy")
        return x, y

    def draw(self) -> Iterator[str]:
        for name, axis in self._axes.items():
            if axis.get("visible", True):
                other = self._scales[axis.get("anchor", "y" if name[0] == "x" else "x")]
                yield from (_across if name[0] == "x" else _upright)(axis, self._scales[name], other)


def _range_of(data: Sequence[Spec], name: str) -> tuple[float, float]:
    side = name[0]
    values = [value for trace in data if trace.get(f"{side}axis", side) == name for value in trace[side]]
    return (min(values) - 0.5, max(values) + 0.5) if side == "x" else (0, max(values) * 1.06)


def _across(axis: Spec, x: Scale, y: Scale) -> Iterator[str]:
    values = axis.get("tickvals") or range(axis["dtick"], math.ceil(x.high), axis["dtick"])
    for value, label in zip(values, axis.get("ticktext", values), strict=True):
        yield text(str(label), x(value), y.start + 2, {}, down="top")
    if title := axis.get("title"):
        yield text(title["text"], (x.start + x.end) / 2, y.start + 22, title["font"], down="top")


def _upright(axis: Spec, y: Scale, x: Scale) -> Iterator[str]:
    for value in axis.get("tickvals") or round_ticks(y.high):
        yield element("line", x1=x.start, x2=x.end, y1=y(value), y2=y(value), stroke=axis["gridcolor"])
        size, prefix = next(each for each in ((10**6, "M"), (1000, "k"), (1, "")) if max(value, 1) >= each[0])
        yield text(f"{value / size:g}{prefix}", x.start - 7, y(value), axis.get("tickfont", {}), "right")
