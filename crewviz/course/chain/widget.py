"""The widget that puts `forecast_chain` on sliders, to compare three wirings as a chain grows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import ipywidgets
import traitlets

from crewviz.course.chain.curves import Curve, chain_curves
from crewviz.course.chain.views import SLIDERS, chain_shell, chain_view, static_chain_figure
from crewviz.model.errors import InputError
from crewviz.model.limits import MAX_TASKS
from crewviz.model.price import Price
from crewviz.render.assets import widget_script
from crewviz.widgets.fallback import WidgetWithFallback
from crewviz.widgets.plotly_library import PlotlyLibrary

_EXAMPLE_PRICE = Price(input=3, output=15)
_STATIC_WIDTH = 900
_LIMITS = {
    "tasks": (1, MAX_TASKS),
    "summary_after": (1, MAX_TASKS),
    "summary_tokens": (1, 10**9),
    "base_tokens": (0, 10**9),
    "output_tokens": (0, 10**9),
    "runs_per_day": (0, 10**9),
}


def explore_chain(
    *,
    tasks: int = 8,
    base_tokens: int = 800,
    output_tokens: int = 500,
    summary_after: int = 4,
    summary_tokens: int = 200,
    price: Price = _EXAMPLE_PRICE,
    runs_per_day: int = 50,
) -> ChainExplorer:
    """Show how a chain's input grows under three wirings, on sliders. It needs no crew.

    The summary task comes after the first `summary_after` tasks. Each argument stays an attribute of the widget.

    >>> chain = crewviz.explore_chain(output_tokens=2000)
    >>> chain.tasks = 12
    """
    return ChainExplorer(
        tasks=tasks,
        base_tokens=base_tokens,
        output_tokens=output_tokens,
        summary_after=summary_after,
        summary_tokens=summary_tokens,
        price=price,
        runs_per_day=runs_per_day,
    )


class _Setting(traitlets.Any):
    """A trait that accepts any value, and sends every value through validation."""

    # Otherwise None would skip validation.
    allow_none = False


class ChainExplorer(WidgetWithFallback):
    """The widget that `explore_chain` returns. Set `presenting` to fill the window, in large type."""

    _esm = widget_script("chain")
    _shell = traitlets.Unicode(chain_shell()).tag(sync=True)
    _library = traitlets.Instance(PlotlyLibrary).tag(sync=True, **ipywidgets.widget_serialization)
    _view = traitlets.Dict().tag(sync=True)

    tasks = _Setting().tag(sync=True)
    base_tokens = _Setting().tag(sync=True)
    output_tokens = _Setting().tag(sync=True)
    summary_after = _Setting().tag(sync=True)
    summary_tokens = _Setting().tag(sync=True)
    runs_per_day = _Setting().tag(sync=True)
    price = _Setting()
    presenting = traitlets.Bool(False).tag(sync=True)

    def __init__(self, **settings: Any) -> None:
        super().__init__(
            _library=PlotlyLibrary.shared(), **{name: _check_setting(name, settings[name]) for name in settings}
        )
        self.observe(self._redraw, list(settings))

    def __repr__(self) -> str:
        return f"<ChainExplorer: {self.tasks} tasks, {self.output_tokens:,} tokens an answer>"

    def _static_figure(self) -> dict[str, Any]:
        figure = static_chain_figure(self._curves(), self._settings(), self.price)
        return {**figure, "layout": {**figure["layout"], "width": _STATIC_WIDTH}}

    def _settings(self) -> dict[str, int]:
        """Return each slider's current value, by name."""
        return {slider.name: getattr(self, slider.name) for slider in SLIDERS}

    @traitlets.validate("price", *_LIMITS)
    def _valid(self, proposal: Mapping[str, Any]) -> object:
        return _check_setting(proposal["trait"].name, proposal["value"])

    def _curves(self) -> tuple[Curve, ...]:
        return chain_curves(self.tasks, self.base_tokens, self.output_tokens, self.summary_after, self.summary_tokens)

    # As a default it is part of the opening state, which even a widget that starts late is given.
    @traitlets.default("_view")
    def _current_view(self) -> dict[str, Any]:
        """Return the figure and the table for the current settings."""
        return chain_view(self._curves(), self.price, self.runs_per_day)

    def _redraw(self, _: object) -> None:
        self._view = self._current_view()


def _check_setting(name: str, value: object) -> object:
    """Return `value` if it is allowed for the setting `name`. Otherwise raise `InputError`."""
    if name == "price":
        if not isinstance(value, Price):
            raise InputError(f"price must be a Price, such as Price(input=3, output=15); got {value!r:.60}.")
        return value
    least, most = _LIMITS[name]
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}; got {value!r:.60}.")
    return value
