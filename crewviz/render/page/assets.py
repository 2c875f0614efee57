"""The page's templates, script and styles, and plotly.js as the plotly package ships it."""

from __future__ import annotations

import gzip
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from crewviz.analysis.wording import counted
from crewviz.render.sentence import dollars, prose
from crewviz.render.theme import shorten, showable, task_colour

_EXPLORER = ("chart.js", "player.js", "panel.js", "explorer.js")
_SCRIPTS = {"library": (), "widget": _EXPLORER, "report": _EXPLORER}
_STYLES = ("explorer.css", "panel.css")


def fill(template: str, **values: Any) -> str:
    return showable(_environment().get_template(f"{template}.html").render(values))


def script(entry: str) -> str:
    """One module: the files that `entry` needs, which see each other's names, and then its own."""
    return "\n".join(map(_static, ("answers.js", *_SCRIPTS[entry], f"{entry}.js")))


def styles() -> str:
    return "\n".join(map(_static, _STYLES))


@cache
def packed_plotly() -> bytes:
    """plotly.js, gzipped to a third of its size. The script unpacks it."""
    return gzip.compress(get_plotlyjs().encode(), compresslevel=2, mtime=0)


def _static(name: str) -> str:
    return (files(__package__) / "static" / name).read_text(encoding="utf-8")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        number="{:,}".format, counted=counted, dollars=dollars, prose=prose, shorten=shorten, colour=task_colour
    )
    return environment
