"""Fills the course's templates. Their styles are inline, as an untrusted notebook drops every style sheet."""

from __future__ import annotations

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from crewviz.render.sentence import prose
from crewviz.render.theme import faded, showable


def card(template: str, **values: Any) -> str:
    return showable(_environment().get_template(f"{template}.html").render(values))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("crewviz.course"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(prose=prose, faded=faded, number="{:,}".format)
    return environment
