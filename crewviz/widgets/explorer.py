"""The explorer widget, which passes the script's requests to `render.page` and sends back the results."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import ipywidgets
import traitlets

from crewviz.analysis.cost import cost_report
from crewviz.analysis.wording import listed
from crewviz.api.run import Run
from crewviz.api.runs import Runs
from crewviz.api.verbs import record
from crewviz.model.errors import CrewvizError, InputError
from crewviz.render.assets import script, styles
from crewviz.render.figures import plain_figure
from crewviz.render.lenses import Lens, checked_lens
from crewviz.render.page.explorer_page import ExplorerPage
from crewviz.render.page.runs_page import RunsPage
from crewviz.render.page.what_if_panel import WhatIf
from crewviz.render.templating import fill
from crewviz.render.theme import shorten
from crewviz.widgets.fallback import WidgetWithFallback
from crewviz.widgets.plotly_library import PlotlyLibrary
from crewviz.widgets.source import ExplorerSource
from crewviz.widgets.throttle import throttled

_WIDTHS = range(280, 2400, 20)
_SECONDS_BETWEEN_UPDATES = 0.2
_STATIC_WIDTH = 960
_REPLACE_RECORDING = {
    "question": 'A new rehearsal replaces this real run. To keep it, first run explorer.run.save("run.json").',
    "yes": "Replace it",
    "no": "Keep it",
}


class Explorer(WidgetWithFallback):
    """The widget that `explore` returns. Its attributes can be set at any time, and follow the reader's clicks.

    Attributes:
        lens: `"all"`, `"context"`, `"pydantic"`, `"memory"`, `"callbacks"`, `"state"` or `"used"`.
        step: The position of the task in view, or None for the whole run.
        follow: The words in the Follow box.
        presenting: Whether it fills the window, in large type.
        price: A `Price`, or a dict of them by model, in place of the prices stored in the run.
        runs_per_day: For the monthly cost.
    """

    _esm = script("widget")
    _css = styles()
    _shell = traitlets.Unicode(fill("shell")).tag(sync=True)
    _library = traitlets.Instance(PlotlyLibrary).tag(sync=True, **ipywidgets.widget_serialization)
    # As one string: ipywidgets walks every value of a dict, at both ends, and a large crew's page has many.
    _page = traitlets.Dict().tag(sync=True, to_json=lambda page, _: json.dumps(page, separators=(",", ":")))
    _strip = traitlets.Unicode("[]").tag(sync=True)

    # The validators below check these, so that a bad value gets one of our own errors.
    # Colab's traitlets cannot subscript `TraitType`, so the types are in annotations.
    lens: traitlets.TraitType[Lens, Lens] = traitlets.TraitType("all").tag(sync=True)
    step = traitlets.Any(None, allow_none=True).tag(sync=True)
    follow: traitlets.TraitType[str, str] = traitlets.TraitType("").tag(sync=True)
    presenting = traitlets.Bool(False).tag(sync=True)
    runs_per_day: traitlets.TraitType[float, float] = traitlets.TraitType(50).tag(sync=True)
    price = traitlets.Any(None, allow_none=True)

    def __init__(self, source: ExplorerSource) -> None:
        self._source = source
        self._explorer_page: ExplorerPage | None = None
        self._runs_page: RunsPage | None = None
        self._what_if: WhatIf | None = None
        self._scene = "scene/760/full"
        self._rehearsed: Sequence[int] = ()
        super().__init__(_library=PlotlyLibrary.shared())
        self.on_msg(self._on_request)
        if source.runs is not None:
            self._show_runs(source.runs)
        elif source.run is not None:
            self._show(source.run)
        else:
            self._page = {"running": True, "choice": fill("choice", choices=source.choices)}
        if self._explorer_page:
            self.lens = self._explorer_page.opening_lens

    @property
    def run(self) -> Run:
        """The run in view."""
        if self._source.run is None:
            choices = listed(self._source.choices)
            raise InputError(f"Nothing has been picked yet. Click one of {choices}, or pass one to explore as `name`.")
        return self._source.run

    def record(self) -> Run:
        """Make a real kickoff, with real models and real costs, and follow it here as its calls happen.

        Show the explorer in one cell and call this in the next. It raises as `crewviz.record` does, and the run so
        far stays in view.
        """
        crew, show = self._source.crew_to_record(), self._show
        self.step = None
        try:
            with throttled(show, _SECONDS_BETWEEN_UPDATES) as follow:
                run = record(crew, self._source.inputs, on_update=follow, name=self._source.chosen)
        except BaseException as failure:
            if isinstance(partial := getattr(failure, "run", None), Run):
                show(partial)
            raise
        show(run)
        return run

    def to_html(self, path: str | os.PathLike[str], *, include_text: bool = True) -> None:
        """Write the run, or the strip's runs, as a report with this explorer's `price` and `runs_per_day`."""
        from crewviz.render.page.report import write_report

        write_report(
            self._runs_page or ExplorerPage(self.run._trace, self.price, self.runs_per_day), path, include_text
        )

    def __repr__(self) -> str:
        if self._source.run is None:
            return f"<Explorer: pick one of {shorten(', '.join(self._source.choices), 200)}>"
        return f"<Explorer of {self._source.runs or self.run!r}>"

    def _static_figure(self) -> dict[str, Any] | None:
        page = self._explorer_page
        return plain_figure(page.trace, "flow", self.lens, _STATIC_WIDTH, page.price, page.usage) if page else None

    @traitlets.validate("lens")
    def _valid_lens(self, proposal: Mapping[str, Any]) -> Lens:
        return checked_lens(proposal["value"])

    @traitlets.validate("follow")
    def _valid_follow(self, proposal: Mapping[str, Any]) -> str:
        if not isinstance(text := proposal["value"], str | None):
            raise InputError(f'follow takes the words to look for, such as "4471", or "" for none; got {text!r:.60}.')
        return text or ""

    @traitlets.validate("step")
    def _valid_step(self, proposal: Mapping[str, Any]) -> int | None:
        """Return the position of the task assigned to `step`, which may be given by name."""
        return None if proposal["value"] is None else self.run._position(proposal["value"])

    @traitlets.validate("price", "runs_per_day")
    def _valid_costing(self, proposal: Mapping[str, Any]) -> Any:
        """Return a new `price` or `runs_per_day`, after checking that the run can be costed with it."""
        name, value = proposal["trait"].name, proposal["value"]
        if name == "runs_per_day" and value is None:
            raise InputError("runs_per_day must be a number, 0 or more, such as 50; got None.")
        runs = self._source.runs
        checked: Any = runs._batches(value)[0].price_for(runs.typical._trace) if runs and name == "price" else value
        cost_report((runs.typical if runs else self.run)._sizes, **{name: checked})
        return value

    @traitlets.observe("price", "runs_per_day")
    def _reprice(self, change: Mapping[str, Any]) -> None:
        """Redraw the page after a change of `price` or `runs_per_day`, and keep the what-if edit."""
        if self._runs_page and self._source.runs and change["name"] == "price":
            self._show_runs(self._source.runs)
        elif self._explorer_page is not None and self._what_if is not None:
            self._runs_page = self._runs_page and self._runs_page.at_rate(self.runs_per_day)
            price = self._explorer_page.price if self._runs_page else self.price
            explorer_page = replace(self._explorer_page, price=price, runs_per_day=self.runs_per_day)
            self._publish(explorer_page, WhatIf(explorer_page, self._what_if))

    def _show(self, run: Run) -> None:
        """Make `run` the run in view, and send its page to the browser."""
        trace, has_crew = run._trace, self._source.has_crew
        # A real Flow may take other routes and fan out wider, so that its tasks no longer line up.
        if trace.origin == "rehearsal" and has_crew and not trace.flows:
            self._rehearsed = [task.input_tokens for task in trace.tasks]
        rehearsed = self._rehearsed if trace.origin == "recording" else ()
        explorer_page = ExplorerPage(
            trace,
            self.price,
            self.runs_per_day,
            rehearsed=rehearsed,
            can_rehearse=has_crew,
            can_forecast=True,
            routes=self._source.routes_with(run),
        )
        self._source.run = run
        if self.step is not None and self.step >= len(run.tasks):
            self.step = None
        self._publish(explorer_page, WhatIf(explorer_page, self._what_if))

    def _show_runs(self, runs: Runs) -> None:
        """Send the strip of runs, and open the run that was in view, or else the typical one."""
        in_view = self._runs_page.names[self._page["run"]] if self._runs_page else None
        self._runs_page = page = runs._page(self.price).at_rate(self.runs_per_day)
        self._strip = json.dumps(page.strip(can_refresh=self._source.can_reload), separators=(",", ":"))
        self._open(page.names.index(in_view) if in_view in page.names else page.opening_run)

    def _open(self, position: int) -> None:
        """Make one of the strip's runs the run in view."""
        assert self._runs_page is not None and self._source.runs is not None
        explorer_page = replace(self._runs_page.run_page(position), can_forecast=True)
        self._source.run, self.step = self._source.runs[position], None
        self._publish(explorer_page, WhatIf(explorer_page, self._what_if))

    def _publish(self, explorer_page: ExplorerPage, what_if: WhatIf) -> None:
        """Send a page to the browser, and keep the objects that answer the page's later requests.

        A small crew's panels go with the page, so that they can be read while the kernel is busy.
        """
        preloaded, tabs = [self._scene], []
        if explorer_page.trace.status == "running":
            started = range(len(explorer_page.trace.tasks)) if explorer_page.is_small else ()
            preloaded += [path for task in started for path in (f"prompt/{task}/first", f"calls/{task}")]
            # The kernel is busy with the run, so Follow cannot ask for the text to search.
            preloaded += ["corpus"] * explorer_page.is_small
        else:
            preloaded += explorer_page.panel_paths() if explorer_page.is_small else []
            tabs = [*["what-if"] * bool(explorer_page.trace.tasks), *["inputs"] * self._source.has_crew]
        page = explorer_page.page(preloaded, _WIDTHS, tabs)
        self._explorer_page, self._what_if, self._page = explorer_page, what_if, page

    def _on_request(self, _: object, request: Mapping[str, Any], buffers: object) -> None:
        """Reply to one request from the script, with the result or with an error message."""
        try:
            self.send({"id": request["id"], "answer": self._answer(request)})
        except CrewvizError as error:
            self.send({"id": request["id"], "error": shorten(str(error), 1000)})
        except Exception as error:
            self.send({"id": request["id"], "error": shorten(f"crewviz could not show this: {error!r}", 1000)})
            raise

    def _answer(self, request: Mapping[str, Any]) -> object:
        """Carry out one request from the script, and return the data for the reply.

        A request that would discard a recording gets a question back, until the reader confirms it.
        """
        source = self._source
        is_paid_for = source.has_crew and source.run is not None and source.run._trace.origin == "recording"
        if is_paid_for and request.keys() & {"choose", "rehearse", "assume"} and not request.get("confirmed"):
            return _REPLACE_RECORDING
        match request:
            case {"run": int(position)}:
                self._open(position)
            case {"refresh": _} if source.runs:
                source.reload()
                self._show_runs(source.runs)
            case {"choose": int(index)}:
                run = source.choose(source.choices[index])
                self.step = None
                self._show(run)
            case {"rehearse": edited}:
                self._show(source.rehearse(source.edited_inputs(edited)))
            case {"assume": values}:
                self._show(source.rehearse_assuming(values))
            case {"path": "inputs"}:
                return fill(
                    "inputs",
                    fields=source.input_fields(),
                    is_flow=bool(self.run.steps),
                    choices=source.choices,
                    chosen=source.chosen,
                )
            case {"path": str(path)} if self._explorer_page:
                self._scene = "/".join(path.split("/")[:3]) if path.startswith("scene/") else self._scene
                return self._explorer_page.answer(path)
            case {"what_if": arguments} if self._what_if:
                return self._what_if.view(**arguments)
        return None
