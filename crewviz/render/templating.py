"""Fills HTML templates, the explorer's among them. Users' text is escaped, and control characters are made visible."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from crewviz.analysis.wording import counted, dollars
from crewviz.render.sentence import prose
from crewviz.render.theme import shorten, showable


class Templates:
    """The HTML templates in a package's `templates` folder. Call it with a template's name and values to fill one."""

    def __init__(self, package: str, **filters: Callable[..., Any]) -> None:
        self._environment = Environment(
            loader=PackageLoader(package),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._environment.filters.update(number="{:,}".format, dollars=dollars, prose=prose, shorten=shorten)
        self._environment.filters.update(filters)

    def __call__(self, template: str, **values: Any) -> str:
        return showable(self._environment.get_template(f"{template}.html").render(values))


_GAP = "<!--gap-->"

fill = Templates("crewviz.render.page", counted=counted)


def fill_around(template: str, **values: Any) -> list[str]:
    """Fill one of the explorer's templates, and return the HTML before, between and after its gap markers.

    Filling copies all that passes through it several times, so what is large goes into a gap afterwards.
    """
    return fill(template, **values).split(_GAP)
