"""A figure as a PNG, for notebooks that are read without a kernel."""

from __future__ import annotations

import plotly.graph_objects as go

from crewviz.model.errors import CrewvizError

PIXEL_RATIO = 1.5


def figure_png(figure: go.Figure) -> bytes:
    """Export a figure as a PNG with kaleido, for notebooks that are read without a kernel."""
    try:
        import kaleido  # type: ignore[import-untyped]
    except ImportError as error:
        raise CrewvizError("Static pictures need kaleido and Chrome. Install them, or unset CREWVIZ_STATIC.") from error
    options = {"format": "png", "scale": PIXEL_RATIO, "width": figure.layout.width, "height": figure.layout.height}
    # Left on, MathJax would be fetched from the network.
    png: bytes = kaleido.calc_fig_sync(figure, opts=options, kopts={"mathjax": False})
    return png
