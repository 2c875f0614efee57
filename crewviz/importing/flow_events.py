"""Writes the events of a Flow's run: its steps, its state, and the kickoffs that its steps make."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from crewviz.engine.plain_values import plain
from crewviz.importing.call_events import moment
from crewviz.importing.crew_events import RunFacts, crew_events, ended, lone_events
from crewviz.importing.crew_tasks import CrewTask, agents_under, requests_under
from crewviz.importing.spans import Crew, Exchange, Flow, Span, Step, Task
from crewviz.model import capture
from crewviz.model import flow_capture as events
from crewviz.model.flow import FlowOutline, KickoffKind, StepOutline, StepStatus


def flow_events(span: Span, flow: Flow, run: RunFacts) -> Iterator[capture.Event]:
    """Yield the events of a Flow's run, in the order that they happened."""
    if _add_missing_steps(span):
        run.lacks.add("steps")
    writer = _FlowWriter(span, run)
    yield events.FlowStarted(
        _outline(span, flow), plain(flow.inputs), run.crewai_version, False, time=moment(span.start)
    )
    writer.add_flow(span, flow, None)
    yield from (event for _, event in sorted(writer.timed, key=lambda each: each[0]))
    yield ended(span)


class _FlowWriter:
    """A collector of a Flow's events, each with its time. Flows and steps are numbered in the order that they began."""

    def __init__(self, root: Span, run: RunFacts) -> None:
        self.timed: list[tuple[float, capture.Event]] = []
        self._run = run
        self._kickoffs = itertools.count()
        self._texts: dict[str, int] = {}
        # A span that began before its parent, by another machine's clock, is taken to begin with it.
        for span in root.walk():
            span.end = max(span.end, span.start)
            for child in span.children:
                child.start = max(child.start, span.start)
        self._flows, self._steps = (
            {span: number for number, span in enumerate(sorted(_own_spans(root, kind), key=lambda each: each.start))}
            for kind in (Flow, Step)
        )

    def add_flow(self, span: Span, flow: Flow, parent: int | None) -> None:
        self.timed.append((span.start, events.FlowOpened(_outline(span, flow), parent)))
        visits: Counter[str] = Counter()
        steps = _steps_of(span)
        for step, part in steps:
            number, trigger = self._steps[step], _trigger_of(step, steps)
            visits[part.name] += 1
            argument = self._numbered(part.argument)
            cause = None if trigger is None else self._steps[trigger]
            self.timed.append(
                (step.start, events.StepStarted(self._flows[span], part.name, visits[part.name], cause, argument))
            )
            self._add_kickoffs(step, part.name, number)
            self.timed += (
                (step.end, events.StateChanged(number, name, self._numbered(value)))
                for name, value in (part.state or {}).items()
                if name != "id"
            )
            route = part.result if part.is_router and isinstance(part.result, str) and part.result else None
            status: StepStatus = "completed" if step.error is None else "failed"
            self.timed.append(
                (
                    step.end,
                    events.StepEnded(number, status, route, error=step.error, result=self._numbered(part.result)),
                )
            )
        if "steps" not in self._run.lacks and any(part.is_router is None for _, part in steps):
            self._run.lacks.add("routes")
        if all(part.state is None for _, part in steps):
            self._run.lacks.add("state")

    def _add_kickoffs(self, holder: Span, name: str, step: int) -> None:
        """Add the crews, agents, calls and Flows that a step starts."""
        lone: list[CrewTask] = []
        for span in _parts_of(holder):
            if isinstance(span.part, Flow):
                self.add_flow(span, span.part, step)
            elif isinstance(span.part, Crew):
                self._add_kickoff("crew", step, span.start, span.end, crew_events(span, span.part, self._run))
            elif not isinstance(span.part, Step) and (requests := requests_under(span, agents_under(span))):
                first = requests[0].exchange.messages
                # Where an agent has no span of its own, its further rounds are known by how they begin.
                begun = (each for each in reversed(lone) if each.requests[0].exchange.messages[:2] == first[:2])
                if requests[0].prompt.agent and requests[0].prompt.replies and (task := next(begun, None)):
                    task.spans.append(span)
                    task.requests += requests
                else:
                    lone.append(CrewTask(Task(), [span], requests))
        for task in lone:
            kind: KickoffKind = "agent" if task.requests[0].prompt.agent else "call"
            self._add_kickoff(kind, step, task.spans[0].start, task.spans[-1].end, lone_events(task, name, self._run))

    def _add_kickoff(
        self, kind: KickoffKind, step: int, start: float, end: float, own: Iterable[capture.Event]
    ) -> None:
        number = next(self._kickoffs)
        for event in own:
            if is_first := isinstance(event, capture.KickoffStarted):
                self.timed.append((start, events.KickoffPlaced(number, kind, step)))
            self.timed.append((start if is_first else max(start, end), events.InKickoff(number, event)))

    def _numbered(self, value: Any) -> events.Texts:
        """Number the strings in a value. A trace cannot tell equal strings apart."""
        waiting = [value]
        for each in waiting:
            waiting += each.values() if isinstance(each, dict) else each if isinstance(each, list) else ()
        texts = (text for text in waiting if isinstance(text, str) and text)
        return tuple((self._texts.setdefault(text, len(self._texts)), text) for text in texts)


def _add_missing_steps(flow: Span) -> bool:
    """Put each kickoff that is in no step into one that is named after it. Return whether there was any."""
    steps: list[Span] = []
    is_missing = False
    for span in _parts_of(flow):
        if isinstance(span.part, Step):
            steps.append(span)
            continue
        is_missing, first = True, next(iter(requests_under(span, ())), None)
        lone = first.prompt.agent.role.strip() if first and first.prompt.agent else "call"
        part = Step(span.part.name or "crew" if isinstance(span.part, Crew | Flow) else lone)
        goes_on = isinstance(span.part, Exchange) and first is not None and first.prompt.replies > 0
        if not (steps and steps[-1].part == part and (span.start < steps[-1].end or goes_on)):
            steps.append(Span(span.trace, "", start=span.start, part=part))
        steps[-1].children.append(span)
        steps[-1].end, steps[-1].error = max(steps[-1].end, span.end), span.error or steps[-1].error
    flow.children = steps
    inner = [_add_missing_steps(span) for step in steps for span in _parts_of(step) if isinstance(span.part, Flow)]
    return is_missing or any(inner)


def _parts_of(holder: Span) -> list[Span]:
    """Return what a Flow or a step starts, in order. What is inside a crew or an agent is CrewAI's own machinery."""
    return sorted(holder.nearest(Flow, Step, Crew, Task, Exchange), key=lambda each: each.start)


def _own_spans(flow: Span, kind: type) -> Iterator[Span]:
    """Yield the Flows, or the steps, of a run."""
    yield from [flow] if kind is Flow else flow.children
    for span in (each for step in flow.children for each in _parts_of(step) if isinstance(each.part, Flow)):
        yield from _own_spans(span, kind)


def _steps_of(flow: Span) -> list[tuple[Span, Step]]:
    return [(span, span.part) for span in flow.children if isinstance(span.part, Step)]


def _trigger_of(step: Span, steps: list[tuple[Span, Step]]) -> Span | None:
    """Return the step that ended last before this one began. A trace does not say what a step listens for."""
    earlier = (other for other, _ in steps if other.start < step.start and other.end <= step.start)
    return max(earlier, key=lambda other: other.end, default=None)


def _outline(span: Span, flow: Flow) -> FlowOutline:
    """Return the outline of the steps that ran. Their code is unknown, so any may read the whole state."""
    steps = {
        part.name: StepOutline(part.name, is_router=bool(part.is_router), reads_any=True) for _, part in _steps_of(span)
    }
    return FlowOutline(flow.name or "Flow", tuple(steps.values()))
