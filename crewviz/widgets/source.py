"""What an explorer shows: a run, many runs, or a crew that it can rehearse again."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from crewviz.analysis.flow_routes import Route
from crewviz.api.routes import every_route
from crewviz.api.run import Run
from crewviz.api.run_sources import is_finished, refuse_options, several_runs
from crewviz.api.trial_result import Trial
from crewviz.api.verbs import as_run
from crewviz.model.errors import InputError, LoadError
from crewviz.model.trace import Trace
from crewviz.render.theme import showable

_ASSUMPTIONS = ("tool_calls", "tool_result_tokens", "routes")
# Each is a rehearsal that the reader waits for.
_MOST_ROUTES = 12


class ExplorerSource:
    """The arguments given to `explore`, with the run in view and the means to rehearse or pick another."""

    def __init__(self, source: object, inputs: Mapping[str, Any] | None, options: Mapping[str, Any]) -> None:
        if isinstance(source, Trial):
            source = source._runs or source.run
        self._crew_or_run = source
        self._options = dict(options)
        self.inputs = inputs
        self.choices: list[str] = []
        """The names of the crews to pick from, where a project has several."""
        self.chosen: str | None = options.get("name")
        self.run: Run | None = None
        self._routes: list[Route] = []
        if isinstance(source, str | os.PathLike):
            # The kernel may change folder before the next rehearsal.
            self._crew_or_run = Path(source).expanduser().absolute()
        self.runs = several_runs(source)
        if self.runs is not None:
            refuse_options(inputs or options)
            self.has_crew = False
            return
        try:
            self.run = as_run(source, inputs, **options)
        except LoadError as error:
            # Importing the loader's own error class would import CrewAI, which a saved run must not.
            if not (choices := getattr(error, "choices", ())):
                raise
            self.choices = list(choices)
        self.has_crew = not (isinstance(source, Run) or is_finished(self._crew_or_run))

    @property
    def can_reload(self) -> bool:
        return self.runs is not None and isinstance(self._crew_or_run, Path)

    def reload(self) -> None:
        """Read the folder of runs again."""
        self.runs = several_runs(self._crew_or_run) or self.runs

    def crew_to_record(self) -> object:
        """Return the crew or path to kick off for real. Raise `InputError` if there is only a finished run."""
        if not self.has_crew:
            raise InputError("This explorer shows a finished run. Call explore with the crew itself to run it again.")
        return self._crew_or_run

    def choose(self, name: str) -> Run:
        """Rehearse the crew that has this name, and make it the run in view."""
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
