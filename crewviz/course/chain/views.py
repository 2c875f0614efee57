"""The figure, table and sliders that show a growing chain under three wirings."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from markupsafe import Markup

from crewviz.analysis.cost import cost_report
from crewviz.analysis.wording import dollars
from crewviz.course.chain.curves import Curve
from crewviz.model.price import Price
from crewviz.render.assets import asset
from crewviz.render.results.page import number, times
from crewviz.render.templating import Templates
from crewviz.render.theme import GRID, MUTED, TASK_COLOURS, TRANSPARENT, base_layout, escape_label, plot_config


class Slider(NamedTuple):
    """One slider: the widget attribute that it sets, its label and its range."""

    name: str
    label: str
    least: int
    most: int
    step: int


SLIDERS = (
    Slider("tasks", "Tasks", 1, 30, 1),
    Slider("base_tokens", "Tokens in a task's own prompt", 0, 4_000, 50),
    Slider("output_tokens", "Tokens in each answer", 0, 4_000, 50),
    Slider("summary_after", "Summary after task", 1, 29, 1),
    Slider("summary_tokens", "Tokens in the summary", 50, 2_000, 50),
    Slider("runs_per_day", "Runs a day", 0, 1_000, 10),
)

_HEIGHT = 340

# A dash and a marker for each wiring as well as a colour.
_STYLES = (
    (TASK_COLOURS[0], "dash", "circle", "●"),
    (TASK_COLOURS[1], "solid", "diamond", "◆"),
    (TASK_COLOURS[2], "solid", "square", "■"),
)
_MOST_MARKERS = 25

_fill = Templates(__package__, number=number, times=times)


def _figure(curves: Sequence[Curve]) -> dict[str, Any]:
    """Plot each curve's input tokens per task and per run, and return the plotly figure as plain data."""
    lengths = list(range(1, len(curves[0].totals) + 1))
    traces = [
        {
            "type": "scatter",
            "name": curve.name,
            "x": lengths,
            "y": list(values),
            "xaxis": f"x{panel}",
            "yaxis": f"y{panel}",
            "mode": "lines+markers" if len(lengths) <= _MOST_MARKERS else "lines",
            "line": {"color": colour, "dash": dash, "width": 2.5},
            "marker": {"symbol": symbol, "size": 7},
            "zorder": int(dash != "solid"),
            "legendgroup": curve.name,
            "showlegend": not panel,
            "hovertemplate": "%{y:,} tokens<extra>%{fullData.name}</extra>",
        }
        for curve, (colour, dash, symbol, _) in zip(curves, _STYLES, strict=True)
        for panel, values in (("", curve.per_task), ("2", curve.totals))
    ]
    x_axis = {"dtick": max(1, len(lengths) // 8), "showgrid": False, "zeroline": False, "fixedrange": True}
    y_axis = {
        "rangemode": "tozero",
        "tickformat": "~s",
        "ticklabelstandoff": 4,
        "gridcolor": GRID,
        "zerolinecolor": GRID,
        "fixedrange": True,
    }
    titles = (("Input tokens per task", 0), ("Input tokens per run", 0.55))
    layout = base_layout(
        height=_HEIGHT,
        margin={"l": 52, "r": 16, "t": 36, "b": 76},
        xaxis={**x_axis, "domain": [0, 0.45], "title": _axis_title("Place in the chain")},
        xaxis2={**x_axis, "domain": [0.55, 1], "anchor": "y2", "title": _axis_title("Number of tasks")},
        yaxis=y_axis,
        yaxis2={**y_axis, "anchor": "x2"},
        legend={"orientation": "h", "x": 0, "y": -0.2, "yanchor": "top"},
        annotations=[_caption(f"<b>{text}</b>", x, 1.04) for text, x in titles],
    )
    return {"data": traces, "layout": layout}


def static_chain_figure(curves: Sequence[Curve], settings: Mapping[str, int], price: Price) -> dict[str, Any]:
    """Return the chain's figure with its settings and costs written in, for a page that has no sliders."""
    figure, runs_per_day = _figure(curves), settings["runs_per_day"]
    for trace, curve in zip(figure["data"][::2], curves, strict=True):
        month = dollars(cost_report(curve.sizes, price, runs_per_day).per_month)
        trace["name"] = escape_label(f"{curve.name}: {month} a month", 80)
    sizes = (
        "Prompts of {base_tokens:,} tokens, answers of {output_tokens:,}, and a summary of {summary_tokens:,} "
        "after task {summary_after}  · "
    ).format_map(settings)
    layout = figure["layout"]
    layout["annotations"].append(
        _caption(escape_label(f"{sizes} {_price_note(price, runs_per_day)}", 200), 0, 1.17, MUTED)
    )
    layout.update(height=_HEIGHT + 34, margin={**layout["margin"], "t": 70})
    return figure


def chain_view(curves: Sequence[Curve], price: Price, runs_per_day: float) -> dict[str, Any]:
    """Return what the widget draws below its sliders: the figure, and a table of costs that is also the legend."""
    figure = _figure(curves)
    layout = figure["layout"]
    layout.update(paper_bgcolor=TRANSPARENT, showlegend=False, margin={**layout["margin"], "b": 48})
    rows = [
        (curve.name, colour, glyph, cost_report(curve.sizes, price, runs_per_day))
        for curve, (colour, _, _, glyph) in zip(curves, _STYLES, strict=True)
    ]
    table = _fill("table", rows=rows, terms=_price_note(price, runs_per_day))
    return {"figure": figure, "config": plot_config(), "table": table}


def chain_shell() -> str:
    """Return the widget's fixed HTML: the sliders, and empty places for the figure and the table."""
    return _fill("shell", sliders=SLIDERS, styles=Markup(asset("results.css") + asset("chain.css")))


def _price_note(price: Price, runs_per_day: float) -> str:
    """Return the sentence that states the runs a day and the price behind the costs."""
    rates = f"${number(price.input)} in and ${number(price.output)} out"
    return f"{number(runs_per_day)} runs a day at {rates} per million tokens."


def _axis_title(text: str) -> dict[str, Any]:
    return {"text": text, "font": {"size": 12, "color": MUTED}, "standoff": 8}


def _caption(text: str, x: float, y: float, colour: str | None = None) -> dict[str, Any]:
    """Return a plotly annotation at (x, y), given as fractions of the plotting area."""
    place = {"xref": "paper", "yref": "paper", "x": x, "y": y, "xanchor": "left", "yanchor": "bottom"}
    return {"text": text, "showarrow": False, **place, **({"font": {"color": colour}} if colour else {})}
