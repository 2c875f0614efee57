"""Fills the templates, and formats the numbers and sentences in them."""

from __future__ import annotations

import math
import re
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from crewviz.render.theme import shorten, showable, task_colour

_MARKED = re.compile(r"“([^”]*)”|`([^`]+)`")


def render(template: str, **values: Any) -> str:
    return showable(_environment().get_template(f"{template}.html").render(values))


def number(value: float) -> str:
    return f"{value:,.0f}" if value == round(value) else f"{value:,g}"


def signed(value: int) -> str:
    return f"{value:+,}".replace("-", "−") if value else "0"


def dollars(amount: float | None) -> str:
    """Enough places for three figures of a small sum, so that a real cost never shows as zero."""
    if amount is None:
        return "unknown"
    if amount == 0 or amount >= 100:
        return f"${amount:,.0f}"
    return f"${amount:,.{max(2, 2 - math.floor(math.log10(amount)))}f}"


def dollars_like(amount: float | None, total: float | None) -> str:
    """With the places of a column's total, so that the points line up."""
    if not amount or not total:
        return dollars(amount)
    places = max(2, 3 - math.floor(math.log10(total)))
    return f"${amount:,.{places}f}" if round(amount, places) else dollars(amount)


def times(ratio: float) -> str:
    return f"{ratio:,.2f}".rstrip("0").rstrip(".") + "×"


def percent_change(before: float | None, after: float | None) -> str:
    if not before or after is None or after == before:
        return ""
    change = after / before - 1
    return f"{change:+.{1 if abs(change) < 0.01 else 0}%}".replace("-", "−")


def prose(sentence: str) -> Markup:
    """Our sentences put the user's words in curly quotes and code in backticks."""
    parts = _MARKED.split(sentence)
    wrappers = (Markup("{}"), Markup("<b>{}</b>"), Markup("<code>{}</code>"))
    return escape("").join(wrappers[index % 3].format(part) for index, part in enumerate(parts) if part)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("crewviz.render.results"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (number, signed, dollars, dollars_like, times, percent_change, prose, shorten, task_colour)
    environment.filters.update({function.__name__: function for function in filters})
    return environment
