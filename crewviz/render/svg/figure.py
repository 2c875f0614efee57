"""A whole figure: its axes, shapes, traces, legend and annotations."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator, Sequence

from crewviz.render.svg.axes import Axes, Scale
from crewviz.render.svg.elements import Spec, element, stroke, text
from crewviz.render.svg.traces import Painter
from crewviz.render.theme import text_width

_STACKING = ("heatmap", "bar", "scatter")
_LEGEND_ROW = 20
_SWATCH = 26
_PIXELS = Scale(0, 1)


def figure_svg(figure: Spec) -> str:
    """Return a plotly figure, given as plain dicts, as an SVG document."""
    data, layout = figure["data"], figure["layout"]
    axes, painter = Axes(data, layout), Painter()
    shapes = layout.get("shapes", ())
    stacked = sorted(data, key=lambda trace: (trace.get("zorder", 0), _STACKING.index(trace["type"])))
    parts = [
        element("rect", width="100%", height="100%", fill=layout["paper_bgcolor"]),
        *(_draw_shape(shape, axes) for shape in shapes if shape.get("layer") == "below"),
        *axes.draw(),
        *(painter.trace(trace, *axes.scales_for(trace, "axis")) for trace in stacked),
        *(_draw_shape(shape, axes) for shape in shapes if shape.get("layer") != "below"),
        *_draw_legend([trace for trace in data if trace.get("showlegend")], layout, axes, painter),
        *(_draw_annotation(annotation, axes) for annotation in layout.get("annotations", ())),
    ]
    size = {"width": layout["width"], "height": layout["height"], "viewBox": "0 0 {width} {height}".format_map(layout)}
    page = {"xmlns": "http://www.w3.org/2000/svg", "xml:space": "preserve", "font_family": layout["font"]["family"]}
    return element("svg", "".join((*painter.definitions(), *parts)), **size, **page)


def _draw_shape(shape: Spec, axes: Axes) -> str:
    """Return the SVG for a plotly line or rectangle, with its label."""
    x, y = axes.scales_for(shape, "ref")
    (left, right), (top, bottom) = (
        sorted(map(x, (shape["x0"], shape["x1"]))),
        sorted(map(y, (shape["y0"], shape["y1"]))),
    )
    label = {"text": "", "font": {}, **shape.get("label", {})}
    if shape["type"] == "line":
        line = element("line", x1=left, x2=right, y1=top, y2=bottom, **stroke(shape["line"]))
        return line + text(label["text"], left + 3, top - 2, label["font"], "left", "bottom")
    box = {"x": left, "y": top, "width": right - left, "height": bottom - top}
    outline = element("rect", fill=shape.get("fillcolor", "none"), **box, **stroke(shape["line"]))
    return outline + text(label["text"], (left + right) / 2, top + label.get("padding", 3), label["font"], down="top")


def _draw_annotation(note: Spec, axes: Axes) -> str:
    x, y = axes.scales_for(note, "ref")
    place = x(note["x"]) + note.get("xshift", 0), y(note["y"]) - note.get("yshift", 0)
    return text(note["text"], *place, note.get("font", {}), note["xanchor"], note["yanchor"])


def _draw_legend(entries: Sequence[Spec], layout: Spec, axes: Axes, painter: Painter) -> Iterator[str]:
    """Yield the SVG for a swatch and a name for each entry, wrapped into rows."""
    legend, across = layout.get("legend", {}), axes.paper["x"]
    font = {"size": 12, **legend.get("font", {})}
    x, y = across.start, axes.paper["y"](legend.get("y", 0)) + 14
    for entry in entries:
        width = _SWATCH + 22 + text_width(html.unescape(re.sub("</?b>", "", entry["name"])), font["size"])
        if x > across.start and x + width > across.end:
            x, y = across.start, y + _LEGEND_ROW
        middle = {"x": [x + _SWATCH / 2], "y": [y]}
        if entry["type"] == "bar":
            swatches = [{**middle, "base": y - 6, "y": [12], "width": 12}]
        else:
            ends = {"x": [x, x + _SWATCH], "y": [y, y]}
            swatches = [{**(ends if mode == "lines" else middle), "mode": mode} for mode in entry["mode"].split("+")]
        yield from (painter.trace({**entry, **swatch}, _PIXELS, _PIXELS) for swatch in swatches)
        yield text(entry["name"], x + _SWATCH + 5, y, font, "left")
        x += width
