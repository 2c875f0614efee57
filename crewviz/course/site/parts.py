"""The IPython extension that makes each widget display as a part, in the kernel that runs a site's notebook.

A part is a widget's static picture, with the state that the site's script needs to run the widget without Python.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate
from typing import Any

import plotly.graph_objects as go
from IPython.display import publish_display_data

from crewviz.analysis.cost import cost_report
from crewviz.api.run import Run
from crewviz.course.chain.curves import chain_curves
from crewviz.course.chain.views import SLIDERS, chain_shell, chain_view
from crewviz.course.chain.widget import ChainExplorer
from crewviz.course.quiz.widget import Quiz
from crewviz.engine.patching.wrappers import always, wrap
from crewviz.model.costs import DAYS_PER_MONTH
from crewviz.model.price import Price
from crewviz.render.page.report import page_json
from crewviz.widgets.explorer import Explorer
from crewviz.widgets.fallback import WidgetWithFallback

PART = "application/vnd.crewviz.part+json"
"""The MIME type of the output that holds a part."""

PLOTLY = "application/vnd.plotly.v1+json"

_PHONE_WIDTH = 340
_EXPLORER_TRAITS = ("_shell", "lens", "step", "follow")
_MOST_TASKS = next(slider.most for slider in SLIDERS if slider.name == "tasks")
_LEAST_SIZES = {"base_tokens": 1, "output_tokens": 1, "summary_tokens": 1}


def load_ipython_extension(shell: Any) -> None:
    """Make this kernel display each crewviz widget as a part, in place of a live widget."""
    shell.display_formatter.ipython_display_formatter.for_type(WidgetWithFallback, _display_part)
    shell.display_formatter.ipython_display_formatter.for_type(go.Figure, _display_figure)
    Run.figure = wrap(Run.figure, always, _figure_with_narrow_form)  # type: ignore[method-assign]


def _figure_with_narrow_form(_: object, draw: Callable[..., go.Figure], *args: Any, **options: Any) -> go.Figure:
    """Return `Run.figure`'s result, and keep on it the same figure for a phone. Its text is laid out for one width."""
    figure = draw(*args, **options)
    figure._forms = figure.to_json(), draw(*args, **{**options, "width": _PHONE_WIDTH}).to_json()
    return figure


def _display_figure(figure: go.Figure) -> None:
    """Publish a plotly figure, with its form for a phone if it is a run's and the notebook has not changed it."""
    text = figure.to_json()
    as_drawn, narrow = getattr(figure, "_forms", ("", ""))
    data = {**json.loads(text), "narrow": json.loads(narrow) if text == as_drawn else None}
    publish_display_data({PLOTLY: data})  # type: ignore[no-untyped-call]


def _display_part(widget: WidgetWithFallback) -> None:
    """Publish a widget's part. A widget that cannot run without a kernel gives only its picture."""
    part = {**(_part_for(widget) or {"kind": "still"}), "picture": widget._static_picture()}
    publish_display_data({PART: part, "text/plain": repr(widget)})  # type: ignore[no-untyped-call]


def _part_for(widget: WidgetWithFallback) -> dict[str, Any] | None:
    """Return the `kind` and `state` that the site's script needs to run a widget, or None if it needs a kernel."""
    if isinstance(widget, Explorer):
        return _explorer_part(widget)
    if isinstance(widget, ChainExplorer):
        return _chain_part(widget._settings(), widget.price)
    if isinstance(widget, Quiz):
        return {"kind": "quiz", "state": widget.get_state(["_shell", "_sheet"])}
    return None


def _explorer_part(explorer: Explorer) -> dict[str, Any] | None:
    """Return the report's page, opened at the explorer's lens and step, or None if no run has been picked."""
    if (page := explorer._explorer_page) is None:
        return None
    data = json.loads(page_json(explorer._runs_page or page))
    return {"kind": "explorer", "state": {**explorer.get_state(_EXPLORER_TRAITS), "page": data}}


def _chain_part(settings: Mapping[str, int], price: Price) -> dict[str, Any] | None:
    """Return the data from which the site computes the chain at any slider position, or None if it cannot.

    At one price, each figure is a straight line in each of the three sizes, and a short chain is the start of a long
    one. So the page needs only the longest chain at the least sizes, and what one more token of each size adds.
    """
    if price.tiers or max(settings["tasks"], settings["summary_after"]) > _MOST_TASKS:
        return None
    lengths = range(1, _MOST_TASKS + 1)
    sums = {
        "least": _LEAST_SIZES,
        "daysPerMonth": DAYS_PER_MONTH,
        "byLength": [chain_view(chain_curves(length, summary_after=1, **_LEAST_SIZES), price, 0) for length in lengths],
        "bySummary": [
            {
                "least": list(_chain_series(after, _LEAST_SIZES, price)),
                **{name: list(_chain_series(after, {**_LEAST_SIZES, name: 2}, price)) for name in _LEAST_SIZES},
            }
            for after in lengths
        ],
    }
    return {"kind": "chain", "state": {**settings, "_shell": chain_shell(), "sums": sums}}


def _chain_series(summary_after: int, sizes: Mapping[str, int], price: Price) -> Iterator[dict[str, list[float]]]:
    """Yield, for each wiring, its tokens per task, total tokens and cost at each length of chain."""
    for curve in chain_curves(_MOST_TASKS, summary_after=summary_after, **sizes):
        spent = accumulate(charge.cost or 0 for charge in cost_report(curve.sizes, price).tasks)
        costs = [cost for cost, task in zip(spent, curve.sizes.tasks, strict=True) if task.original is not None]
        yield {"perTask": list(curve.per_task), "totals": list(curve.totals), "costs": costs}
