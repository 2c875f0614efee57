"""Draws plotly's traces as SVG: bars, lines, markers and heatmaps."""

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
    """The drawer of plotly traces as SVG. It gathers the hatch patterns that they refer to."""

    def __init__(self) -> None:
        self._hatchings: dict[tuple[str, str, str], str] = {}

    def trace(self, trace: Spec, x: Scale, y: Scale) -> str:
        """Return the SVG for one plotly trace on the given scales."""
        draw = {"bar": self._draw_bars, "scatter": _draw_scatter, "heatmap": _draw_heatmap}[trace["type"]]
        return _with_opacity("".join(draw(trace, x, y)), trace)

    def definitions(self) -> Iterator[str]:
        """Yield an SVG pattern for each hatching that the traces drawn so far use."""
        for (shape, ink, ground), name in self._hatchings.items():
            angles = _HATCH_ANGLES.get(shape, (0,))
            stripes = element("path", d="M0 2.5H5" * (len(angles) > 1) + "M2.5 0V5", stroke=ink, stroke_width=2)
            mark = element("circle", cx=2.5, cy=2.5, r=1.7, fill=ink) if shape == "." else stripes
            tile = {"width": 5, "height": 5, "patternUnits": "userSpaceOnUse"}
            content = element("rect", width=5, height=5, fill=ground) + mark
            yield element("pattern", content, id=name, patternTransform=f"rotate({angles[0]})", **tile)

    def _draw_bars(self, trace: Spec, x: Scale, y: Scale) -> Iterator[str]:
        for bar in _split_into_points(trace):
            marker, base, half = bar["marker"], bar.get("base", 0), bar["width"] / 2
            left, right = x(bar["x"] - half), x(bar["x"] + half)
            top, bottom = sorted((y(base), y(base + bar["y"])))
            radius = min(marker.get("cornerradius", 0), (bottom - top) / 2)
            box = {"x": left, "y": top, "width": right - left, "height": bottom - top, "rx": radius or None}
            yield _with_opacity(
                element("rect", fill=self._fill(marker), **box, **stroke(marker.get("line", {}))), marker
            )

    def _fill(self, marker: Spec) -> str:
        """Return the SVG fill for a bar: its colour, or a reference to its hatch pattern."""
        pattern = marker.get("pattern", {})
        if not pattern.get("shape"):
            return str(marker["color"])
        key = pattern["shape"], pattern.get("fgcolor", marker["color"]), pattern.get("bgcolor", "none")
        return f"url(#{self._hatchings.setdefault(key, f'hatching{len(self._hatchings)}')})"


def _split_into_points(trace: Spec) -> Iterator[dict[str, Any]]:
    """Yield a copy of a plotly trace for each point, with every list replaced by that point's value."""

    def pick(value: Any, index: int) -> Any:
        if isinstance(value, dict):
            return {key: pick(inner, index) for key, inner in value.items()}
        return value[index] if isinstance(value, list | tuple) else value

    return (pick(trace, index) for index, x in enumerate(trace["x"]) if x is not None)


def _with_opacity(drawn: str, part: Spec) -> str:
    """Return SVG wrapped in the opacity that `part` asks for, or "" if that is 0."""
    opacity = part.get("opacity", 1)
    return drawn if opacity == 1 else element("g", drawn, opacity=opacity) if opacity else ""


def _draw_scatter(trace: Spec, x: Scale, y: Scale) -> Iterator[str]:
    """Yield the SVG for a scatter trace's lines, markers and text."""
    mode = trace["mode"].split("+")
    if "lines" in mode:
        stretches = groupby(zip(trace["x"], trace["y"], strict=True), lambda point: point[0] is not None)
        lines = (" ".join(f"{x(a):.1f},{y(b):.1f}" for a, b in points) for is_drawn, points in stretches if is_drawn)
        yield element("path", d="".join(f"M{line}" for line in lines), fill="none", **stroke(trace["line"]))
    for point in _split_into_points(trace) if mode != ["lines"] else ():
        place = x(point["x"]), y(point["y"])
        if "markers" in mode:
            yield _draw_marker({"color": point.get("line", {}).get("color"), **point["marker"]}, *place)
        if "text" in mode:
            down, across = (_OPPOSITE.get(side, side) for side in point.get("textposition", "middle center").split())
            yield text(str(point["text"]), *place, point["textfont"], across, down)


def _draw_marker(marker: Spec, x: float, y: float) -> str:
    symbol, radius, line = marker.get("symbol", "circle"), marker.get("size", 6) / 2, marker.get("line", {})
    paint = {"fill": marker["color"], **stroke(line)}
    if symbol.endswith("-open"):
        paint = {"fill": "none", **stroke({"color": marker["color"], "width": line.get("width") or 1})}
    if corners := _OUTLINES.get(symbol.removesuffix("-open")):
        points = " ".join(f"{x + a * radius:.1f},{y + b * radius:.1f}" for a, b in corners)
        return _with_opacity(element("polygon", points=points, **paint), marker)
    return _with_opacity(element("circle", cx=x, cy=y, r=radius, **paint), marker)


def _draw_heatmap(trace: Spec, x: Scale, y: Scale) -> Iterator[str]:
    """Yield the SVG for a heatmap. Neighbours of one colour are one dashed line, which keeps a large matrix small."""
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
