"""What an explorer is looking at: a finished run, a folder of them, or a crew that it can rehearse again."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from crewviz.api.run import Run
from crewviz.api.run_files import load_run
from crewviz.api.run_folders import RunFolder, is_run_folder
from crewviz.api.verbs import as_run
from crewviz.model.errors import InputError, LoadError
from crewviz.model.run_file import is_run_file
from crewviz.render.theme import showable
from crewviz.widgets.pickers import CrewPicker, RunPicker

_ASSUMPTIONS = ("tool_calls", "tool_result_tokens", "routes")


class Explored:
    def __init__(self, source: object, inputs: Mapping[str, Any] | None, options: Mapping[str, Any]) -> None:
        self._source = source
        self._options = dict(options)
        self.inputs = inputs
        self.picker: CrewPicker | RunPicker | None = None
        self.chosen: str | None = options.get("name")
        self.run: Run | None = None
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
            self._source = Path(source).expanduser().absolute()
        self.has_crew = not (isinstance(source, Run) or (isinstance(self._source, Path) and is_run_file(self._source)))

    @property
    def choices(self) -> list[str]:
        return self.picker.names if self.picker else []

    def live_crew(self) -> object:
        """What to kick off for real."""
        if not self.has_crew:
            raise InputError("This explorer shows a finished run. Call explore with the crew itself to run it again.")
        return self._source

    def choose(self, name: str) -> Run:
        if isinstance(self.picker, RunPicker):
            self.run = load_run(self.picker.folder.path / name)
        else:
            self.run = self._rehearsal(name, self.inputs)
        self.chosen = name
        return self.run

    def rehearse(self, inputs: Mapping[str, Any] | None) -> Run:
        self.run = self._rehearsal(self.chosen, inputs)
        self.inputs = inputs
        return self.run

    def assume(self, values: Mapping[str, str]) -> Run:
        """Rehearse again with the headline's settings. They hold for later rehearsals too."""
        options = {name: json.loads(values[name]) for name in _ASSUMPTIONS if name in values}
        if options.get("routes"):
            options["routes"] = {**(self._options.get("routes") or {}), **options["routes"]}
        self.run = self._rehearsal(self.chosen, self.inputs, **options)
        self._options |= options
        return self.run

    def _rehearsal(self, name: str | None, inputs: Mapping[str, Any] | None, **options: Any) -> Run:
        """A path is opened afresh each time, so that an edited file shows."""
        return as_run(self._source, inputs, **self._options | options | ({} if name is None else {"name": name}))

    def fields(self) -> dict[str, str]:
        """The form's fields: each placeholder and each input, with its value as text."""
        if self.run is None:
            return {}
        trace = self.run._trace
        values = {name: trace.inputs.get(name, "") for name in (*trace.outline.placeholders, *trace.inputs)}
        return {
            name: "" if name in trace.missing_inputs else showable(_as_text(value)) for name, value in values.items()
        }

    def inputs_with(self, edited: Mapping[str, str]) -> dict[str, Any]:
        """The inputs after the form's edits, which are keyed by position. Other inputs keep their Python values."""
        inputs, names = dict(self.inputs or {}), list(self.fields())
        before = self.run.inputs if self.run else {}
        for position, text in edited.items():
            name = names[int(position)]
            inputs[name] = text
            if not text:
                del inputs[name]
            elif not isinstance(before.get(name, ""), str):
                with suppress(ValueError):
                    inputs[name] = json.loads(text)
        return inputs


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
