"""What a task was told through a Flow's state, and what became of its own answer there."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from crewviz.analysis.graph import GraphEdge, observed_edges
from crewviz.analysis.wording import counted, listing
from crewviz.model.calls import Segment
from crewviz.model.flow import StateWrite
from crewviz.model.outline import NodeId
from crewviz.model.trace import Trace
from crewviz.render.sentence import Sentence, say

NOT_TRACED = "Numbers, booleans and reworded text are not traced."
_MOST_FATES = 3

Names = Callable[[Iterable[NodeId | None]], str]


class StateTransfers:
    """The text that passed between a run's tasks through a Flow's state, and sentences that describe it."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace

    @cached_property
    def edges(self) -> list[GraphEdge]:
        """The observed edges that go through the state."""
        return [edge for edge in observed_edges(self._trace) if edge.kind == "state"] if self._trace.flows else []

    def into(self, positions: Sequence[int]) -> list[GraphEdge]:
        """Return the state edges that end at any of these tasks."""
        return [edge for edge in self.edges if edge.target in positions]

    def out_of(self, positions: Sequence[int]) -> list[GraphEdge]:
        """Return the state edges that start at any of these tasks."""
        return [edge for edge in self.edges if edge.source in positions]

    def unread(self, positions: Sequence[int]) -> list[StateWrite]:
        """Return these tasks' writes to the state that reached no prompt.

        There are none while a run goes on, since any field may yet be read.
        """
        writes = () if self._trace.status == "running" else self._trace.state_writes
        return [write for write in writes if write.task in positions and not write.reached_a_prompt]

    def left_over(self, position: int) -> list[Segment]:
        """Return the segments of a task's first prompt that an earlier kickoff left in the state."""
        prompt = self._trace.tasks[position].first_prompt
        return [each for each in (prompt.segments if prompt else ()) if each.kind == "state" and each.source is None]

    def describe_incoming(self, positions: Sequence[int], subject: Sentence, names: Names) -> Iterator[Sentence]:
        """Yield sentences, opening with `subject`, on what these tasks receive through the state."""
        if edges := self.into(positions):
            tokens, writers = sum(edge.tokens or 0 for edge in edges), names(edge.source for edge in edges)
            ending = " (inferred from matching words)." if edges[0].inferred else "."
            yield subject + say("gets **{}** tokens from **{}** through `{}`" + ending, tokens, writers, vias_of(edges))
        if old := [segment for position in positions for segment in self.left_over(position)]:
            template = "gets **{}** tokens that an earlier kickoff left in `{}`."
            yield (say("It also") if edges else subject) + say(template, sum(each.tokens for each in old), vias_of(old))

    def describe_outgoing(self, positions: Sequence[int], names: Names) -> Iterator[Sentence]:
        """Yield sentences on which tasks receive these tasks' answers through the state."""
        if edges := self.out_of(positions):
            yield say("Its answer goes through `{}` to **{}**.", vias_of(edges), names(edge.target for edge in edges))
        if unread := self.unread(positions):
            yield say("No prompt is seen to get it from `{}`.", vias_of(unread))

    def summary(self, names: Names) -> Sentence:
        """Return sentences on how much text went through the state in the whole run, and what reached no prompt."""
        noun = "inferred edge" if self._trace.origin == "recording" else "edge"
        tokens = sum(edge.tokens or 0 for edge in self.edges)
        told = say("**{}** tokens travel between kickoffs, on {}.", tokens, counted(len(self.edges), noun))
        by_fate: dict[str, list[StateWrite]] = {}
        for write in self.unread(range(len(self._trace.tasks))):
            by_fate.setdefault(fate_of(self._trace, write), []).append(write)
        for fate, writes in list(by_fate.items())[:_MOST_FATES]:
            told += say("What **{}** left in `{}` is {}.", names(each.task for each in writes), vias_of(writes), fate)
        return told + say(NOT_TRACED)


def fate_of(trace: Trace, write: StateWrite) -> str:
    """Return a few words on what became of a write that reached no prompt, such as "read by save"."""
    if write.step is None:
        return "in no prompt"
    writer = trace.steps[write.step]
    flow, field = (
        trace.flows[writer.flow],
        write.via.removeprefix("state.").removesuffix(f" of {trace.flows[writer.flow].name}"),
    )
    later = [flow.step(step.name) for step in trace.steps[write.step + 1 :] if step.flow == writer.flow]
    for steps in (later, [flow.step(writer.name)]):
        if readers := dict.fromkeys(step.name for step in steps if field in step.reads):
            return f"read by {listing(readers, 3)}"
    if any(step.reads_any for step in (flow.step(writer.name), *later)):
        return "in no prompt"
    if any(step.reads_any or field in step.reads for step in flow.steps):
        return "not read afterwards"
    # What the last step saves is there for whoever kicked the Flow off.
    return "never read" if any(step.trigger == write.step for step in trace.steps) else "left as a result"


def vias_of(carried: Iterable[GraphEdge | StateWrite | Segment]) -> str:
    """Return the names of up to three state fields or arguments that carried the text, joined by commas.

    There is no "and", since a sentence sets the whole list as code.
    """
    names = list(dict.fromkeys(each.via or "state" for each in carried))
    return ", ".join(names[:3]) + ", …" * (len(names) > 3)
