"""The explorer as one HTML file that needs no kernel and no network."""

from __future__ import annotations

import base64
import gzip
import json
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from markupsafe import Markup

from crewviz.model.atomic_write import write_atomically
from crewviz.model.errors import InputError
from crewviz.model.run_file import refuse_to_replace_a_run
from crewviz.render.assets import packed_plotly, script, styles
from crewviz.render.page.explorer_page import ExplorerPage
from crewviz.render.page.redaction import findings_without_text, sizes_without_text, without_text
from crewviz.render.page.runs_page import RunsPage
from crewviz.render.picture.board import MOST_WITH_EVERY_ARC
from crewviz.render.picture.stacks import stacked
from crewviz.render.templating import fill_around
from crewviz.render.theme import showable

_WIDTHS = (320, 440, 560, 680, 800, 920, 1040)
_WIDTHS_OF_A_LARGE_CREW = (440, 840)
_WIDTHS_OF_AN_OPEN_STACK = (440, 800)
_WIDTHS_OF_ONE_AMONG_MANY = (440, 800)
MOST_RUNS_HELD = 1_000


def write_report(shown: ExplorerPage | RunsPage, path: str | os.PathLike[str], include_text: bool) -> None:
    """Write the explorer for one run or many to `path`, as one HTML file that needs no network."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be a file's path, such as 'report.html', not {type(path).__name__}.")
    if not isinstance(include_text, bool):
        raise InputError(f"include_text must be True or False; got {include_text!r:.60}.")
    refuse_to_replace_a_run(path)
    content = _build_report(shown, include_text)
    try:
        write_atomically(Path(path).expanduser(), content)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(
            f"The report cannot be written to {path}: {reason}. Name a file in a writable folder."
        ) from error


def _build_report(shown: ExplorerPage | RunsPage, include_text: bool) -> bytes:
    """Return the bytes of the report's HTML file."""
    first = shown.run_page(shown.opening_run) if isinstance(shown, RunsPage) else shown
    before, after = fill_around(
        "report",
        title=(first.trace if include_text else without_text(first.trace)).outline.name,
        plotly=base64.b64encode(packed_plotly()).decode(),
        script=Markup(script("report")),
        styles=Markup(styles()),
    )
    return b"".join((before.encode(), page_json(shown, include_text), after.encode()))


def page_json(shown: ExplorerPage | RunsPage, include_text: bool = True) -> bytes:
    """Return every scene and panel that a page with no kernel can ask for, as JSON that is safe in a `<script>`."""
    if isinstance(shown, ExplorerPage):
        data = _page_data(shown, include_text)
    else:
        data = _page_data(shown.run_page(shown.opening_run), include_text)
        packed = {
            run: base64.b64encode(gzip.compress(_as_json(page), 6, mtime=0)).decode()
            for run in _runs_to_hold(shown)
            for page in [_page_data(shown.run_page(run), include_text, _WIDTHS_OF_ONE_AMONG_MANY)]
        }
        data |= {"strip": shown.strip(include_text), "packedRuns": packed}
    # No tag can open inside the JSON, so no text can end its <script> element.
    return _as_json(data).replace(b"<", b"\\u003c")


def _runs_to_hold(shown: RunsPage) -> list[int]:
    """Return the runs that a report holds whole: the typical ones, those that stand out, and then the newest."""
    typical = (group[batch.typical] for group, batch in zip(shown.groups, shown.batches, strict=True))
    return list(dict.fromkeys([*typical, *shown.odd, *reversed(range(len(shown.names)))]))[:MOST_RUNS_HELD]


def _as_json(data: dict[str, Any]) -> bytes:
    return showable(json.dumps(data, ensure_ascii=False, separators=(",", ":"))).encode()


def _page_data(page: ExplorerPage, include_text: bool, widths: Sequence[int] = ()) -> dict[str, Any]:
    """Return one run's page with all its parts, drawn at these widths or else at all that suit it."""
    page = replace(page, can_rehearse=False, can_forecast=False)
    page = page if include_text else _without_text(page)
    scenes = [f"scene/{width}/full" for width in widths]
    if not widths:
        widths = _WIDTHS if len(stacked(page.board).columns) <= MOST_WITH_EVERY_ARC else _WIDTHS_OF_A_LARGE_CREW
        scenes = [*(f"scene/{width}/full" for width in widths), *(f"scene/{width}/compact" for width in widths[-3:])]
    scenes += [f"scene/{width}/full/{step}" for step in page.fanned_steps for width in _WIDTHS_OF_AN_OPEN_STACK]
    return page.page([*scenes, *page.panel_paths(), *["corpus"] * page.has_text], widths, follow_links=True)


def _without_text(page: ExplorerPage) -> ExplorerPage:
    """Return the page of a run's redacted copy, with what only the text can tell worked out beforehand."""
    bare, evidence = without_text(page.trace), page.usage.evidence
    return replace(
        page,
        trace=bare,
        has_text=False,
        checked=findings_without_text(page.trace, page.price, evidence),
        measured=sizes_without_text(page.trace, bare),
        evidence=evidence,
        routes=(),
    )
