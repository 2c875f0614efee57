"""Bars, lines, markers and the matrix."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from crewviz.render.svg.axes import Scale
from crewviz.render.svg.elements import Spec, element, stroke, text

# Corners, in halves of the marker's size.
_OUTLINES = {
    "square": ((-1, -1), (1, -1), (1, 1), (-1, 1)),
    "diamond": ((0, -1.3), (1.3, 0), (0, 1.3), (-1.3, 0)),
    "triangle-up": ((-1.15, 0.5), (1.15, 0.5), (0, -1)),
}
_HATCH_ANGLES = {"/": (45,), "\\": (-45,), "x": (45, -45), "-": (90,), "+": (0, 90)}
_OPPOSITE = {"top": "bottom", "bottom": "top", "left": "right", "right": "left"}


class Painter:
    """Draws traces, and gathers the hatchings that they refer to."""

    def __init__(self) -> None:
        self._hatchings: dict[tuple[str, str, str], str] = {}

    def trace(self, trace: Spec, x: Scale, y: Scale) -> str:
        draw = {"bar": self._bars, "scatter": _scatter, "heatmap": _cells}[trace["type"]]
        return _faded("".join(draw(trace, x, y)), trace)

    def definitions(self) -> Iterator[str]:
        for (shape, ink, ground), name in self._hatchings.items():
            angles = _HATCH_ANGLES.get(shape, (0,))
            stripes = element("path", d="M0 2.5H5" * (len(angles) > 1) + "M2.5 0V5", stroke=ink, stroke_width=2)
            mark = element("circle", cx=2.5, cy=2.5, r=1.7, fill=ink) if shape == "." else stripes
            tile = {"width": 5, "height": 5, "patternUnits": "userSpaceOnUse"}
            content = element("rect", width=5, height=5, fill=ground) + mark
            yield element("pattern", content, id=name, patternTransform=f"rotate({angles[0]})", **tile)

    def _bars(self, trace: Spec, x: Scale, y: Scale) -> Iterator[str]:
        for bar in _points(trace):
            marker, base, half = bar["marker"], bar.get("base", 0), bar["width"] / 2
            left, right = x(bar["x"] - half), x(bar["x"] + half)
            top, bottom = sorted((y(base), y(base + bar["y"])))
            radius = min(marker.get("cornerradius", 0), (bottom - top) / 2)
            box = {"x": left, "y": top, "width": right - left, "height": bottom - top, "rx": radius or None}
            yield _faded(element("rect", fill=self._fill(marker), **box, **stroke(marker.get("line", {}))), marker)

    def _fill(self, marker: Spec) -> str:
        pattern = marker.get("pattern", {})
        if not pattern.get("shape"):
            return str(marker["color"])
        key = pattern["shape"], pattern.get("fgcolor", marker["color"]), pattern.get("bgcolor", "none")
        return f"url(#{self._hatchings.setdefault(key, f'hatching{len(self._hatchings)}')})"


def _points(trace: Spec) -> Iterator[dict[str, Any]]:
    """The trace as each of its points sees it: any setting may be a list, with a value for each."""

    def pick(value: Any, index: int) -> Any:
        if isinstance(value, dict):
            return {key: pick(inner, index) for key, inner in value.items()}
        return value[index] if isinstance(value, list | tuple) else value

    return (pick(trace, index) for index, x in enumerate(trace["x"]) if x is not None)


def _faded(drawn: str, part: Spec) -> str:
    opacity = part.get("opacity", 1)
    return drawn if opacity == 1 else element("g", drawn, opacity=opacity) if opacity else ""


def _scatter(trace: Spec, x: Scale, y: Scale) -> Iterator[str]:
    mode = trace["mode"].split("+")
    if "lines" in mode:
        stretches = groupby(zip(trace["x"], trace["y"], strict=True), lambda point: point[0] is not None)
        lines = (" ".join(f"{x(a):.1f},{y(b):.1f}" for a, b in points) for is_drawn, points in stretches if is_drawn)
        yield element("path", d="".join(f"M{line}" for line in lines), fill="none", **stroke(trace["line"]))
    for point in _points(trace) if mode != ["lines"] else ():
        place = x(point["x"]), y(point["y"])
        if "markers" in mode:
            yield _marker({"color": point.get("line", {}).get("color"), **point["marker"]}, *place)
        if "text" in mode:
            down, across = (_OPPOSITE.get(side, side) for side in point.get("textposition", "middle center").split())
            yield text(str(point["text"]), *place, point["textfont"], across, down)


def _marker(marker: Spec, x: float, y: float) -> str:
    symbol, radius, line = marker.get("symbol", "circle"), marker.get("size", 6) / 2, marker.get("line", {})
    paint = {"fill": marker["color"], **stroke(line)}
    if symbol.endswith("-open"):
        paint = {"fill": "none", **stroke({"color": marker["color"], "width": line.get("width") or 1})}
    if corners := _OUTLINES.get(symbol.removesuffix("-open")):
        points = " ".join(f"{x + a * radius:.1f},{y + b * radius:.1f}" for a, b in corners)
        return _faded(element("polygon", points=points, **paint), marker)
    return _faded(element("circle", cx=x, cy=y, r=radius, **paint), marker)


def _cells(trace: Spec, x: Scale, y: Scale) -> Iterator[str]:
    """Neighbours of one colour are one dashed line, which keeps a large matrix small."""
    width, height, gap = x(trace["dx"]) - x(0), y(trace["dy"]) - y(0), trace["xgap"]
    left, top = x(trace["x0"]) - width / 2, y(trace["y0"])
    for kind, colour in trace["colorscale"]:
        path = ""
        for row, cells in enumerate(trace["z"]):
            column = 0
            for value, alike in groupby(cells):
                count = len(list(alike))
                if value == kind:
                    path += f"M{left + column * width:.1f} {top + row * height:.1f}h{count * width:.1f}"
                column += count
        dash = f"{width - gap:.3f},{gap}" if gap else "solid"
        yield element("path", d=path, **stroke({"color": colour, "width": height - trace["ygap"], "dash": dash}))
