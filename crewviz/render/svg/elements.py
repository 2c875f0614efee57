"""SVG's elements, and plotly's labels as text."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from markupsafe import escape

from crewviz.render.theme import INK

Spec = Mapping[str, Any]
"""A part of a plotly figure, as plain data."""

_LINE_HEIGHT = 1.3
_ANCHORS = {"left": "start", "center": "middle", "right": "end"}
_SHARE_ABOVE = {"top": 0, "middle": 0.5, "bottom": 1}
_DASHES = {"solid": None, "dash": "9,9", "dot": "3,3", "dashdot": "9,3,3,3", "longdash": "15,15"}


def element(name: str, content: str = "", /, **attributes: object) -> str:
    """Return an SVG element. Underscores in the attributes' names become hyphens, and None leaves one out."""
    written = "".join(
        f' {key.replace("_", "-")}="{escape(f"{round(value, 2):g}" if isinstance(value, float) else value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    return f"<{name}{written}>{content}</{name}>" if content else f"<{name}{written}/>"


def stroke(line: Spec) -> dict[str, Any]:
    """Return the SVG stroke attributes for a plotly line style."""
    if not line.get("width") or "color" not in line:
        return {}
    dash = line.get("dash", "solid")
    return {"stroke": line["color"], "stroke_width": line["width"], "stroke_dasharray": _DASHES.get(dash, dash)}


def text(label: str, x: float, y: float, font: Spec, across: str = "center", down: str = "middle") -> str:
    """Return an SVG text element for a plotly label.

    `across` and `down` name the point of the label that lies at `x` and `y`.
    """
    size, lines = font.get("size", 12), label.split("<br>")
    top = y - _SHARE_ABOVE[down] * len(lines) * size * _LINE_HEIGHT
    halo = {"stroke": "#fff", "stroke_width": 4, "stroke_linejoin": "round", "paint_order": "stroke"}
    style = {"font_size": size, "font_family": font.get("family"), "fill": font.get("color", INK)}
    style |= {"text_anchor": _ANCHORS[across], **(halo if font.get("shadow") else {})}
    spans, is_bold = [], False
    for row, line in enumerate(lines):
        # Bold may run on over a line break, which an SVG span cannot.
        line = "<b>" * is_bold + line
        is_bold = line.count("<b>") > line.count("</b>")
        baseline = top + size * (1 + row * _LINE_HEIGHT)
        spans.append(element("tspan", _tags_to_tspans(line + "</b>" * is_bold), x=float(x), y=float(baseline)))
    return element("text", "".join(spans), **style) if label else ""


def _tags_to_tspans(line: str) -> str:
    """Turn the bold and colour tags in one line of a plotly label into SVG spans.

    Users' text was escaped for plotly, in entities that XML shares, so every tag here is one of ours.
    """
    line = re.sub(r'<span style="color:([^"]+)">', r'<tspan fill="\1">', line)
    return re.sub(r"</(?:b|span)>", "</tspan>", line.replace("<b>", '<tspan font-weight="700">'))
