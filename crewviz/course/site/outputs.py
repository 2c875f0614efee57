"""Renders a cell's outputs, each in the richest form that a page with no kernel can show."""

from __future__ import annotations

import base64
from collections.abc import Callable

from bs4 import BeautifulSoup
from markupsafe import Markup
from nbconvert.filters.ansi import ansi2html
from nbformat import NotebookNode

from crewviz.course.site.markup import fill, from_html, from_markdown, pack
from crewviz.course.site.parts import PART, PLOTLY
from crewviz.render.theme import INK, plot_config

_WIDGET = "application/vnd.jupyter.widget-view+json"
_WIDEST_TABLE = 120
_IMAGES = ("image/svg+xml", "image/png", "image/jpeg", "image/gif")


def part_of(output: NotebookNode) -> NotebookNode | None:
    """Return the part that a crewviz widget published in this output, or None for any other output."""
    part: NotebookNode | None = output.get("data", {}).get(PART)
    return part


def part_html(part: NotebookNode) -> Markup:
    """Return the element that holds a widget's picture and packed state, which the site's script makes live."""
    return fill("part", kind=part["kind"], state=pack(part.get("state")), picture=part["picture"])


def output_html(output: NotebookNode, finish: Callable[[BeautifulSoup], Markup]) -> Markup:
    """Render one output of a cell as HTML. `finish` rewrites the links in an HTML or Markdown output."""
    if output.output_type == "stream":
        return _text_html(output.text)
    if output.output_type == "error":
        return _text_html(f"{output.ename}: {output.evalue}", "error")
    data = output.data
    if part := part_of(output):
        return part_html(part)
    if figure := data.get(PLOTLY):
        is_ours = figure["layout"].get("font", {}).get("color") == INK
        state = {"data": figure["data"], "layout": figure["layout"], "narrow": figure.get("narrow")}
        state |= {"config": plot_config(), "isOurs": is_ours}
        return fill("part", kind="figure", state=pack(state), picture=None)
    html = data.get("text/html", "")
    needs_script = "<script" in html.lower() or _WIDGET in data or "application/javascript" in data
    if html and not needs_script:
        return fill("output", form="html", content=finish(from_html(html)))
    if markdown := data.get("text/markdown", data.get("text/latex")):
        return fill("output", form="prose", content=finish(from_markdown(markdown)))
    if kind := next((kind for kind in _IMAGES if kind in data), None):
        content = base64.b64encode(data[kind].encode()).decode() if kind == "image/svg+xml" else data[kind]
        width = output.metadata.get(kind, {}).get("width")
        return fill("output", form="image", kind=kind, content=content, width=width, alt=data.get("text/plain", ""))
    if needs_script:
        return fill("part", kind="still", picture=None)
    return _text_html(data.get("text/plain", ""))


def _text_html(text: str, form: str = "printed") -> Markup:
    """Render printed text as HTML, with its ANSI colours."""
    if not text.strip():
        return Markup()
    # Wrapping would scramble a table that was lined up with spaces.
    lines = text.splitlines()
    if form == "printed" and max(map(len, lines)) <= _WIDEST_TABLE and sum("  " in line for line in lines) > 1:
        form = "columns"
    return fill("output", form=form, content=Markup(ansi2html(text.rstrip("\n"))))
