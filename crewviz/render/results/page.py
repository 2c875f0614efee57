"""Fills the templates, and formats the numbers and sentences in them."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from crewviz.render.sentence import dollars, prose
from crewviz.render.theme import shorten, showable, task_colour


def render(template: str, **values: Any) -> str:
    return showable(_environment().get_template(f"{template}.html").render(values))


def number(value: float) -> str:
    return f"{value:,.0f}" if value == round(value) else f"{value:,g}"


def signed(value: int) -> str:
    return f"{value:+,}".replace("-", "−") if value else "0"


def dollars_like(amount: float | None, total: float | None) -> str:
    """With the places of a column's total, so that the points line up."""
    if not amount or not total:
        return dollars(amount)
    places = max(2, 2 - math.floor(math.log10(total)))
    return f"${amount:,.{places}f}" if round(amount, places) else dollars(amount)


def times(ratio: float) -> str:
    return f"{ratio:,.{2 if ratio < 10 else 1}f}".rstrip("0").rstrip(".") + "×"


def percent_change(before: float | None, after: float | None) -> str:
    if not before or after is None or after == before:
        return ""
    change = after / before - 1
    return f"{change:+.{1 if abs(change) < 0.01 else 0}%}".replace("-", "−")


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
