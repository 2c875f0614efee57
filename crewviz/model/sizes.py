"""A run reduced to its sizes: all that cost and forecasts need, with none of the text."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from crewviz.model.calls import Usage
from crewviz.model.outline import NodeId
from crewviz.model.price import ModelFacts


@dataclass(frozen=True, slots=True)
class CallSize:
    model: str
    input_tokens: int
    output_tokens: int
    usage: Usage | None = None
    """The provider's count; in a forecast, scaled with the change."""
    failed: bool = False
    carries_context: bool = False
    """Whether the task's context is in this call, or would be if the task had any."""
    context_tokens: int = 0
    """The part of `input_tokens` that is context, with its header and dividers."""
    answers: bool = False
    """Whether the reply is the task's answer."""
    answer_copies: int = 0
    """How often the prompt quotes the task's own answer, as a judging or remembering call does."""


@dataclass(frozen=True, slots=True)
class Slice:
    """One upstream output inside a prompt."""

    source: NodeId
    tokens: int


@dataclass(frozen=True, slots=True, repr=False)
class TaskSize:
    name: str
    original: int | None
    """Its position in the run that was measured. None for an inserted summary task."""
    calls: tuple[CallSize, ...] = ()
    prompt_tokens: int = 0
    """The size of its first prompt."""
    context: tuple[Slice, ...] = ()
    """The upstream outputs in that prompt, by their positions among these tasks."""
    answer_tokens: int = 0
    """The size of the model's final answer."""
    passed_tokens: int | None = None
    """The size of what it passes on, after guardrails and callbacks. None when it was skipped or did not finish."""
    skipped: bool = False
    rewritten: bool = False
    """Whether a guardrail or callback replaced the answer, rather than adding to it."""

    @property
    def finished(self) -> bool:
        return self.skipped or self.passed_tokens is not None

    @property
    def input_tokens(self) -> int:
        return sum(call.input_tokens for call in self.calls)

    @property
    def output_tokens(self) -> int:
        return sum(call.output_tokens for call in self.calls)

    @property
    def context_tokens(self) -> int:
        """The part of `input_tokens` that is context, counted each time that it is sent."""
        return sum(call.context_tokens for call in self.calls)

    def __repr__(self) -> str:
        return f"<Task {self.name[:40]!r}: {self.input_tokens:,} in, {self.output_tokens:,} out>"


@dataclass(frozen=True, slots=True, repr=False)
class RunSize:
    tasks: tuple[TaskSize, ...]
    basis: Literal["rehearsal", "recording", "forecast"]
    crew_calls: tuple[CallSize, ...] = ()
    models: tuple[ModelFacts, ...] = ()
    header_tokens: int = 0
    divider_tokens: int = 0
    leftovers: dict[NodeId, int] = field(default_factory=dict)
    """Outputs that predate the run but reach a task that lists them: an outside task's, or a skipped task's."""
    lower_bound: bool = False
    version_caveat: str | None = None

    @property
    def calls(self) -> tuple[CallSize, ...]:
        return (*self.crew_calls, *(call for task in self.tasks for call in task.calls))

    @property
    def input_tokens(self) -> int:
        return sum(call.input_tokens for call in self.calls)

    @property
    def output_tokens(self) -> int:
        return sum(call.output_tokens for call in self.calls)
