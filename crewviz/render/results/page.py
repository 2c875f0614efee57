"""Fills the templates of results, and formats the numbers in them."""

from __future__ import annotations

from functools import partial

from markupsafe import Markup

from crewviz.analysis.wording import dollars
from crewviz.render.assets import asset
from crewviz.render.templating import Templates
from crewviz.render.theme import task_colour


def number(value: float) -> str:
    """Format a number with thousands separators, and with decimals only if it has any."""
    return f"{value:,.0f}" if value == round(value) else f"{value:,g}"


def signed(value: int) -> str:
    """Format a difference with its sign, such as "+1,200" or "−30"."""
    return f"{value:+,}".replace("-", "−") if value else "0"


def dollars_like(amount: float | None, total: float | None) -> str:
    """Format dollars with the decimal places that suit a column's `total`, so that the points line up."""
    return dollars(amount, total and total / 100)


def times(ratio: float) -> str:
    """Format a ratio, such as "2.5×"."""
    return f"{ratio:,.{2 if ratio < 10 else 1}f}".rstrip("0").rstrip(".") + "×"


def percent_change(before: float | None, after: float | None) -> str:
    """Format the change from `before` to `after` as a signed percentage, or "" if there is none to give."""
    if not before or after is None or after == before:
        return ""
    change = after / before - 1
    return f"{change:+.{1 if abs(change) < 0.01 else 0}%}".replace("-", "−")


_FILTERS = (number, signed, dollars_like, times, percent_change, task_colour)
render = partial(
    Templates(__package__, **{function.__name__: function for function in _FILTERS}),
    styles=Markup(asset("results.css").rstrip()),
)
