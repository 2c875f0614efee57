"""The display of a trail."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from markupsafe import Markup

from crewviz.analysis.trail import pattern_of
from crewviz.model.trace import Trace
from crewviz.model.trail import Mention
from crewviz.render.cast import Cast
from crewviz.render.results.page import render
from crewviz.render.trail_words import NOT_REWORDED, place_of


def trail_html(trace: Trace, text: str, mentions: Sequence[Mention], origins: Sequence[int]) -> str:
    cast, pattern = Cast(trace), pattern_of(text)

    def marked(excerpt: str) -> Markup:
        found = pattern.search(excerpt)
        start, end = found.span() if found else (0, 0)
        return Markup("{}<mark>{}</mark>{}").format(excerpt[:start], excerpt[start:end], excerpt[end:])

    values = {"title": cast.title, "place": partial(place_of, cast), "marked": marked, "limit": NOT_REWORDED}
    return render("trail", text=text, mentions=mentions, origins=origins, **values)
