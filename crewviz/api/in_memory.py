"""Reads, rehearses or records a crew or a Flow that is an object in the caller's process."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from crewai import Crew

from crewviz.analysis.attribution.attribute import attribute
from crewviz.api.live_runs import LiveRun, collect_rehearsal
from crewviz.api.run import Run
from crewviz.engine.capture.kickoff_log import KickoffLog
from crewviz.engine.capture.recording import Recording
from crewviz.engine.crewai_version import require_crewai
from crewviz.engine.crews import checked_crew, load_facts, loaded_project_of, remember_load
from crewviz.engine.flows.outline import as_instance, is_flow, read_flow_outline
from crewviz.loading.crew_or_flow import inputs_for, outline_of, rehearsal_of
from crewviz.loading.find.pins import version_caveat
from crewviz.loading.loaded import Loaded
from crewviz.loading.process.fork import run_in_sandbox
from crewviz.loading.process.interpreter import find_project_python
from crewviz.loading.process.messages import WorkResult
from crewviz.loading.process.work import SandboxedWork
from crewviz.loading.run.guarded_steps import guarding_user_code
from crewviz.model import capture
from crewviz.model.errors import CrewvizError, InputError
from crewviz.model.flow import FlowOutline
from crewviz.model.flow_capture import FlowStarted
from crewviz.model.outline import CrewOutline
from crewviz.model.rehearsal_options import RehearsalOptions

_ACCEPTED = "Pass a Crew, a Flow, a @CrewBase class or instance, a function that returns one, or a project's path."


class InMemory:
    """A crew, a Flow or a factory for one, given as a Python object.

    A plain `Crew` runs none of the user's code, so it is rehearsed in this process. All else goes to a sandbox.
    """

    def __init__(self, source: object) -> None:
        self._own_inputs = source.inputs if isinstance(source, Loaded) else None
        self._source: Any = source._subject if isinstance(source, Loaded) else source
        if not needs_building(self._source):
            build_subject(self._source)

    def outline(self) -> CrewOutline | FlowOutline:
        """Return what the crew or Flow declares. A factory is called in a sandbox."""
        if not needs_building(self._source):
            return outline_of(self._source)
        done = self._run_in_sandbox(None, None, [])
        if done.outline is None:
            raise done.failure() or InputError("The crew could not be read.")
        return done.outline

    def rehearse(
        self, inputs: dict[str, Any] | None, options: RehearsalOptions
    ) -> tuple[Run | None, BaseException | None]:
        """Rehearse the crew. Return the run as far as it got, and the exception that ended it early, if any."""
        # Callbacks and tools that were asked for act in this process, so their crew has to be built here.
        if needs_building(self._source) and options.runs_users_functions and self._builds_harmlessly():
            self._source = build_subject(self._source)
        source = self._source
        if self._own_inputs is not None:
            inputs = inputs_for(source, self._own_inputs, inputs, options.replayed)
        if isinstance(source, Crew) and loaded_project_of(source) is None:
            rehearsal = rehearsal_of(source, inputs, options)
            failure = rehearsal.run()
            return LiveRun(rehearsal.log).snapshot() if rehearsal.log else None, failure
        events: list[capture.Event] = []
        failure = collect_rehearsal(partial(self._run_in_sandbox, inputs, options, events), events)
        if not events or not isinstance(events[0], capture.KickoffStarted | FlowStarted):
            return None, failure
        if loaded := loaded_project_of(source):
            folders = [loaded._project.root]
            if caveat := version_caveat(folders, require_crewai(), find_project_python(*folders) is not None):
                events.append(capture.VersionDiffers(caveat))
        return Run(partial(attribute, events), live_tasks=source.tasks if isinstance(source, Crew) else ()), failure

    def record(self, inputs: dict[str, Any] | None, on_change: Callable[[KickoffLog], None]) -> BaseException | None:
        """Make a real kickoff, passing its log to `on_change` as it grows. Return any exception that ended it."""
        subject = build_subject(self._source)
        if is_flow(subject):
            read_flow_outline(subject)  # Refuses a CrewAI that is too old, before anything is spent.
            subject = as_instance(subject)
        with loaded._entered() if (loaded := loaded_project_of(subject)) else nullcontext():
            return Recording(subject, inputs_for(subject, self._own_inputs, inputs, None), on_change).run()

    def _builds_harmlessly(self) -> bool:
        """Call the factory in a trial sandbox, and return whether it built a crew with no side effect."""
        trial = run_in_sandbox(partial(self._build_and_inspect, None, None), Path.cwd(), is_trial=True)
        return trial.outline is not None and not (trial.effects or trial.needs_confinement or trial.used_open_handle)

    def _run_in_sandbox(
        self, inputs: dict[str, Any] | None, options: RehearsalOptions | None, events: list[capture.Event]
    ) -> WorkResult:
        """Rehearse the crew in a sandbox, appending to `events`. With no `options`, only read its outline."""
        with loaded._entered() if (loaded := loaded_project_of(self._source)) else nullcontext():
            look = partial(self._build_and_inspect, inputs, options)
            return run_in_sandbox(
                look, Path.cwd(), events=events, for_callbacks=bool(options and options.runs_users_functions)
            )

    def _build_and_inspect(
        self, inputs: dict[str, Any] | None, options: RehearsalOptions | None, work: SandboxedWork
    ) -> WorkResult:
        """Build the crew if need be, then read or rehearse it. This is the part that runs inside the sandbox."""
        if not needs_building(subject := self._source):
            return work.look(subject, inputs, options)
        with guarding_user_code(subject, "while the crew was built") as attempt:
            subject = build_subject(subject)
        facts = load_facts(subject)
        notes = (*facts.notes, *attempt.notes, *work.sandbox.take_notes("Building the crew"))
        remember_load(subject, replace(facts, notes=notes, is_partial=facts.is_partial or attempt.is_partial))
        return work.look(subject, inputs, options)


def needs_building(source: object) -> bool:
    """Return whether `source` is a function or a class that must be called to get a crew."""
    return not (isinstance(source, Crew) or is_flow(source)) and (callable(source) or _is_crew_base(source))


def build_subject(source: object) -> Any:
    """Return the crew or Flow that `source` is or makes. Raise `InputError` if there is none."""
    made = source if isinstance(source, Crew) or is_flow(source) else _build(source)
    return checked_crew(made) if isinstance(made, Crew) else made


def _build(source: object) -> Any:
    """Call a factory function or a `@CrewBase` class, and return the crew or Flow that results."""
    name = getattr(source, "__name__", type(source).__name__)
    made = source
    if _is_crew_base(made) if isinstance(made, type) else callable(made):
        made = _call_factory(made, name)
    if _is_crew_base(made):
        made = _call_factory(_crew_method(made, name), name)
    if isinstance(made, Crew) or is_flow(made):
        return made
    if made is source:
        what = f"The class {name}" if isinstance(source, type) else f"A value of type {name}"
        raise InputError(f"{what} is not a crew. {_ACCEPTED}")
    raise InputError(f"{name}() returned {type(made).__name__}, not a Crew. {_ACCEPTED}")


def _is_crew_base(value: object) -> bool:
    return getattr(value, "is_crew_class", False) is True


def _crew_method(instance: object, name: str) -> object:
    """Return the method of a `@CrewBase` instance that builds its crew."""
    if callable(method := getattr(instance, "crew", None)):
        return method
    for method_name, function in inspect.getmembers(type(instance), inspect.isfunction):
        if inspect.signature(function).return_annotation in (Crew, "Crew"):
            return getattr(instance, method_name)
    raise InputError(f"{name} has no crew() method. Call the method that builds the crew, and pass its result.")


def _call_factory(factory: Any, name: str) -> object:
    """Call the user's factory with no arguments, and turn a failure into an `InputError`."""
    try:
        return factory()
    except CrewvizError:
        raise
    except Exception as error:
        raise InputError(
            f"Calling {name}() to build the crew failed with {type(error).__name__}: {error}\n"
            "Build the crew yourself and pass it, or pass the project's path so that what is missing is stood in for."
        ) from error
