"""One kickoff of a Flow: attributed as a crew is, then given its place in the flat run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from crewviz.analysis.attribution.builder import TraceBuilder
from crewviz.analysis.attribution.chains import Chains
from crewviz.analysis.renumbering import flat_node, moved
from crewviz.analysis.tokens import count_tokens
from crewviz.model import capture
from crewviz.model.calls import Call, Segment
from crewviz.model.flow_capture import KickoffPlaced
from crewviz.model.outline import TaskOutline
from crewviz.model.trace import TaskRun, Trace

_MAY_HOLD_STATE = ("task", "agent", "unknown", "callback", "memory")


class PlacedKickoff:
    def __init__(
        self,
        placed: KickoffPlaced,
        start: capture.KickoffStarted,
        index: int,
        first_task: int,
        first_agent: int,
        cut: Callable[[Segment], tuple[Segment, ...]],
        chains: Chains,
    ) -> None:
        self.kind, self.step, self.index, self.first_task = placed.kind, placed.step, index, first_task
        self.outline = start.outline
        self.records: list[int] = []
        """The number in the flat run of each of its memory records."""
        self.first_agent = first_agent
        self._builder = TraceBuilder(start, chains._replace(first_task=first_task))
        self._cut = cut
        self._segments: dict[Segment, tuple[Segment, ...]] = {}

    def read(self, event: capture.Event) -> None:
        self._builder.read(event)
        for stale in ("own", "tasks", "crew_calls"):
            vars(self).pop(stale, None)

    @cached_property
    def own(self) -> Trace:
        return self._builder.trace()

    @cached_property
    def task_outlines(self) -> tuple[TaskOutline, ...]:
        return tuple(
            replace(
                task,
                agent=None if task.agent is None else task.agent + self.first_agent,
                context=tuple(flat_node(node, self.first_task) for node in task.context),
                crew_start=self.first_task,
                placeholders=task.placeholders if self.kind == "crew" else (),
            )
            for task in self.outline.tasks
        )

    @cached_property
    def tasks(self) -> tuple[TaskRun, ...]:
        return tuple(self.task(at) for at in range(len(self.outline.tasks)))

    def task(self, at: int) -> TaskRun:
        run = self.own.tasks[at]
        calls = run.calls if self.kind == "crew" else self._as_asked(run.calls)
        return replace(
            run,
            calls=tuple(moved(call, at + self.first_task, self._segment) for call in calls),
            recalls=tuple(replace(recall, record=self.records[recall.record]) for recall in run.recalls),
            step=self.step,
            kickoff=self.index,
        )

    @cached_property
    def crew_calls(self) -> tuple[Call, ...]:
        return tuple(moved(call, None, self._segment) for call in self.own.crew_calls)

    def _segment(self, segment: Segment) -> tuple[Segment, ...]:
        if segment not in self._segments:
            if segment.source is not None:
                self._segments[segment] = (replace(segment, source=flat_node(segment.source, self.first_task)),)
            else:
                self._segments[segment] = self._cut(segment) if segment.kind in _MAY_HOLD_STATE else (segment,)
        return self._segments[segment]

    def _as_asked(self, calls: tuple[Call, ...]) -> list[Call]:
        """With no crew, the first request is the task whatever turns it holds, and the step wrote those turns."""
        first = next((call for call in calls if call.is_own_work), None)
        if first is None:
            return list(calls)
        given = range(len(first.envelopes))
        return [
            replace(call, purpose="task" if call is first else call.purpose, segments=self._messages(call, given))
            if call.is_own_work
            else call
            for call in calls
        ]

    def _messages(self, call: Call, given: range) -> tuple[Segment, ...]:
        segments: list[Segment] = []
        for index, message in enumerate(call.messages):
            parts = [segment for segment in call.segments if segment.message == index]
            asked = Segment("task", None, f"{message['role']} message", "", 0, index, any(s.resent for s in parts))
            if index not in given or not parts:
                segments += parts
            elif self.kind == "call" or message["role"] == "assistant":
                segments.append(replace(asked, text=message["content"], tokens=count_tokens(message["content"])))
            else:
                segments += [replace(asked, text=s.text, tokens=s.tokens) if s.kind == "unknown" else s for s in parts]
        return (*segments, *(segment for segment in call.segments if segment.message is None))
