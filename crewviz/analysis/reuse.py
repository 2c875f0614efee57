"""Finds what each answer repeats of the sources in its prompts. Repeating is a hint that a source was used."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from crewviz.analysis.forecast.marks import FILLER_TITLE
from crewviz.analysis.matching.details import Detail, Details
from crewviz.analysis.matching.figures import every_reading
from crewviz.analysis.matching.words import unescaped
from crewviz.analysis.task_kinds import TaskKind, task_kinds
from crewviz.analysis.tool_use import tool_results
from crewviz.model.calls import Call, Segment, SegmentKind
from crewviz.model.outline import NodeId
from crewviz.model.trace import TaskRun, Trace
from crewviz.model.trial import TrialResult

HINT = "Repeating is a hint, and not proof."
NO_ANSWERS = "No task has both a source and a real answer. Filler shows nothing: record a run, or script the answers."

_SOURCE_KINDS = ("context", "tool_result", "memory", "knowledge", "state")


class Source(NamedTuple):
    """Something that a task was given to work from: an earlier task, a tool, memory, knowledge or a Flow's state."""

    kind: SegmentKind
    node: NodeId | None
    """The task that wrote it, if one did."""
    tool: str = ""


class Use(NamedTuple):
    """One source of one task, and whether the task's replies repeat it."""

    task: int
    source: Source
    tokens: int
    """Counted each time that it is sent."""
    arrivals: dict[int, bool]
    """For each call that brought a part of it, whether that part is repeated."""

    @property
    def is_used(self) -> bool:
        return any(self.arrivals.values())


class Unsourced(NamedTuple):
    """A figure in a task's answer that none of its prompts held."""

    task: int
    text: str
    readings: tuple[str, ...]
    reached_result: bool


class Repeat(NamedTuple):
    """One place where a reply repeats a source."""

    detail: Detail
    source: Source
    call: int
    """The index of the call that brought that part of the source."""
    holder: Details


class RunReuse(NamedTuple):
    """What the answers of one run repeat, and what they state that no prompt held."""

    uses: tuple[Use, ...] = ()
    unsourced: tuple[Unsourced, ...] = ()


def reuse_in(trace: Trace) -> RunReuse:
    """Read every real answer of a run against its prompts."""
    answers = list(read_answers(trace).values())
    return RunReuse(
        tuple(use for answer in answers for use in answer.uses()),
        tuple(figure for answer in answers for figure in answer.unsourced()),
    )


def has_real_answer(trace: Trace, position: int) -> bool:
    """Return whether a task finished with words that a model or the user wrote. Filler shows nothing."""
    is_real = trace.origin != "rehearsal" or position in trace.scripted
    run = trace.tasks[position]
    # `ScriptedLLM` answers with filler in a recording too.
    return is_real and run.status == "completed" and not FILLER_TITLE.match(run.output or "")


def read_answers(trace: Trace) -> dict[int, Answer]:
    """Return a reader for each task with a real answer, by position. They share what they work out of each text."""
    details = cache(Details)
    positions = (position for position in range(len(trace.tasks)) if has_real_answer(trace, position))
    return {position: Answer(trace, position, details) for position in positions}


def sources_in(run: TaskRun) -> dict[int, Source]:
    """Return the source of each segment that a task's own agent was given to work from, by the segment's `id`."""
    calls = [call for call in run.calls if call.is_own_work]
    tools = {segment.text: request.name for request, segment in tool_results(calls)}
    return {
        id(segment): Source(
            segment.kind, segment.source, tools.get(segment.text, "") if segment.kind == "tool_result" else ""
        )
        for call in calls
        for segment in call.segments
        if segment.kind in _SOURCE_KINDS and segment.tokens
    }


def source_name(trace: Trace, source: Source) -> str:
    """Return words for a source, such as "2 research", "results of search" or "memory"."""
    writer = "" if source.node is None else trace.outline.node_name(source.node)
    writer = f"{source.node + 1} {writer}" if isinstance(source.node, int) else writer
    if source.kind == "context":
        return writer
    if source.kind == "tool_result":
        return f"results of {source.tool}" if source.tool else "tool results"
    return f"{source.kind}, from {writer}" if writer else source.kind


def own_text(call: Call) -> str:
    """Return what a call holds apart from its sources and the model's earlier replies."""
    return "\n".join([each.text for each in call.segments if each.kind not in _SOURCE_KINDS and each.kind != "history"])


class Answer:
    """The replies of one task, set against the sources in its prompts."""

    def __init__(self, trace: Trace, position: int, details: Callable[[str], Details]) -> None:
        self._trace, self._position, self._details = trace, position, details
        self._run = trace.tasks[position]
        self._sources = {key: each for key, each in sources_in(self._run).items() if not self._is_filler(each)}
        self.calls = {number: call for number, call in enumerate(self._run.calls) if call.is_own_work}
        self._given: dict[int, Details] = {}
        self._arrivals: dict[str, int] = {}
        for number, call in self.calls.items():
            for segment in self._parts(call):
                self._arrivals.setdefault(segment.text, number)

    def uses(self) -> Iterator[Use]:
        """Yield each source with whether any reply repeats it."""
        tokens: Counter[Source] = Counter()
        repeated: dict[tuple[Source, str], bool] = {}
        for call in self.calls.values():
            for segment in self._parts(call):
                key = (self._sources[id(segment)], segment.text)
                tokens[key[0]] += segment.tokens
                repeated[key] = repeated.get(key) or any(self._shared(call, segment))
        arrivals: dict[Source, dict[int, bool]] = {source: {} for source in tokens}
        for (source, text), is_repeated in repeated.items():
            arrivals[source][self._arrivals[text]] = is_repeated or arrivals[source].get(self._arrivals[text], False)
        return (Use(self._position, source, count, arrivals[source]) for source, count in tokens.items())

    def repeats(self, number: int) -> Iterator[Repeat]:
        """Yield each place in the reply to one call that repeats a source. What several hold is credited to each."""
        call = self.calls[number]
        for segment in self._parts(call):
            place = self._sources[id(segment)], self._arrivals[segment.text], self._details(segment.text)
            yield from (Repeat(detail, *place) for detail in self._shared(call, segment))

    def details(self, source: Source) -> list[str]:
        """Return what the replies repeat of one source, as they write it. A longer stretch stands for its parts."""
        stretches = (
            call.reply[start:end]
            for number, call in self.calls.items()
            for start, end in joined(
                call.reply, (each.detail for each in self.repeats(number) if each.source == source)
            )
        )
        return list(dict.fromkeys(stretches))

    def unsourced(self) -> Iterator[Unsourced]:
        """Yield each figure of the answer that no prompt held, if the task was given anything to work from."""
        said = self._details(self._run.accepted_answer or "")
        if not (self._sources and said.figures):
            return
        held = set().union(*(self._details(text).readings for text in self._arrivals))
        if figures := {each.readings: each for each in said.figures if held.isdisjoint(each.readings)}:
            first = next(iter(self.calls.values()))
            # History in a later call is the task's own replies. In the first, it is the agent's earlier work.
            told = (each for call in self.calls.values() for each in call.segments if each.kind != "history")
            held = every_reading(unescaped("\n".join({each.text for each in (*first.segments, *told)})))
        for start, end, readings in figures.values():
            if held.isdisjoint(readings):
                reached = not self._details(result_of(self._trace)).readings.isdisjoint(readings)
                yield Unsourced(self._position, said.text[start:end], readings, reached)

    def _parts(self, call: Call) -> Iterator[Segment]:
        return (segment for segment in call.segments if id(segment) in self._sources)

    def _shared(self, call: Call, segment: Segment) -> Iterator[Detail]:
        if id(call) not in self._given:
            self._given[id(call)] = self._details(own_text(call))
        return self._details(call.reply).shared_with(self._details(segment.text), self._given[id(call)])

    def _is_filler(self, source: Source) -> bool:
        """Return whether a rehearsal made the source up, so that no answer could repeat it."""
        if self._trace.origin != "rehearsal":
            return False
        if source.kind == "tool_result":
            return self._run.tool_use is not None
        return isinstance(source.node, int) and source.node not in self._trace.scripted


def result_of(trace: Trace) -> str:
    """Return a run's last answer, which for a crew is its result. A run that did not complete has none."""
    outputs = (run.output for run in reversed(trace.tasks) if run.status == "completed" == trace.status)
    return next(outputs, None) or ""


def joined(text: str, details: Iterable[Detail]) -> list[tuple[int, int]]:
    """Return the start and end of each stretch of a text that some details cover. A space does not part them."""
    stretches: list[tuple[int, int]] = []
    for start, end in sorted((each.start, each.end) for each in details):
        if stretches and text[stretches[-1][1] : start] in ("", " "):
            stretches[-1] = (stretches[-1][0], max(end, stretches[-1][1]))
        else:
            stretches.append((start, end))
    return stretches


class EdgeKey(NamedTuple):
    """A task and one of its sources, named so that they are equal in every run of one crew."""

    task: TaskKind
    kind: SegmentKind
    writer: TaskKind
    tool: str


def edge_key(kinds: Sequence[TaskKind], task: int, source: Source) -> EdgeKey:
    """Return the key of one source of a task, given the kinds of the run's tasks."""
    writer = kinds[source.node] if isinstance(source.node, int) else source.node
    return EdgeKey(kinds[task], source.kind, writer, source.tool)


@dataclass
class Tally:
    """For each source of each task: the runs that sent it, those whose answer repeats it, and its tokens in all."""

    sent: Counter[EdgeKey] = field(default_factory=Counter)
    used: Counter[EdgeKey] = field(default_factory=Counter)
    tokens: Counter[EdgeKey] = field(default_factory=Counter)
    runs: int = 0
    verdicts: dict[EdgeKey, TrialResult] = field(default_factory=dict)
    """Those of any trial that is kept with one of the runs."""

    def add(self, trace: Trace, reuse: RunReuse) -> Tally:
        """Count one more run, and return the tally."""
        kinds = task_kinds(trace)
        keyed = [(edge_key(kinds, use.task, use.source), use) for use in reuse.uses]
        self.sent.update(dict.fromkeys((key for key, _ in keyed), 1))
        self.used.update({key for key, use in keyed if use.is_used})
        for key, use in keyed:
            self.tokens[key] += use.tokens
        for result in trace.trial.results if trace.trial else ():
            if result.kind == "context" or result.kind == "state":
                self.verdicts[edge_key(kinds, result.task, Source(result.kind, result.source))] = result
        self.runs += bool(keyed)
        return self


class Evidence(NamedTuple):
    """What one run's answers repeat, beside the tally of all the runs that are looked at with it."""

    own: RunReuse
    tally: Tally

    @classmethod
    def of(cls, trace: Trace) -> Evidence:
        """Return the evidence of a run that is looked at alone."""
        reuse = reuse_in(trace)
        return cls(reuse, Tally().add(trace, reuse))
