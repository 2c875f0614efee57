"""The `explore` function. This module imports little, so that plotly.js is sent to the browser at once."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from crewviz.widgets.plotly_library import PlotlyLibrary

if TYPE_CHECKING:
    from crewviz.widgets.explorer import Explorer


def explore(crew_or_run: object, inputs: Mapping[str, Any] | None = None, **rehearsal_options: Any) -> Explorer:
    """Show what each task is told, in a notebook. A crew is rehearsed first, which needs no key and costs nothing.

    `crew_or_run` is any kind of crew, a project's path, a `Run` or its file, many runs (`Runs`, a list or a
    folder), or a `Trial`. The options are `rehearse`'s. A kickoff that fails is shown as far as it got.

    >>> explorer = crewviz.explore(crew, {"topic": "tides"}, outputs={"research": 1800})
    >>> explorer.lens = "context"
    >>> explorer.run.task("research").output_tokens
    1800
    """
    # The browser takes over a second to start plotly.js, and can do so while the rest is imported and rehearsed.
    PlotlyLibrary.shared()
    from crewviz.widgets.explorer import Explorer
    from crewviz.widgets.source import ExplorerSource

    return Explorer(ExplorerSource(crew_or_run, inputs, rehearsal_options))
