"""Looking at, or recording, a crew or a Flow that is in the caller's process."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from crewai import Crew

from crewviz.analysis.attribution.attribute import attribute
from crewviz.api.building import built, needs_building
from crewviz.api.live_runs import LiveRun
from crewviz.api.run import Run
from crewviz.api.sandboxed import rehearsed
from crewviz.engine.capture.kickoff_log import KickoffLog
from crewviz.engine.capture.recording import Recording
from crewviz.engine.crewai_version import require_crewai
from crewviz.engine.crews import home_of, load_facts, remember_load
from crewviz.engine.flows.outline import as_instance, is_flow, read_flow_outline
from crewviz.loading.find.pins import version_caveat
from crewviz.loading.loaded import Loaded
from crewviz.loading.looking import outline_of, rehearsal_of
from crewviz.loading.process.fork import in_sandbox
from crewviz.loading.process.interpreter import projects_python
from crewviz.loading.process.messages import Done
from crewviz.loading.process.work import Work
from crewviz.loading.run.guarded_steps import guarding
from crewviz.model import capture
from crewviz.model.errors import InputError
from crewviz.model.flow import FlowOutline
from crewviz.model.flow_capture import FlowStarted
from crewviz.model.outline import CrewOutline
from crewviz.model.rehearsal_options import RehearsalOptions


class InMemory:
    """A plain `Crew` runs none of the user's code, and stays in this process. All else is looked at in a sandbox."""

    def __init__(self, source: object) -> None:
        self._own_inputs = source.inputs if isinstance(source, Loaded) else None
        self._source: Any = source._subject if isinstance(source, Loaded) else source
        if not needs_building(self._source):
            built(self._source)

    def outline(self) -> CrewOutline | FlowOutline:
        if not needs_building(self._source):
            return outline_of(self._source)
        done = self._in_sandbox(None, None, [])
        if done.outline is None:
            raise done.failure() or InputError("The crew could not be read.")
        return done.outline

    def rehearse(
        self, inputs: dict[str, Any] | None, options: RehearsalOptions
    ) -> tuple[Run | None, BaseException | None]:
        """The run as far as it got, and what ended it early, if anything did."""
        # Callbacks and tools that were asked for act in this process, so their crew has to be built here.
        if needs_building(self._source) and options.runs_users_functions and self._builds_harmlessly():
            self._source = built(self._source)
        source, inputs = self._source, self._with_own(inputs)
        if isinstance(source, Crew) and home_of(source) is None:
            rehearsal = rehearsal_of(source, inputs, options)
            failure = rehearsal.run()
            return LiveRun(rehearsal.log).so_far() if rehearsal.log else None, failure
        events: list[capture.Event] = []
        failure = rehearsed(partial(self._in_sandbox, inputs, options, events), events)
        if not events or not isinstance(events[0], capture.KickoffStarted | FlowStarted):
            return None, failure
        if loaded := home_of(source):
            folders = [loaded._project.root]
            if caveat := version_caveat(folders, require_crewai(), projects_python(*folders) is not None):
                events.append(capture.VersionDiffers(caveat))
        return Run(partial(attribute, events), live_tasks=source.tasks if isinstance(source, Crew) else ()), failure

    def record(self, inputs: dict[str, Any] | None, on_change: Callable[[KickoffLog], None]) -> BaseException | None:
        """Return what ended the kickoff early, if anything did."""
        subject = built(self._source)
        if is_flow(subject):
            read_flow_outline(subject)  # Refuses a CrewAI that is too old, before anything is spent.
            subject = as_instance(subject)
        with loaded._entered() if (loaded := home_of(subject)) else nullcontext():
            return Recording(subject, self._with_own(inputs), on_change).run()

    def _with_own(self, inputs: dict[str, Any] | None) -> dict[str, Any] | None:
        return inputs if self._own_inputs is None else {**self._own_inputs, **(inputs or {})} or None

    def _builds_harmlessly(self) -> bool:
        trial = in_sandbox(partial(self._look, None, None), Path.cwd(), is_trial=True)
        return trial.outline is not None and not (trial.effects or trial.needs_confinement or trial.used_open_handle)

    def _in_sandbox(
        self, inputs: dict[str, Any] | None, options: RehearsalOptions | None, events: list[capture.Event]
    ) -> Done:
        with loaded._entered() if (loaded := home_of(self._source)) else nullcontext():
            look = partial(self._look, inputs, options)
            return in_sandbox(
                look, Path.cwd(), events=events, for_callbacks=bool(options and options.runs_users_functions)
            )

    def _look(self, inputs: dict[str, Any] | None, options: RehearsalOptions | None, work: Work) -> Done:
        if not needs_building(subject := self._source):
            return work.look(subject, inputs, options)
        with guarding(subject, "while the crew was built") as attempt:
            subject = built(subject)
        facts = load_facts(subject)
        notes = (*facts.notes, *attempt.notes, *work.sandbox.take_notes("Building the crew"))
        remember_load(subject, replace(facts, notes=notes, is_partial=facts.is_partial or attempt.is_partial))
        return work.look(subject, inputs, options)
