"""Fills the page's templates."""

from typing import Any

from crewviz.analysis.wording import counted
from crewviz.render.templating import Templates

_GAP = "<!--gap-->"

fill = Templates("crewviz.render.page", counted=counted)


def fill_around(template: str, **values: Any) -> list[str]:
    """Fill one of the explorer's templates, and return the HTML before, between and after its gap markers.

    Filling copies all that passes through it several times, so what is large goes into a gap afterwards.
    """
    return fill(template, **values).split(_GAP)
