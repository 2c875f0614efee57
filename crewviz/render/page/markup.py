"""Fills the page's templates."""

from typing import Any

from crewviz.analysis.wording import counted
from crewviz.render.templating import Templates

_GAP = "<!--gap-->"

fill = Templates(__package__, counted=counted)


def fill_around(template: str, **values: Any) -> list[str]:
    """The HTML before, between and after a template's gaps.

    Filling copies all that passes through it several times, so what is large goes into a gap afterwards.
    """
    return fill(template, **values).split(_GAP)
