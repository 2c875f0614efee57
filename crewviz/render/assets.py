"""Reads the scripts and styles in `frontend`, and plotly.js from the plotly package."""

from __future__ import annotations

import gzip
import re
from functools import cache
from importlib.resources import files

from plotly.offline import get_plotlyjs

_SHARED = ("plotly_loading.js", "elements.js", "keyboard.js", "presenting.js")
_EXPLORER = (
    *_SHARED,
    *("notices.js", "trail.js", "following.js", "assumptions.js", "stacks.js", "strip.js"),
    *("answers.js", "chart.js", "player.js", "panel.js", "explorer.js"),
)
_SCRIPTS = {"library": ("plotly_loading.js",), "widget": ("slow_start.js", *_EXPLORER)}
_STYLES = ("explorer.css", "panel.css", "runs.css", "flow.css", "following.css")
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./\w+\.js";$', re.MULTILINE)


def script(entry: str) -> str:
    """Return one JavaScript module: the files that `entry` needs, followed by `entry`'s own file."""
    return _joined(*_SCRIPTS.get(entry, _EXPLORER), f"{entry}.js")


def widget_script(name: str) -> str:
    """Return the module for a widget other than the explorer: the scripts that all share, then `name`'s own."""
    return _joined(*_SHARED, "slow_start.js", f"{name}.js")


def _joined(*names: str) -> str:
    """Join script files into one module, and drop the imports between them.

    A widget's script cannot import a file. The imports are there for the linters and the tests.
    """
    return _IMPORT.sub("", "\n".join(map(asset, names)))


def styles() -> str:
    """Return the explorer's style sheets, joined."""
    return "\n".join(map(asset, _STYLES))


@cache
def packed_plotly() -> bytes:
    """Return plotly.js, gzipped to a third of its size. The browser unpacks it."""
    return gzip.compress(get_plotlyjs().encode(), compresslevel=1, mtime=0)


def asset(name: str) -> str:
    """Return the text of a file in `frontend`."""
    return (files("crewviz.frontend") / name).read_text(encoding="utf-8")
