"""The picture that a widget leaves in a saved notebook, for readers who have no kernel."""

from __future__ import annotations

import base64
import os
from typing import Any

import anywidget
from markupsafe import Markup

from crewviz.render.assets import asset
from crewviz.render.svg.figure import figure_svg
from crewviz.render.templating import Templates

_fill = Templates(__package__)


class WidgetWithFallback(anywidget.AnyWidget):
    """A widget that also displays a static picture of itself. With `CREWVIZ_STATIC` set, it displays only a PNG."""

    def _static_figure(self) -> dict[str, Any] | None:
        """Return the static picture as a plotly figure in plain data, or None if there is nothing to draw yet."""
        raise NotImplementedError

    def _repr_mimebundle_(self, **kwargs: Any) -> Any:
        """Return the live widget's output, or a PNG when `CREWVIZ_STATIC` is set."""
        if not os.environ.get("CREWVIZ_STATIC"):
            return super()._repr_mimebundle_(**kwargs)
        if (figure := self._static_figure()) is None:
            return {"text/plain": repr(self)}, {}
        import plotly.graph_objects as go

        from crewviz.render.figures import figure_png

        png = figure_png(go.Figure(figure))
        return {"image/png": png, "text/plain": repr(self)}, {"image/png": {"width": figure["layout"]["width"]}}

    def _ipython_display_(self) -> None:
        """Display the live widget, then its static picture as a second output.

        Given both in one output, JupyterLab would show a dead widget's error and not the picture.
        """
        from IPython.display import publish_display_data

        data, metadata = self._repr_mimebundle_()
        if is_live := "application/vnd.jupyter.widget-view+json" in data:
            # An untrusted notebook drops the widget, and would otherwise show its plain text above the picture.
            data = {**data, "text/html": "<!-- A widget. Its picture follows. -->"}
        # The widget goes first, so that the browser need not wait for the picture.
        publish_display_data(data, metadata)  # type: ignore[no-untyped-call]
        if is_live and (picture := self._static_picture()):
            resting = _fill("resting", **picture, styles=Markup(asset("resting.css")))
            publish_display_data({"text/html": resting})  # type: ignore[no-untyped-call]

    def _static_picture(self) -> dict[str, Any] | None:
        """Return the static figure as base64 SVG, with its width and alt text, or None if there is no figure."""
        if (figure := self._static_figure()) is None:
            return None
        return {
            "picture": base64.b64encode(figure_svg(figure).encode()).decode(),
            "width": figure["layout"]["width"],
            "description": repr(self).strip("<>"),
        }
