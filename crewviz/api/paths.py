"""Reads or rehearses a project on disk, in a worker process."""

from __future__ import annotations

import operator
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, SupportsIndex

from crewviz.analysis.attribution.attribute import attribute
from crewviz.analysis.tool_use import checked_setting
from crewviz.api.live_runs import collect_rehearsal
from crewviz.api.run import Run
from crewviz.engine.plain_values import plain
from crewviz.loading.find.extent import extent_of
from crewviz.loading.find.pins import version_caveat
from crewviz.loading.find.survey import existing_path
from crewviz.loading.process.client import UnusableInterpreter, run_in_worker
from crewviz.loading.process.interpreter import OWN_PYTHON, find_project_python, resolve_python
from crewviz.loading.process.messages import Job, WorkResult
from crewviz.model import capture
from crewviz.model.errors import LoadError
from crewviz.model.flow import FlowOutline
from crewviz.model.flow_capture import FlowStarted
from crewviz.model.outline import CrewOutline
from crewviz.model.rehearsal_options import RehearsalOptions

StrPath = str | os.PathLike[str]


class ProjectPath:
    """A crew or a Flow that is given as a path, with the Python interpreter that opens it."""

    def __init__(self, path: StrPath, name: str | None = None, python: object = None) -> None:
        self._job = Job(existing_path(path), name)
        self._extent = extent_of(self._job.path, name)
        self._folders = self._extent.folders
        self._named_python = None if python is None else resolve_python(python)
        self._events: list[capture.Event] = []
        self._notes: list[str] = []
        self._uses_own_crewai = False

    def outline(self) -> tuple[CrewOutline | FlowOutline, tuple[str, ...]]:
        """Return what the crew or Flow declares, and the loader's notes on how it was read."""
        done = self._run_job(self._job)
        if done.outline is None:
            raise done.failure() or LoadError("The crew could not be read.")
        caveat = self._version_warning(done.crewai_version) if self._uses_own_crewai else None
        return done.outline, (*filter(None, [caveat]), *self._notes, *done.notes)

    def rehearse(
        self, inputs: dict[str, Any] | None, options: RehearsalOptions
    ) -> tuple[Run | None, BaseException | None]:
        """Rehearse the project. Return the run as far as it got, and the exception that ended it early, if any."""
        job = replace(self._job, inputs=plain(inputs), rehearsal=_portable(options))
        failure = collect_rehearsal(partial(self._run_job, job), self._events)
        start = self._events[0] if self._events else None
        if not isinstance(start, capture.KickoffStarted | FlowStarted):
            return None, failure
        events = [*self._events, *map(capture.Noted, self._notes)]
        if self._uses_own_crewai and (caveat := self._version_warning(start.crewai_version)):
            events.insert(1, capture.VersionDiffers(caveat))
        return Run(partial(attribute, events)), failure

    def _version_warning(self, shown: str) -> str | None:
        """Return a warning if the project asks for another version of CrewAI than the one `shown`."""
        return version_caveat(self._folders, shown, find_project_python(*self._folders) is not None)

    def _run_job(self, job: Job) -> WorkResult:
        """Run a job in a worker under the project's Python, falling back to crewviz's own if that is unusable."""
        python = self._named_python or find_project_python(*self._folders)
        try:
            done = run_in_worker(python or OWN_PYTHON, job, self._extent, self._events)
        except UnusableInterpreter as error:
            if self._named_python or python in (None, OWN_PYTHON):
                raise
            self._notes.append(
                f"The project's environment could not be used, so crewviz's own CrewAI is shown. {error}"
            )
            python, done = None, run_in_worker(OWN_PYTHON, job, self._extent, self._events)
        self._uses_own_crewai = python is None
        return done


def _portable(options: RehearsalOptions) -> RehearsalOptions:
    """Return the options with no object whose class the project's process would have to import."""
    changes: dict[str, Any] = {}
    if isinstance(outputs := options.outputs, Mapping):
        changes["outputs"] = {_portable_task(task): _portable_turns(task, turns) for task, turns in outputs.items()}
    for name in ("tool_calls", "tool_result_tokens"):
        if isinstance(given := getattr(options, name), Mapping):
            changes[name] = {_portable_task(task): checked_setting(name, number) for task, number in given.items()}
        elif given is not None:
            changes[name] = checked_setting(name, given)
    return replace(options, **changes)


def _portable_task(task: object) -> object:
    """Return a task's position, name or description, which a worker can receive in place of the object."""
    if isinstance(task, SupportsIndex) and not isinstance(task, bool):
        return operator.index(task)
    return task if type(task) in (str, bool) else str(getattr(task, "name", None) or getattr(task, "description", task))


def _portable_turns(task: object, scripted: object) -> list[object]:
    """Return a task's scripted turns as plain data that a worker can receive."""
    from pydantic import BaseModel

    from crewviz.engine.rehearsal.scripting.turns import ToolCall, as_turns

    def portable(turn: object) -> object:
        if isinstance(turn, BaseModel):
            return turn.model_dump_json(by_alias=True)
        if isinstance(turn, ToolCall):
            return replace(turn, arguments=plain(turn.arguments))
        return plain(turn) if isinstance(turn, dict | str) else turn

    return [portable(turn) for turn in as_turns(scripted, str(_portable_task(task)))]
