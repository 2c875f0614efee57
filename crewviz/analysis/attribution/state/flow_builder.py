"""Reads a Flow's events in order, and builds its one flat trace."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from crewviz.analysis.attribution.chains import Chains
from crewviz.analysis.attribution.embeddings import by_model
from crewviz.analysis.attribution.state.carriers import Carriers, Held
from crewviz.analysis.attribution.state.kickoffs import PlacedKickoff
from crewviz.analysis.renumbering import flat_node
from crewviz.analysis.wording import counted, listing
from crewviz.model import capture
from crewviz.model import flow_capture as events
from crewviz.model.calls import Call, Segment
from crewviz.model.flow import CutLoop, Kickoff, Step
from crewviz.model.outline import CrewOutline
from crewviz.model.price import Embeddings
from crewviz.model.trace import MemoryRecord, Trace

_NOT_TRACED = "Numbers, booleans and reworded text are not traced through the state."
_INFERRED = "State edges are inferred, from wording that an answer and a later prompt share."


class FlowBuilder:
    def __init__(self, start: events.FlowStarted) -> None:
        self._start = start
        self._end = capture.KickoffEnded("running")
        self._carriers = Carriers(self._calls_of, is_rehearsal=start.is_rehearsal)
        self._chains = Chains({})
        self._flows = [start.outline]
        self._openings: list[events.FlowOpened] = []
        self._steps: list[Step] = []
        self._placed: dict[int, events.KickoffPlaced] = {}
        self._kickoffs: dict[int, PlacedKickoff] = {}
        self._owners: list[PlacedKickoff] = []
        """Each task's kickoff."""
        self._memory: list[MemoryRecord] = []
        self._loops: list[CutLoop] = []
        self._in_hand: dict[int, Held] = {}
        """In a rehearsal, the answers that each step began with."""
        self._notes: dict[str, None] = {}
        self._version_caveat: str | None = None
        self._is_partly_hidden = False
        self._embeddings: list[Embeddings] = []

    def read(self, event: capture.Event) -> None:
        match event:
            case events.Within(number, capture.KickoffStarted() as start):
                self._place(self._placed[number], start)
            case events.Within(number, inner):
                self._read_within(self._kickoffs[number], inner)
            case events.KickoffPlaced():
                self._placed[event.kickoff] = event
            case events.FlowOpened():
                self._openings.append(event)
                self._flows += [] if event.outline in self._flows else [event.outline]
                self._carriers.opened(event)
            case events.StepStarted():
                opening = self._openings[event.opening]
                step = Step(event.name, event.visit, status="running", parent=opening.parent, trigger=event.trigger)
                self._steps.append(replace(step, flow=self._flows.index(opening.outline)))
                self._carriers.step_started(event)
                if self._start.is_rehearsal:
                    self._in_hand[len(self._steps) - 1] = self._carriers.held_by(len(self._steps) - 1)
            case events.StepEnded(step=number):
                ended = {name: getattr(event, name) for name in ("status", "route", "is_steered", "error")}
                self._steps[number] = replace(
                    self._steps[number], **ended, only_returns=self._carriers.step_ended(event)
                )
            case events.StateChanged():
                self._carriers.state_changed(event)
            case events.LoopCut():
                self._loops.append(event.loop)
            case capture.Embedded():
                self._embeddings.append(event.request)
            case events.PartlyHidden():
                self._is_partly_hidden = True
            case capture.Noted():
                self._notes[event.sentence] = None
            case capture.VersionDiffers():
                self._version_caveat = event.caveat
                self._notes[event.caveat] = None
            case capture.KickoffEnded():
                self._end = event

    def _place(self, placed: events.KickoffPlaced, start: capture.KickoffStarted) -> None:
        cut = partial(self._cut, self._carriers.held_by(placed.step), self._carriers.answers())
        last = next(reversed(self._kickoffs.values()), None)
        agents = last.first_agent + len(last.outline.agents) if last else 0
        kickoff = PlacedKickoff(placed, start, len(self._kickoffs), len(self._owners), agents, cut, self._chains)
        self._kickoffs[placed.kickoff] = kickoff
        self._owners += [kickoff] * len(start.outline.tasks)
        if placed.step is not None:
            step = self._steps[placed.step]
            self._steps[placed.step] = replace(step, tasks=(*step.tasks, *range(kickoff.first_task, len(self._owners))))

    def _cut(self, held: Held, others: Held, segment: Segment) -> tuple[Segment, ...]:
        if segment.kind != "memory":
            return self._carriers.cut(segment, held, others, self._name_of)
        # To one crew, what another saved earlier in the Flow looks like the memory of an earlier run.
        saved = (record.writer for record in self._memory if record.writer is not None and record.text in segment.text)
        writer = next(saved, None) if segment.label == "an earlier run" else None
        return (
            segment if writer is None else replace(segment, source=writer, label=f"saved by {self._name_of(writer)}"),
        )

    def _read_within(self, kickoff: PlacedKickoff, event: capture.Event) -> None:
        match event:
            case capture.TaskChanged(task, "completed", str(output)):
                self._carriers.answered(kickoff.first_task + task, output, kickoff.step)
            case capture.Remembered(record):
                known = (n for n, each in enumerate(self._memory) if record.earlier_run and each.text == record.text)
                kickoff.records.append(next(known, len(self._memory)))
                if kickoff.records[-1] == len(self._memory):
                    writer = None if record.writer is None else record.writer + kickoff.first_task
                    self._memory.append(replace(record, writer=writer))
        kickoff.read(event)

    def _calls_of(self, position: int) -> tuple[Call, ...]:
        kickoff = self._owners[position]
        return kickoff.task(position - kickoff.first_task).calls

    def _name_of(self, position: int) -> str:
        kickoff = self._owners[position]
        return kickoff.outline.tasks[position - kickoff.first_task].name

    def trace(self) -> Trace:
        start, kickoffs = self._start, list(self._kickoffs.values())
        tasks = tuple(task for kickoff in kickoffs for task in kickoff.tasks)
        crew_calls = tuple(call for kickoff in kickoffs for call in kickoff.crew_calls)
        owns = [kickoff.own for kickoff in kickoffs]
        models = {facts: None for own in owns for facts in own.models}
        return Trace(
            outline=self._outline(kickoffs),
            tasks=tasks,
            origin="rehearsal" if start.is_rehearsal else "recording",
            status=self._end.status,
            error=self._end.error,
            inputs=start.inputs,
            missing_inputs=tuple({name: None for own in owns for name in own.missing_inputs}),
            crew_calls=crew_calls,
            hook_invocations=tuple(invocation for own in owns for invocation in own.hook_invocations),
            edits=tuple(
                replace(edit, task=edit.task + first, source=None if edit.source is None else edit.source + first)
                for first, own in ((kickoff.first_task, kickoff.own) for kickoff in kickoffs)
                for edit in own.edits
            ),
            memory=tuple(self._memory),
            models=tuple(sorted(models, key=lambda facts: facts.name)),
            notes=tuple(
                dict.fromkeys([*self._own_notes(), *self._notes, *(note for own in owns for note in own.notes)])
            ),
            is_partial=self._is_partly_hidden or bool(self._loops) or any(own.is_partial for own in owns),
            context_header_tokens=owns[0].context_header_tokens if owns else 0,
            divider_tokens=owns[0].divider_tokens if owns else 0,
            crewai_version=start.crewai_version,
            version_caveat=self._version_caveat,
            id=start.id,
            started=start.time,
            flows=tuple(self._flows),
            steps=tuple(self._steps),
            kickoffs=tuple(
                Kickoff(
                    each.kind,
                    each.outline,
                    each.first_task,
                    each.step,
                    each.own.inputs,
                    each.own.missing_inputs,
                    len(each.crew_calls),
                )
                for each in kickoffs
            ),
            state_writes=self._carriers.writes(),
            cut_loops=tuple(self._loops),
            left_over=self._carriers.left_over_in_prompts(),
            embeddings=by_model([*self._embeddings, *(each for own in owns for each in own.embeddings)], start.time),
        )

    def _outline(self, kickoffs: list[PlacedKickoff]) -> CrewOutline:
        return CrewOutline(
            name=self._start.outline.name,
            tasks=tuple(task for kickoff in kickoffs for task in kickoff.task_outlines),
            agents=tuple(agent for kickoff in kickoffs for agent in kickoff.outline.agents),
            outside=tuple(
                replace(task, id=str(flat_node(task.id, kickoff.first_task)))
                for kickoff in kickoffs
                for task in kickoff.outline.outside
            ),
            memory=any(kickoff.outline.memory for kickoff in kickoffs),
            knowledge=any(kickoff.outline.knowledge for kickoff in kickoffs),
            planning=any(kickoff.outline.planning for kickoff in kickoffs),
            functions=tuple({function: None for kickoff in kickoffs for function in kickoff.outline.functions}),
        )

    def _own_notes(self) -> list[str]:
        notes = [
            f"A loop was cut after {counted(loop.visits, 'visit')} to {loop.name}, so the total is a floor. "
            "Raise max_visits, or choose a way out with routes."
            for loop in self._loops
        ]
        notes += self._assumed_widths()
        ran = {(step.flow, step.name) for step in self._steps}
        unrun = [s.name for at, flow in enumerate(self._flows) for s in flow.steps if (at, s.name) not in ran]
        if unrun and self._end.status == "completed":
            notes.append(f"Never ran, and so not in the total: {listing(dict.fromkeys(unrun), 6)}.")
        if len(self._kickoffs) > 1:
            notes.append(_NOT_TRACED if self._start.is_rehearsal else f"{_INFERRED} {_NOT_TRACED}")
        return notes

    def _assumed_widths(self) -> Iterator[str]:
        made = Counter((kickoff.step, kickoff.outline.name) for kickoff in self._kickoffs.values())
        for number, held in self._in_hand.items():
            step = self._steps[number]
            width = max((count for (where, _), count in made.items() if where == number), default=0)
            if step.status == "completed" and (width > 1 or self._flows[step.flow].step(step.name).may_fan_out):
                writers = sorted({writer for value in held for writer in set(value.writers) if writer is not None})
                if names := dict.fromkeys(self._name_of(writer) for writer in writers if writer >= 0):
                    yield (
                        f"{step.name} was taken to make {counted(width, 'kickoff')}. If that follows from the answer "
                        f"of {listing(names)}, it is assumed: filler gives a list 2 items, or the fewest allowed. "
                        "Give a real answer with outputs=."
                    )
