"""What an explorer shows (a run, a folder of runs, or a crew), and the lists from which the reader picks one.

In a list, a button's `data-choose` is a position in the picker's `names`. A negative number asks for that page of the
list.
"""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from crewviz.analysis.flow_routes import Route
from crewviz.analysis.wording import listed
from crewviz.api.routes import every_route
from crewviz.api.run import Run, load_run
from crewviz.api.run_folders import RunFolder, is_run_folder
from crewviz.api.verbs import as_run
from crewviz.model.errors import InputError, LoadError
from crewviz.model.run_file import is_run_file
from crewviz.model.trace import Trace
from crewviz.render.templating import fill
from crewviz.render.theme import showable

_ASSUMPTIONS = ("tool_calls", "tool_result_tokens", "routes")
_RUNS_ON_A_PAGE = 12
# Each is a rehearsal that the reader waits for.
_MOST_ROUTES = 12


class ExplorerSource:
    """The arguments given to `explore`, with the run in view and the means to rehearse or pick another."""

    def __init__(self, source: object, inputs: Mapping[str, Any] | None, options: Mapping[str, Any]) -> None:
        self._crew_or_run = source
        self._options = dict(options)
        self.inputs = inputs
        self.picker: CrewPicker | RunPicker | None = None
        self.chosen: str | None = options.get("name")
        self.run: Run | None = None
        self._routes: list[Route] = []
        if isinstance(source, str | os.PathLike) and is_run_folder(source):
            if inputs or options:
                raise InputError("Saved runs take no inputs or rehearsal options. Drop them, or pass the crew's path.")
            self.picker, self.has_crew = RunPicker(RunFolder(source)), False
            return
        try:
            self.run = as_run(source, inputs, **options)
        except LoadError as error:
            # Importing the loader's own error class would import CrewAI, which a saved run must not.
            if not (choices := getattr(error, "choices", ())):
                raise
            self.picker = CrewPicker(choices)
        if isinstance(source, str | os.PathLike):
            # The kernel may change folder before the next rehearsal.
            self._crew_or_run = Path(source).expanduser().absolute()
        self.has_crew = not (
            isinstance(source, Run) or (isinstance(self._crew_or_run, Path) and is_run_file(self._crew_or_run))
        )

    @property
    def choices(self) -> list[str]:
        """The names of the crews or run files that the reader can pick from."""
        return self.picker.names if self.picker else []

    def crew_to_record(self) -> object:
        """Return the crew or path to kick off for real. Raise `InputError` if there is only a finished run."""
        if not self.has_crew:
            raise InputError("This explorer shows a finished run. Call explore with the crew itself to run it again.")
        return self._crew_or_run

    def choose(self, name: str) -> Run:
        """Load the run file, or rehearse the crew, that has this name, and make it the run in view."""
        if isinstance(self.picker, RunPicker):
            self.run = load_run(self.picker.folder.path / name)
        else:
            self.run = self._run_rehearsal(name, self.inputs)
        self.chosen = name
        return self.run

    def rehearse(self, inputs: Mapping[str, Any] | None) -> Run:
        """Rehearse the crew again with new inputs, and make the result the run in view."""
        self.run = self._run_rehearsal(self.chosen, inputs)
        self.inputs = inputs
        return self.run

    def rehearse_assuming(self, values: Mapping[str, str]) -> Run:
        """Rehearse again with the tool and route options set in the headline, and keep them for later rehearsals."""
        if "route" in values:
            route = self._routes[int(values["route"])]
            self.run, self._options["routes"] = Run(route.trace), dict(route.plan.labels)
            if len(values) == 1:
                return self.run
        options = {name: json.loads(values[name]) for name in _ASSUMPTIONS if name in values}
        if options.get("routes"):
            options["routes"] = {**(self._options.get("routes") or {}), **options["routes"]}
        self.run = self._run_rehearsal(self.chosen, self.inputs, **options)
        self._options |= options
        return self.run

    def routes_with(self, run: Run) -> Sequence[Route]:
        """Return the routes of a rehearsed Flow, with this run's first if it is new. Any other run has none."""
        if not (self.has_crew and run._trace.flows and run._trace.origin == "rehearsal"):
            return ()
        if all(route.trace is not run._trace for route in self._routes):
            self._routes = every_route(run, _MOST_ROUTES, keeps_steering=False)
        return self._routes

    def _run_rehearsal(self, name: str | None, inputs: Mapping[str, Any] | None, **options: Any) -> Run:
        """Return a new rehearsal with the stored options. A path is opened again, so that edits to its files show."""
        return as_run(self._crew_or_run, inputs, **self._options | options | ({} if name is None else {"name": name}))

    def input_fields(self) -> dict[str, str]:
        """Return the fields of the Inputs form: each placeholder and each input, with its value as text."""
        if self.run is None:
            return {}
        trace = self.run._trace
        if trace.flows:
            return {name: showable(_as_text(value)) for name, value in _inputs_of_flow(trace).items()}
        values = {name: trace.inputs.get(name, "") for name in (*trace.outline.placeholders, *trace.inputs)}
        return {
            name: "" if name in trace.missing_inputs else showable(_as_text(value)) for name, value in values.items()
        }

    def edited_inputs(self, edited: Mapping[str, str]) -> dict[str, Any]:
        """Return the inputs with the form's edits applied. `edited` maps a field's position to its new text.

        Inputs that were not edited keep their Python values.
        """
        inputs, names = dict(self.inputs or {}), list(self.input_fields())
        before = {**self.run._trace.state_defaults, **self.run.inputs} if self.run else {}
        for position, text in edited.items():
            name = names[int(position)]
            inputs[name] = text
            if not text:
                del inputs[name]
            elif not isinstance(before.get(name, ""), str):
                with suppress(ValueError):
                    inputs[name] = json.loads(text)
        return inputs


def _inputs_of_flow(trace: Trace) -> dict[str, Any]:
    """Return a Flow's inputs with their values: those given, and the fields that its steps read and do not fill."""
    steps, defaults = trace.flows[0].steps, trace.state_defaults
    written = {field for step in steps for field in step.writes}
    read = [field for step in steps for field in (*step.reads, *(defaults if step.reads_any else ()))]
    fields = {
        field: "" if (value := defaults.get(field)) is None else value
        for field in read
        # A field that a step may overwrite is still an input, if it begins with a text.
        if field != "id"
        and "." not in field
        and (field not in written or (defaults.get(field) and type(defaults[field]) is str))
    }
    return {**fields, **trace.inputs}


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


class CrewPicker:
    """The list of a project's crews, shown when the project has several."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)

    def html(self, page: int, chosen: str | None) -> str:
        """Return the list as HTML, with a button for each crew."""
        return fill("choice", choices=self.names)

    def back_link_html(self, chosen: str | None) -> str:
        """Return no link back to the list, because the Inputs panel switches between crews."""
        return ""

    def how_to_pick(self) -> str:
        """Return the sentence that tells the user how to pick a crew."""
        return f"Click one of {listed(self.names)}, or pass one to explore as `name`."


class RunPicker:
    """The paged list of the saved runs in a folder."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.names: list[str] = []
        """Files are only ever added, so that a button stays right while new runs arrive."""
        self._page = 1

    def html(self, page: int, chosen: str | None) -> str:
        """Return one page of the list as HTML, reading the folder again for new runs."""
        listing = self.folder.listing(page, _RUNS_ON_A_PAGE)
        self._page = listing.page
        self.names += [run.file for run in listing.runs if run.file not in self.names]
        return fill(
            "run_choice",
            folder=self.folder.path.name,
            listing=listing,
            last_page=-(-listing.total // _RUNS_ON_A_PAGE),
            position_of=self.names.index,
            chosen=chosen,
        )

    def back_link_html(self, chosen: str | None) -> str:
        """Return the link that leads from the chosen run back to its page of the list."""
        return fill("run_chosen", page=self._page, file=chosen)

    def how_to_pick(self) -> str:
        """Return the sentence that tells the user how to pick a run."""
        return f"Click a run, or open one of the files in {self.folder.path} with crewviz.load_run."
