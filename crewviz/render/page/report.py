"""The explorer as one HTML file that needs no kernel and no network."""

from __future__ import annotations

import base64
import json
import os
from pathlib import Path

from markupsafe import Markup

from crewviz.analysis.billing import Pricing
from crewviz.model.atomic_write import write_atomically
from crewviz.model.errors import InputError
from crewviz.model.run_file import refuse_to_replace_a_run
from crewviz.model.trace import Trace
from crewviz.render.assets import packed_plotly, script, styles
from crewviz.render.page.explorer_page import ExplorerPage
from crewviz.render.page.redaction import findings_without_text, sizes_without_text, without_text
from crewviz.render.picture.board import MOST_WITH_EVERY_ARC
from crewviz.render.picture.stacks import stacked
from crewviz.render.templating import fill_around
from crewviz.render.theme import showable

_WIDTHS = (320, 440, 560, 680, 800, 920, 1040)
_WIDTHS_OF_A_LARGE_CREW = (440, 840)
_WIDTHS_OF_AN_OPEN_STACK = (440, 800)


def write_report(
    trace: Trace, path: str | os.PathLike[str], include_text: bool, price: Pricing = None, runs_per_day: float = 50
) -> None:
    """Write the explorer for a run to `path`, as one HTML file that needs no network."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be a file's path, such as 'report.html', not {type(path).__name__}.")
    if not isinstance(include_text, bool):
        raise InputError(f"include_text must be True or False; got {include_text!r:.60}.")
    refuse_to_replace_a_run(path)
    content = _build_report(trace, include_text, price, runs_per_day)
    try:
        write_atomically(Path(path).expanduser(), content)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(
            f"The report cannot be written to {path}: {reason}. Name a file in a writable folder."
        ) from error


def _build_report(trace: Trace, include_text: bool, price: Pricing, runs_per_day: float) -> bytes:
    """Return the bytes of the report's HTML file."""
    if include_text:
        explorer_page = ExplorerPage(trace, price, runs_per_day)
    else:
        bare = without_text(trace)
        sizes = sizes_without_text(trace, bare)
        explorer_page = ExplorerPage(
            bare, price, runs_per_day, has_text=False, checked=findings_without_text(trace, price), measured=sizes
        )
    before, after = fill_around(
        "report",
        title=explorer_page.trace.outline.name,
        plotly=base64.b64encode(packed_plotly()).decode(),
        script=Markup(script("report")),
        styles=Markup(styles()),
    )
    return b"".join((before.encode(), page_json(explorer_page), after.encode()))


def page_json(explorer_page: ExplorerPage) -> bytes:
    """Return every scene and panel that a page with no kernel can ask for, as JSON that is safe in a `<script>`."""
    widths = _WIDTHS if len(stacked(explorer_page.board).columns) <= MOST_WITH_EVERY_ARC else _WIDTHS_OF_A_LARGE_CREW
    scenes = [*(f"scene/{width}/full" for width in widths), *(f"scene/{width}/compact" for width in widths[-3:])]
    scenes += [
        f"scene/{width}/full/{step}" for step in explorer_page.fanned_steps for width in _WIDTHS_OF_AN_OPEN_STACK
    ]
    paths = [*scenes, *explorer_page.panel_paths(), *["corpus"] * explorer_page.has_text]
    page = explorer_page.page(paths, widths, follow_links=True)
    data = showable(json.dumps(page, ensure_ascii=False, separators=(",", ":"))).encode()
    # No tag can open inside the JSON, so no text can end its <script> element.
    return data.replace(b"<", b"\\u003c")
