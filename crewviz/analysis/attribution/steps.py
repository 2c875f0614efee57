"""Reads the events of a Flow's steps, and words the notes that follow from them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from crewviz.analysis.attribution.state.tracker import Sources, StateTracker
from crewviz.analysis.secrets import with_named_secrets_hidden
from crewviz.analysis.wording import counted, listing
from crewviz.model import flow_capture as events
from crewviz.model.flow import CutLoop, FlowOutline, Step
from crewviz.model.trace import Kickoff

NEVER_RAN = "Never ran, and so not in the total:"
_NOT_TRACED = "Numbers, booleans and reworded text are not traced through the state."
_INFERRED = "State edges are inferred, from wording that an answer and a later prompt share."


class StepReader:
    """A collector of a Flow's steps. For a plain crew it gets no event, and stays empty."""

    def __init__(self, tracker: StateTracker, flows: list[FlowOutline], *, is_rehearsal: bool) -> None:
        self.flows = flows
        self.steps: list[Step] = []
        self.cut_loops: list[CutLoop] = []
        self.state_defaults: dict[str, Any] = {}
        self._tracker = tracker
        self._is_rehearsal = is_rehearsal
        self._flow_kickoffs: list[events.FlowOpened] = []
        self._available_at_start: dict[int, Sources] = {}
        """In a rehearsal, the answers that each step began with."""

    def read(self, event: object) -> None:
        """Apply one of a Flow's own events to the steps and to the state tracker."""
        match event:
            case events.FlowOpened():
                self._flow_kickoffs.append(event)
                self._tracker.open_flow(event)
                self.state_defaults = self.state_defaults or with_named_secrets_hidden(event.defaults or {})
                if event.outline not in self.flows:
                    self.flows.append(event.outline)
            case events.StepStarted():
                flow = self._flow_kickoffs[event.opening]
                step = Step(event.name, event.visit, status="running", parent=flow.parent, trigger=event.trigger)
                self.steps.append(replace(step, flow=self.flows.index(flow.outline)))
                self._tracker.start_step(event)
                if self._is_rehearsal:
                    self._available_at_start[len(self.steps) - 1] = self._tracker.available_to(len(self.steps) - 1)
            case events.StepEnded(step=number):
                ended = {name: getattr(event, name) for name in ("status", "route", "is_steered", "error")}
                self.steps[number] = replace(self.steps[number], **ended, only_returns=self._tracker.end_step(event))
            case events.StateChanged():
                self._tracker.update_field(event)
            case events.LoopCut():
                self.cut_loops.append(event.loop)

    def add_tasks(self, step: int, positions: range) -> None:
        """Record that a step ran the tasks at these positions."""
        self.steps[step] = replace(self.steps[step], tasks=(*self.steps[step].tasks, *positions))

    def notes(self, kickoffs: Sequence[Kickoff], name_of: Callable[[int], str], *, is_completed: bool) -> Iterator[str]:
        """Yield the run's notes on cut loops, assumed fan-outs, steps that never ran and untraced state."""
        for loop in self.cut_loops:
            yield (
                f"A loop was cut after {counted(loop.visits, 'visit')} to {loop.name}, so the total is a floor. "
                "Raise max_visits, or choose a way out with routes."
            )
        yield from self._assumed_fan_outs(kickoffs, name_of)
        ran = {(step.flow, step.name) for step in self.steps}
        unrun = [s.name for at, flow in enumerate(self.flows) for s in flow.steps if (at, s.name) not in ran]
        if unrun and is_completed:
            yield f"{NEVER_RAN} {listing(dict.fromkeys(unrun), 6)}."
        if len(kickoffs) > 1:
            yield _NOT_TRACED if self._is_rehearsal else f"{_INFERRED} {_NOT_TRACED}"

    def _assumed_fan_outs(self, kickoffs: Sequence[Kickoff], name_of: Callable[[int], str]) -> Iterator[str]:
        """Yield a note for each step whose number of kickoffs may follow from a scripted answer."""
        made = Counter((kickoff.step, kickoff.outline.name) for kickoff in kickoffs)
        for number, available in self._available_at_start.items():
            step = self.steps[number]
            width = max((count for (where, _), count in made.items() if where == number), default=0)
            if step.status == "completed" and (width > 1 or self.flows[step.flow].step(step.name).may_fan_out):
                writers = sorted({writer for value in available for writer in set(value.writers) if writer is not None})
                if names := dict.fromkeys(name_of(writer) for writer in writers if writer >= 0):
                    yield (
                        f"{step.name} was taken to make {counted(width, 'kickoff')}. If that follows from the answer "
                        f"of {listing(names)}, it is assumed: filler gives a list 2 items, or the fewest allowed. "
                        "Give a real answer with outputs=."
                    )
