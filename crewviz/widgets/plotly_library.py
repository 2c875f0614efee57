"""A hidden widget that sends plotly.js to the browser, once for all the widgets of a notebook.

As state it reaches the page once, arrives even while the kernel is busy, and comes back after a reload.
"""

from __future__ import annotations

import threading

import anywidget
import traitlets

from crewviz.render.assets import packed_plotly, script

# `marimo run` serves all its visitors from one process, each on a thread of their own.
_session = threading.local()


class PlotlyLibrary(anywidget.AnyWidget):
    """The hidden widget whose state is plotly.js, gzipped."""

    _esm = script("library")
    packed = traitlets.Bytes().tag(sync=True)

    @classmethod
    def shared(cls) -> PlotlyLibrary:
        """Return this thread's instance, and create one if there is none or it has been closed."""
        library: PlotlyLibrary | None = getattr(_session, "library", None)
        if library is None or library.comm is None:
            library = _session.library = cls(packed=packed_plotly())
        return library
