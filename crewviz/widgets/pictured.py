"""What a widget leaves for readers who have no kernel: in a saved notebook, as a PNG, and on the site."""

from __future__ import annotations

import base64
import os
from typing import Any

import anywidget
from markupsafe import Markup

from crewviz.render.assets import asset
from crewviz.render.site import BUILDING, PART
from crewviz.render.svg.figure import figure_svg
from crewviz.render.templating import Templates

_fill = Templates(__package__)


class PicturedWidget(anywidget.AnyWidget):
    def _still(self) -> dict[str, Any] | None:
        """The resting picture, as a plotly figure in plain data. None when there is nothing to draw yet."""
        raise NotImplementedError

    def _site_part(self) -> dict[str, Any] | None:
        """What the site's script needs to run it, with its `kind`. None when it cannot do without a kernel."""
        raise NotImplementedError

    def _repr_mimebundle_(self, **kwargs: Any) -> Any:
        if os.environ.get(BUILDING):
            part = self._site_part() or {"kind": "still"}
            return {PART: {**part, "picture": self._picture()}, "text/plain": repr(self)}, {}
        if not os.environ.get("CREWVIZ_STATIC"):
            return super()._repr_mimebundle_(**kwargs)
        if (still := self._still()) is None:
            return {"text/plain": repr(self)}, {}
        import plotly.graph_objects as go

        from crewviz.render.png import figure_png

        png = figure_png(go.Figure(still))
        return {"image/png": png, "text/plain": repr(self)}, {"image/png": {"width": still["layout"]["width"]}}

    def _ipython_display_(self) -> None:
        """JupyterLab would rather show a dead widget's error than a picture in its output, so ours is a second one."""
        from IPython.display import publish_display_data

        data, metadata = self._repr_mimebundle_()
        # The widget goes first, so that the browser need not wait for the picture.
        publish_display_data(data, metadata)  # type: ignore[no-untyped-call]
        if "application/vnd.jupyter.widget-view+json" in data and (picture := self._picture()):
            resting = _fill("resting", **picture, styles=Markup(asset("resting.css")))
            publish_display_data({"text/html": resting})  # type: ignore[no-untyped-call]

    def _picture(self) -> dict[str, Any] | None:
        if (still := self._still()) is None:
            return None
        return {
            "picture": base64.b64encode(figure_svg(still).encode()).decode(),
            "width": still["layout"]["width"],
            "description": repr(self).strip("<>"),
        }
