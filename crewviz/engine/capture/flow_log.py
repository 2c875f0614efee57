"""`FlowLog`: the events of a whole Flow, which takes in those of every kickoff that its steps make."""

from __future__ import annotations

import itertools
import threading
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, cast

from crewai import Crew

from crewviz.analysis.wording import error_text
from crewviz.engine import compat
from crewviz.engine.capture.kickoff_log import KickoffLog
from crewviz.engine.capture.lone_crew import LoneCrew
from crewviz.engine.capture.scope import Scope
from crewviz.engine.capture.secret_search import secrets_in_environment
from crewviz.engine.crewai_version import require_crewai
from crewviz.engine.flows.outline import read_flow_outline
from crewviz.engine.flows.state import fields_of, leftover_texts, plain_fields_of, texts_in
from crewviz.engine.flows.step_code import constants_of
from crewviz.engine.plain_values import plain
from crewviz.engine.stacks import user_line_of
from crewviz.model import capture
from crewviz.model import flow_capture as events
from crewviz.model.flow import FlowOutline, KickoffKind
from crewviz.model.trace import TaskStatus


@dataclass(eq=False)
class FlowKickoff:
    """One kickoff of the Flow or of a Flow nested in it, with its visits, routes and state so far."""

    number: int
    flow: Any
    outline: FlowOutline
    parent: int | None
    turn: int
    """How many Flows its parent step had kicked off before it."""
    visits: Counter[str] = field(default_factory=Counter)
    routes: dict[str, list[str]] = field(default_factory=dict)
    state: dict[str, events.Texts] = field(default_factory=dict)


@dataclass(eq=False)
class OpenStep:
    """One visit to a Flow's step, with the number of kickoffs that it has made so far."""

    flow_kickoff: FlowKickoff
    name: str
    visit: int
    parent: int | None
    is_steered: bool = False
    kickoffs: int = 0


class FlowLog(KickoffLog):
    """The log of a Flow's steps and state, which also receives the events of every kickoff that its steps make.

    It is the log in scope while a step's own code runs, where there is no task.
    """

    is_in_flow = True

    def __init__(self, flow: Any, inputs: object, *, is_rehearsal: bool, runs_functions: bool = True) -> None:
        self.declared = read_flow_outline(flow)
        self.steps: list[OpenStep] = []
        self.flow_kickoffs: list[FlowKickoff] = []
        self.kickoffs: list[StepKickoffLog] = []
        self.listeners: tuple[object, ...] = ()
        self.prepare: Callable[[StepKickoffLog], AbstractContextManager[object]] = nullcontext
        """The context in which each kickoff runs. A rehearsal sets this, `adopt` for each Flow, and `steering`."""
        self.adopt: Callable[[Any], None] = lambda flow: None
        self.steering: Any = None
        self._lock = threading.RLock()
        self._strings: dict[int, tuple[int, str]] = {}
        self._string_numbers = itertools.count()
        self._constants: dict[int, str] = {}
        crew = cast(Crew, LoneCrew(self.declared.name, []))
        super().__init__(crew, inputs, is_rehearsal=is_rehearsal, runs_functions=runs_functions)

    def _log_start(self, inputs: object) -> None:
        """Log the `FlowStarted` event and the environment's secrets, and check that Flows can be followed."""
        given = plain(inputs) if isinstance(inputs, Mapping) else {}
        run_id = None if self.is_rehearsal else str(uuid.uuid4())
        self.add(events.FlowStarted(self.declared, given, require_crewai(), self.is_rehearsal, run_id, self.now()))
        self._log_secrets(secrets_in_environment())
        compat.check("flow")

    def start_flow(self, flow: Any, inputs: object, parent: int | None) -> None:
        """Log the kickoff of the Flow, or of a nested one that step `parent` starts, with any leftover state."""
        outline = read_flow_outline(flow)
        self.adopt(flow)
        with self._lock:
            self._constants |= {id(text): text for text in constants_of(type(flow), [s.name for s in outline.steps])}
            flow_kickoff = FlowKickoff(
                len(self.flow_kickoffs), flow, outline, parent, sum(o.parent == parent for o in self.flow_kickoffs)
            )
            flow_kickoff.state = {
                name: self._number_texts(texts) for name, texts in leftover_texts(flow, outline, inputs).items()
            }
            self.flow_kickoffs.append(flow_kickoff)
            defaults = plain_fields_of(compat.FLOW_STATE.of(flow)) if self.is_rehearsal and parent is None else None
            self.add(events.FlowOpened(outline, parent, tuple(flow_kickoff.state.items()), defaults))

    def kickoff_of(self, flow: object) -> FlowKickoff | None:
        """Return the latest kickoff of this Flow object, or None if it has had none."""
        return next((each for each in reversed(self.flow_kickoffs) if each.flow is flow), None)

    def start_step(self, flow_kickoff: FlowKickoff, name: str, trigger: int | None, arguments: object) -> int:
        """Log the start of a visit to a step, and return the visit's index in `steps`."""
        with self._lock:
            flow_kickoff.visits[name] += 1
            self.steps.append(OpenStep(flow_kickoff, name, flow_kickoff.visits[name], flow_kickoff.parent))
            argument = self._number_texts(texts_in(arguments))
            self.add(events.StepStarted(flow_kickoff.number, name, flow_kickoff.visits[name], trigger, argument))
            self._log_state_changes(step := len(self.steps) - 1)
        self.on_change(self)
        return step

    def end_step(self, step: int, ended: events.StepEnded, result: object = None) -> None:
        """Log a step's changes to the state, then its end with the texts in its result."""
        with self._lock:
            self._log_state_changes(step)
            self.add(
                ended._replace(is_steered=self.steps[step].is_steered, result=self._number_texts(texts_in(result)))
            )
        self.on_change(self)

    def start_kickoff(self, crew: Any, inputs: object, kind: KickoffKind, step: int | None) -> StepKickoffLog:
        """Create and return the log for a crew, agent or model call that a step starts."""
        with self._lock:
            if step is not None:
                self._log_state_changes(step)
                self.steps[step].kickoffs += 1
            self.add(events.KickoffPlaced(len(self.kickoffs), kind, step))
            self.kickoffs.append(log := StepKickoffLog(self, crew, inputs, kind, step))
        return log

    def _log_state_changes(self, step: int) -> None:
        """Log a `StateChanged` event, credited to this step, for each state field whose texts have changed."""
        flow_kickoff = self.steps[step].flow_kickoff
        fields = fields_of(compat.FLOW_STATE.of(flow_kickoff.flow))
        for name in {**flow_kickoff.state, **fields}:
            if (texts := self._number_texts(texts_in(fields.get(name)))) != flow_kickoff.state.get(name, ()):
                flow_kickoff.state[name] = texts
                self.add(events.StateChanged(step, name, texts))

    def _number_texts(self, texts: Iterable[str]) -> events.Texts:
        """Pair each string with a number for that very object, leaving out the literals in the steps' code.

        Holding each string keeps its id from being reused.
        """
        made = [text for text in texts if id(text) not in self._constants]
        for text in made:
            if id(text) not in self._strings:
                self._strings[id(text)] = next(self._string_numbers), text
        return tuple(self._strings[id(text)] for text in made)

    def forget_text(self, text: str) -> None:
        """Forget this string object's number, so that it gets a new one when it is next seen.

        A scripted answer can be the very same object on each visit, and is a new text all the same.
        """
        with self._lock:
            self._strings.pop(id(text), None)

    def add(self, event: capture.Event) -> None:
        """Append an event. A failed kickoff takes its step's error text, which also names the file and line."""
        if isinstance(event, capture.KickoffEnded) and event.error:
            failed = (each.error for each in self.events if isinstance(each, events.StepEnded) and each.error)
            event = event._replace(error=next((each for each in failed if event.error in each), event.error))
        self.events.append(event)

    def wait_for_async_tasks(self) -> None:
        for log in list(self.kickoffs):
            log.wait_for_async_tasks()


class StepKickoffLog(KickoffLog):
    """The log of a crew, an agent or a call that a step starts."""

    is_in_flow = True

    def __init__(self, flow: FlowLog, crew: Any, inputs: object, kind: KickoffKind, step: int | None) -> None:
        self.flow, self.kind, self.step = flow, kind, step
        self.number = len(flow.kickoffs)
        self.first_task: int = sum(len(earlier.tasks) for earlier in flow.kickoffs)
        self.turn = 0 if step is None else flow.steps[step].kickoffs
        """How many kickoffs its step has made, counting this one."""
        super().__init__(crew, inputs, is_rehearsal=flow.is_rehearsal, runs_functions=flow.runs_functions)
        self.on_change = lambda log: flow.on_change(flow)

    def add(self, event: capture.Event) -> None:
        """Append an event to this log and to the Flow's."""
        self.events.append(event)
        self.flow.add(events.InKickoff(self.number, event))

    def task_changed(self, position: int, status: TaskStatus, output: Any = None, error: str | None = None) -> None:
        super().task_changed(position, status, output, error)
        if output is not None:
            self.flow.forget_text(output.raw)

    def raise_if_stopping(self) -> None:
        """Raise `Stopped` if this kickoff or the whole Flow has failed or been interrupted."""
        self.flow.raise_if_stopping()
        super().raise_if_stopping()


def flow_and_step_of(scope: Scope | None) -> tuple[FlowLog | None, int | None]:
    """Return the log of the Flow that a scope belongs to and the index of its step, or two Nones outside a Flow."""
    if scope is not None and isinstance(scope.log, FlowLog):
        return scope.log, scope.step
    if scope is not None and isinstance(scope.log, StepKickoffLog):
        return scope.log.flow, scope.log.step
    return None, None


def error_with_line(error: BaseException) -> str:
    """Return an error's text, after the `file:line` of the user's code that it came from, if any."""
    return f"{place}: {error_text(error)}" if (place := user_line_of(error)) else error_text(error)
