"""Reads a capture's events in order, and builds the trace of a crew or a Flow."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, partial

from crewviz.analysis.attribution.chains import ResponseChains
from crewviz.analysis.attribution.drafts import Placement
from crewviz.analysis.attribution.fixed_wording import fixed_wording
from crewviz.analysis.attribution.kickoff_builder import KickoffBuilder
from crewviz.analysis.attribution.state.tracker import Sources, StateTracker
from crewviz.analysis.attribution.steps import StepReader
from crewviz.analysis.prices import with_price
from crewviz.analysis.tokens import count_tokens, is_exact_for
from crewviz.model import capture, flow_capture
from crewviz.model.calls import Call, Segment
from crewviz.model.price import Embeddings, ModelFacts
from crewviz.model.trace import MemoryRecord, Stored, Trace

_MAY_HOLD_STATE = ("task", "agent", "unknown", "callback")


class TraceBuilder:
    """A builder of a whole run's trace, which hands each kickoff's events to a `KickoffBuilder` of its own."""

    def __init__(self, start: capture.KickoffStarted | flow_capture.FlowStarted) -> None:
        self._start = start
        self._end = capture.KickoffEnded("running")
        self._tracker = StateTracker(self._calls_of, is_rehearsal=start.is_rehearsal)
        flows = [start.outline] if isinstance(start, flow_capture.FlowStarted) else []
        self._steps = StepReader(self._tracker, flows, is_rehearsal=start.is_rehearsal)
        self._chains = ResponseChains()
        self._placed: dict[int, flow_capture.KickoffPlaced] = {}
        self._kickoffs: dict[int, KickoffBuilder] = {}
        self._owners: list[KickoffBuilder] = []
        """The builder of each task's kickoff, by the task's position."""
        self._memory: list[MemoryRecord] = []
        self._models: dict[tuple[str, str], ModelFacts] = {}
        self._embeddings: dict[tuple[str, str], Embeddings] = {}
        self._stored: dict[Stored, None] = {}
        self._notes: dict[str, None] = {}
        self._version_caveat: str | None = None
        self._is_partial = False
        if isinstance(start, capture.KickoffStarted):
            self._begin_kickoff(flow_capture.KickoffPlaced(0, "crew", None), start)

    def read(self, event: capture.Event) -> None:
        """Take in one event. A Flow wraps its kickoffs' events in `InKickoff`; a plain crew's come bare."""
        is_wrapped = isinstance(event, flow_capture.InKickoff)
        number, event = event if isinstance(event, flow_capture.InKickoff) else (0, event)
        match event:
            case flow_capture.KickoffPlaced():
                self._placed[event.kickoff] = event
            case capture.KickoffStarted():
                self._begin_kickoff(self._placed[number], event)
            case capture.KickoffEnded():
                self._end = self._end if is_wrapped else event
            case capture.ModelSeen(facts):
                priced = with_price(facts, self._start.time)
                self._models[facts.name, facts.provider] = replace(priced, counts_exactly=is_exact_for(facts.name))
            case capture.Embedded(request):
                self._add_embedding(request)
            case capture.StoreSeen(stored):
                self._stored[stored] = None
            case capture.VersionDiffers(caveat):
                self._version_caveat = caveat
                self._notes[caveat] = None
            case capture.Noted(sentence):
                self._notes[sentence] = None
            case flow_capture.PartlyHidden():
                self._is_partial = True
            case _ if is_wrapped or not self._steps.flows:
                self._read_for_kickoff(self._kickoffs[number], event)
            case _:
                self._steps.read(event)

    def trace(self) -> Trace:
        """Return the trace of the events read so far."""
        start, steps = self._start, self._steps
        kickoffs = tuple(builder.kickoff() for builder in self._kickoffs.values())
        wording = next((fixed_wording(builder.start.wording) for builder in self._kickoffs.values()), None)
        step_notes = steps.notes(kickoffs, self._name_of, is_completed=self._end.status == "completed")
        return Trace(
            kickoffs=kickoffs,
            origin="rehearsal" if start.is_rehearsal else "recording",
            status=self._end.status,
            error=self._end.error,
            inputs=start.inputs,
            memory=tuple(self._memory),
            models=tuple(self._models[name] for name in sorted(self._models)),
            embeddings=tuple(self._embeddings[name] for name in sorted(self._embeddings)),
            stored=tuple(self._stored),
            notes=tuple(dict.fromkeys([*step_notes, *self._notes])),
            is_partial=self._is_partial or bool(steps.cut_loops),
            context_header_tokens=count_tokens(wording.context_header.text) if wording else 0,
            divider_tokens=count_tokens(wording.divider.text) if wording else 0,
            crewai_version=start.crewai_version,
            version_caveat=self._version_caveat,
            id=start.id,
            started=start.time,
            flows=tuple(steps.flows),
            steps=tuple(steps.steps),
            state_writes=self._tracker.writes(),
            state_defaults=steps.state_defaults,
            cut_loops=tuple(steps.cut_loops),
            left_over=self._tracker.left_over_in_prompts(),
        )

    def _begin_kickoff(self, placed: flow_capture.KickoffPlaced, start: capture.KickoffStarted) -> None:
        """Create the builder for a new kickoff, whose tasks follow those of the earlier kickoffs."""
        first, is_in_flow = len(self._owners), bool(self._steps.flows)
        placement = Placement(len(self._kickoffs), first, is_in_flow, placed.kind, placed.step)
        available, others = self._tracker.available_to(placed.step), self._tracker.answers()
        split = cache(partial(self._split_off_state, available, others)) if is_in_flow else None
        builder = self._kickoffs[placed.kickoff] = KickoffBuilder(start, placement, self._chains, self._notes, split)
        self._owners += [builder] * len(start.outline.tasks)
        self._is_partial |= start.is_partial
        if placed.step is not None:
            self._steps.add_tasks(placed.step, range(first, len(self._owners)))

    def _read_for_kickoff(self, builder: KickoffBuilder, event: capture.Event) -> None:
        """Pass an event to its kickoff's builder, recording answers and memory records for the whole run."""
        placement = builder.placement
        match event:
            case capture.TaskChanged(task, "completed", str(output)) if placement.is_in_flow:
                self._tracker.add_answer(placement.first_task + task, output, placement.step)
                builder.read(event)
            case capture.Remembered(record):
                number = self._add_memory_record(record, placement)
                writer = self._memory[number].writer
                builder.add_memory_record(number, self._memory[number], "" if writer is None else self._name_of(writer))
            case _:
                builder.read(event)

    def _add_memory_record(self, record: MemoryRecord, placement: Placement) -> int:
        """Return a memory record's index in the run, adding it unless an earlier kickoff of this run saved it."""
        if record.earlier_run and placement.number:
            for number, known in enumerate(self._memory):
                if known.text == record.text:
                    return number
        self._memory.append(replace(record, writer=placement.position(record.writer)))
        return len(self._memory) - 1

    def _add_embedding(self, request: Embeddings) -> None:
        """Add an embedding request to the running total for its model."""
        key = request.name, request.provider
        so_far = self._embeddings.get(key) or with_price(replace(request, requests=0, tokens=0), self._start.time)
        self._embeddings[key] = replace(
            so_far,
            requests=so_far.requests + request.requests,
            tokens=so_far.tokens + request.tokens,
            is_estimate=so_far.is_estimate or request.is_estimate,
        )

    def _split_off_state(self, available: Sources, others: Sources, segment: Segment) -> tuple[Segment, ...]:
        """Return the segment in pieces, with any text that a Flow carried there attributed to its writer."""
        if segment.source is None and segment.kind in _MAY_HOLD_STATE:
            return self._tracker.cut(segment, available, others, self._name_of)
        return (segment,)

    def _calls_of(self, position: int) -> tuple[Call, ...]:
        builder = self._owners[position]
        return builder.task(position - builder.placement.first_task).calls

    def _name_of(self, position: int) -> str:
        builder = self._owners[position]
        return builder.start.outline.tasks[position - builder.placement.first_task].name
