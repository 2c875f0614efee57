"""Runs a project's program for real, from its start to its end, and records one of its kickoffs."""

from __future__ import annotations

import atexit
import contextvars
import io
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from crewai import Crew, Flow

from crewviz.analysis.wording import counted
from crewviz.engine.capture.flow_log import FlowLog
from crewviz.engine.capture.kickoff_log import KickoffLog
from crewviz.engine.capture.listening import listening
from crewviz.engine.capture.recording import kick_off
from crewviz.engine.capture.scope import current_scope
from crewviz.engine.crews import checked_crew
from crewviz.engine.flows.outline import is_users_flow
from crewviz.loading.attempt import Attempt
from crewviz.loading.explanations import explain
from crewviz.loading.find.flows import flow_classes
from crewviz.loading.find.layout import Layout
from crewviz.loading.find.plan import Plan
from crewviz.loading.find.syntax import CREW_KICKOFFS
from crewviz.loading.flow_loader import FlowPlan, adapt_old_state, plan_flow
from crewviz.loading.loader import resolve_inputs
from crewviz.loading.project import Project
from crewviz.loading.run.building import build_crew, run_to_kickoff
from crewviz.loading.run.environment import Environment
from crewviz.loading.run.guarded import inside_project
from crewviz.model.errors import RunFailed

_FLOW_KICKOFFS = ("kickoff", "kickoff_async", "akickoff")


class Program:
    """A project's whole program, to be run for real while one chosen kickoff is recorded."""

    def __init__(
        self, path: Path, name: str | None, inputs: dict[str, Any] | None, on_change: Callable[[KickoffLog], None]
    ) -> None:
        """Plan the run. `inputs` override those of the chosen kickoff, and `on_change` gets that kickoff's log."""
        self._name, self._inputs, self._on_change = name, inputs, on_change
        self._survey, self._flow_plan = plan_flow(path, name)
        self._plan = self._flow_plan.plan if self._flow_plan else self._crew_plan()
        self._start = self._flow_plan.start if self._flow_plan else self._plan.start
        self._chosen: Any = None
        self._runs_copies = False
        self._log: KickoffLog | None = None
        self._others = 0

    def _crew_plan(self) -> Plan:
        """Plan how to reach the crew. A crew that is named inside a Flow project is built directly."""
        assert self._survey is not None
        plan = self._survey.plan(self._name)
        # The program would pay for the whole Flow, to get one of its crews.
        return replace(plan, entry=None) if self._name and flow_classes(self._survey) else plan

    def run(self) -> BaseException | None:
        """Run the program, and return the error that ended the chosen kickoff or the code after it, if any.

        A failure before that kickoff is raised.
        """
        layout = self._plan.layout(self._start)
        attempt = Attempt(Project(layout, self._start, for_real=True), during="in a real run")
        attempt.wanted = self._plan.definition.location if self._plan.definition else None
        failure = None
        try:
            # CrewAI's constructors set context variables, which must not outlast the program.
            contextvars.copy_context().run(self._run, attempt, layout)
        except BaseException as error:
            failure = error
        if self._log is None:
            raise (
                explain(failure, attempt)
                if isinstance(failure, Exception | SystemExit)
                else failure
                or RunFailed("The program's kickoff could not be followed. Record it with `crewviz record -- COMMAND`.")
            ) from failure
        for note in attempt.notes:
            self._log.note(note)
        if self._others:
            self._log.note(
                f"The program also made {counted(self._others, 'other kickoff or model call')}, which this run does "
                "not hold. Put `record` in a `crewviz.recording()` block to keep them all."
            )
        if isinstance(failure, Exception | SystemExit) and self._log.status == "completed":
            self._log.note(f"The program failed after this kickoff. {explain(failure, attempt)}")
        self._on_change(self._log)
        return failure or self._log.error

    def _run(self, attempt: Attempt, layout: Layout) -> None:
        """Run the entry point with kickoffs intercepted, and kick off directly if it starts no suitable one."""
        with (
            inside_project(attempt, Environment(attempt.project)),
            listening(self._on_log_started, self._on_log_changed),
            ExitStack() as end,
        ):
            end.callback(_flush_open_files, attempt.project)
            exit_handlers = end.enter_context(ExitStack())
            attempt.intercept((atexit, "register"), partial(_register_exit_handler, exit_handlers))
            end.callback(self._wait_for_threads, attempt)
            adapt_old_state(attempt)
            for name, position in CREW_KICKOFFS.items():
                attempt.intercept((Crew, name), partial(self._intercept_kickoff, name, position))
            for name in _FLOW_KICKOFFS:
                attempt.intercept((Flow, name), partial(self._intercept_kickoff, name, 0))
            if self._plan.entry is not None:
                try:
                    run_to_kickoff(attempt, layout, self._plan.entry)
                except SystemExit as exit_:
                    if exit_.code:
                        raise
                self._wait_for_threads(attempt)
            if self._chosen is None:
                self._kick_off_directly(attempt, layout, self._flow_plan)

    def _kick_off_directly(self, attempt: Attempt, layout: Layout, flow_plan: FlowPlan | None) -> None:
        """Build the crew or Flow and kick it off, for a project that only defines it."""
        if flow_plan is not None:
            subject, inputs = flow_plan.construct(attempt, layout)
        else:
            assert self._survey is not None
            subject, given = build_crew(attempt, layout, self._plan.definition or self._survey.choose(None))
            inputs, _ = resolve_inputs(attempt, checked_crew(subject), given, self._plan.written_inputs)
        if self._chosen is None:  # The function that builds it may have kicked it off.
            self._chosen = subject
            kick_off(subject, {**inputs, **(self._inputs or {})} or None)

    def _intercept_kickoff(
        self,
        name: str,
        position: int,
        attempt: Attempt,
        real: Callable[..., Any],
        subject: Any,
        /,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        """Run one of the program's kickoffs. The first wanted one is chosen, and gets the caller's inputs.

        `name` is the kickoff method's, and `position` is that of `inputs` among its arguments.
        """
        if self._chosen is None and current_scope() is None and self._is_wanted(attempt, subject):
            self._chosen, self._runs_copies = subject, "for_each" in name or name in ("train", "test")
            if self._inputs and len(args) > position:
                args = (*args[:position], _override_inputs(args[position], self._inputs), *args[position + 1 :])
            elif self._inputs:
                kwargs["inputs"] = _override_inputs(kwargs.get("inputs"), self._inputs)
        return real(subject, *args, **kwargs)

    def _is_wanted(self, attempt: Attempt, subject: Any) -> bool:
        """Return whether this crew or Flow is the one that the caller asked to record."""
        wanted = self._plan.definition
        if isinstance(subject, Flow):
            is_asked_for = self._name is None or (wanted is not None and type(subject).__name__ == wanted.name)
            return self._flow_plan is not None and is_users_flow(subject) and is_asked_for
        if self._flow_plan is not None:
            return self._name is None
        if self._plan.entry_decides or wanted is None or wanted.location is None:
            return True
        return any(crew is subject for crew in attempt.built_at(wanted.location))

    def _on_log_started(self, log: KickoffLog) -> None:
        """Keep a new kickoff's log if it is the chosen kickoff's, and otherwise count it."""
        subject = log.flow_kickoffs[0].flow if isinstance(log, FlowLog) else log.crew
        if self._log is None and (subject is self._chosen or (self._runs_copies and isinstance(subject, Crew))):
            self._log = log
        else:
            self._others += 1

    def _on_log_changed(self, log: KickoffLog) -> None:
        if log is self._log:
            self._on_change(log)

    def _wait_for_threads(self, attempt: Attempt) -> None:
        """Wait for the program's non-daemon threads and async tasks, as Python does before it exits."""
        if self._log is not None and self._log.status == "interrupted":
            return
        for thread in attempt.own_threads:
            if not thread.daemon:
                thread.join()
        if self._log is not None:
            self._log.wait_for_async_tasks()


def _override_inputs(given: Any, inputs: dict[str, Any]) -> Any:
    """Return the `given` inputs with `inputs` merged over them. In a list of inputs, only the first changes."""
    if isinstance(given, list | tuple):
        return [_override_inputs(given[0] if given else None, inputs), *given[1:]]
    return {**(given if isinstance(given, Mapping) else {}), **inputs}


def _register_exit_handler(
    handlers: ExitStack, attempt: Attempt, register: Callable[..., Any], handler: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """Replace `atexit.register`, so that the project's handlers run when its program ends, not the process."""
    return (handlers.callback if attempt.is_called_by_project() else register)(handler, *args, **kwargs)


def _flush_open_files(project: Project) -> None:
    """Flush the open files in the globals of the project's modules, as Python would on exit."""
    for module in list(project.modules.values()):
        for value in list(vars(module).values()):
            if issubclass(type(value), io.IOBase):
                with suppress(OSError, ValueError):
                    value.flush()
