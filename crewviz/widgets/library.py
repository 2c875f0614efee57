"""plotly.js as the state of one hidden widget, which all explorers refer to.

As state it reaches the page once, arrives even while the kernel is busy, and comes back after a reload.
"""

from __future__ import annotations

import anywidget
import traitlets

from crewviz.render.assets import packed_plotly, script


class PlotlyLibrary(anywidget.AnyWidget):
    _esm = script("library")
    packed = traitlets.Bytes().tag(sync=True)
    _shared: PlotlyLibrary | None = None

    @classmethod
    def shared(cls) -> PlotlyLibrary:
        if cls._shared is None or cls._shared.comm is None:
            cls._shared = cls(packed=packed_plotly())
        return cls._shared
