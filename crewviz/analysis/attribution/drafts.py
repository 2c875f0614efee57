"""The mutable drafts of a kickoff, its tasks and its conversations, which attribution fills in event by event."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from crewviz.analysis.attribution.fixed_wording import FixedWording
from crewviz.analysis.attribution.pieces import Piece
from crewviz.model.calls import Call
from crewviz.model.capture import TaskChanged, Text
from crewviz.model.flow import KickoffKind
from crewviz.model.outline import CrewOutline, NodeId
from crewviz.model.trace import Invocation, Recall, TaskField, TaskRun, ToolUse, node_in_flow

AS_WRITTEN: dict[TaskField, Piece] = {
    "description": Piece("", "task", "description", part="description"),
    "expected_output": Piece("", "task", "expected output", part="expected_output"),
}
PiecesByMessage = dict[tuple[int | None, Text], list[Piece]]
"""The pieces that one call sent, by message index and text."""


class Placement(NamedTuple):
    """A kickoff's place in its run. Events number tasks within the crew, and the trace numbers them within the run."""

    number: int
    first_task: int
    is_in_flow: bool
    kind: KickoffKind
    step: int | None

    def position(self, task: int | None) -> int | None:
        """Convert a task's position in its crew to its position in the run."""
        return None if task is None else self.first_task + task

    def node(self, node: NodeId | None) -> NodeId | None:
        """Convert a graph node's id in its crew to its id in the run."""
        return node_in_flow(node, self.first_task) if node is not None and self.is_in_flow else node


@dataclass(eq=False)
class Conversation:
    """One agent's attempt at one task, from its first prompt to its final answer."""

    context: list[Piece]
    delegated: bool = False
    is_retry: bool = False
    recalled: dict[Piece, Recall] = field(default_factory=dict)
    sent: PiecesByMessage = field(default_factory=dict)
    """What the latest call sent. `sent_before` is the same for the call before that."""
    sent_before: PiecesByMessage = field(default_factory=dict)
    latest: Call | None = None
    """Its last call to have ended, as the provider's client sent it."""


@dataclass(eq=False)
class TaskDraft:
    """What the events so far say about one task."""

    state: TaskChanged
    texts: dict[TaskField, list[Piece]]
    """Its description and expected output as they stand, cut by who wrote them."""
    upstream: list[Piece] = field(default_factory=list)
    """The outputs that CrewAI gathered as its context."""
    calls: dict[int, Call] = field(default_factory=dict)
    invocations: list[Invocation] = field(default_factory=list)
    recalls: dict[int, Recall] = field(default_factory=dict)
    answers: list[str] = field(default_factory=list)
    """Every form that its answer has taken. Hidden calls quote them."""
    tool_use: ToolUse | None = None

    def to_task_run(self, name: str, calls: tuple[Call, ...], placement: Placement) -> TaskRun:
        """Return the task's frozen record, with these calls."""
        return TaskRun(
            name=name,
            status=self.state.status,
            output=self.state.output,
            calls=calls,
            typed_output=self.state.typed_output,
            invocations=tuple(self.invocations),
            recalls=tuple(self.recalls.values()),
            error=self.state.error,
            tool_use=self.tool_use,
            step=placement.step,
            kickoff=placement.number,
        )


@dataclass(eq=False)
class KickoffDraft:
    """What the events so far say about one kickoff."""

    outline: CrewOutline
    wording: FixedWording
    tasks: list[TaskDraft]
    placement: Placement
    notes: dict[str, None]
    """The whole run's notes, in order and without repeats."""
    conversations: dict[int, Conversation] = field(default_factory=dict)
    crew_calls: dict[int, Call] = field(default_factory=dict)

    def calls_of(self, task: int | None) -> dict[int, Call]:
        """Return a task's calls by number, or for None the calls that belong to no task."""
        return self.crew_calls if task is None else self.tasks[task].calls

    def conversation(self, number: int | None) -> Conversation | None:
        """Return the agent's conversation that an event refers to by number, or None if the event is in none."""
        return None if number is None else self.conversations.get(number)
