"""The look that every figure shares: colours, base layout, plotly's options and safe labels."""

from __future__ import annotations

import re
import unicodedata
from typing import Any

from crewviz.model.outline import NodeId

# Okabe and Ito's colour-blind safe set, then Tol's. Violet is kept for memory and vermilion for callbacks.
TASK_COLOURS = (
    "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#999933",
    "#A6386B", "#44AA99", "#A9744F", "#5566CC", "#3D8B3D", "#D98880",
)  # fmt: skip
OUTSIDE_COLOUR = "#7D8B99"
SUMMARY_COLOUR = "#5B6B8C"

KIND_COLOURS = {
    "agent": "#8A92A3",
    "task": "#B9C0CF",
    "framing": "#D3D8E2",
    "context": OUTSIDE_COLOUR,
    "schema": "#6B7280",
    "memory": "#7C5CD6",
    "knowledge": "#8C7A4B",
    "callback": "#D55E00",
    "state": "#6F7FA3",
    "tools": "#5F8794",
    "tool_result": "#3E6B7A",
    "history": "#A39A92",
    "feedback": "#B8503C",
    "unknown": "#9A9A9A",
}

INK = "#1F2430"
MUTED = "#737B8C"
"""Readable on a light and on a dark page."""
GRID = "rgba(128,136,153,0.18)"
DANGER = "#D1383D"
WARNING = "#C46A10"
TRANSPARENT = "rgba(0,0,0,0)"
FONT = 'system-ui, -apple-system, "Segoe UI", Inter, Helvetica, Arial, sans-serif'
MONO = 'ui-monospace, "SF Mono", Menlo, Consolas, "DejaVu Sans Mono", monospace'

_UNSHOWABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff\ufffe\uffff]")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "$": "&#36;", "%": "&#37;"})


def task_colour(node: NodeId) -> str:
    """Return the colour for a task's position, or grey for a task outside the crew."""
    return TASK_COLOURS[node % len(TASK_COLOURS)] if isinstance(node, int) else OUTSIDE_COLOUR


def faded(colour: str, opacity: float) -> str:
    """Return a `#RRGGBB` colour as `rgba(...)` with the given opacity."""
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity:g})"


def base_layout(**overrides: Any) -> dict[str, Any]:
    """Return the plotly layout that every figure starts from.

    It is opaque, so that a PNG can be read on a dark page too.
    """
    return {
        "template": {},
        "paper_bgcolor": "#FFFFFF",
        "plot_bgcolor": TRANSPARENT,
        "font": {"family": FONT, "size": 12, "color": INK},
        "hoverlabel": {"font": {"family": FONT, "size": 12}, "align": "left"},
        "margin": {"l": 52, "r": 16, "t": 40, "b": 36},
        "modebar": {"remove": ["sendChartToCloud", "sendDataToCloud", "editInChartStudio", "lasso2d", "select2d"]},
        **overrides,
    }


def plot_config() -> dict[str, Any]:
    """Return the plotly options for every chart: no toolbar, no upload button and no MathJax.

    Our charts hold prompts, which must not be uploaded, and MathJax would eat dollar signs.
    """
    return {"showSendToCloud": False, "displayModeBar": False, "displaylogo": False, "typesetMath": False}


def showable(text: str) -> str:
    """Replace what neither UTF-8 nor a page can carry: control characters by their pictures, the rest by U+FFFD."""
    return _UNSHOWABLE.sub(lambda found: chr(0x2400 + ord(found[0])) if found[0] < " " else "\ufffd", text)


def shorten(text: str, limit: int) -> str:
    """Return text as one line of at most `limit` characters, with an ellipsis if it was cut."""
    line = " ".join(text[: limit * 20].split())
    return showable(line if len(line) <= limit else line[: max(limit - 1, 0)].rstrip() + "…")


def escape_label(text: str, limit: int = 60) -> str:
    """Return a user's text as one short plotly label, in which tags, entities and dollar signs stay as typed."""
    return shorten(text, limit).translate(_ENTITIES)


def text_width(text: str, size: float) -> float:
    """Estimate the width of text in pixels, erring on the wide side: the reader's font is not known here."""
    return size * sum(map(_em_width, text))


def _em_width(character: str) -> float:
    """Estimate a character's width as a fraction of the font size."""
    if character in " .,:;'|!iljtfrI()[]{}·":
        return 0.35
    if character in "mwMW@%…" or unicodedata.east_asian_width(character) in "WF":
        return 1.0
    return 0.7 if character.isupper() else 0.6


def fitted_label(text: str, width: float, size: float) -> str:
    """Return text as an escaped plotly label, cut to fit `width` pixels at font `size`."""
    line = shorten(text, 80)
    while len(line) > 2 and text_width(line, size) > width:
        line = line[:-2].rstrip() + "…"
    return escape_label(line, 80)


def wrapped_label(text: str, widths: list[float], size: float) -> list[str]:
    """Wrap a name into escaped plotly labels, one for each of the line `widths` at most.

    It breaks at a space, an underscore, a hyphen or a capital.
    """
    parts = re.split(r"(?<=[ _-])|(?<=[a-z])(?=[A-Z])", shorten(text, 80))
    lines = [parts[0]]
    for part in filter(None, parts[1:]):
        if len(lines) < len(widths) and text_width((lines[-1] + part).rstrip(), size) > widths[len(lines) - 1]:
            lines.append("")
        lines[-1] += part
    return [fitted_label(line, width, size) for line, width in zip(lines, widths, strict=False)]
