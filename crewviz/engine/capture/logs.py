"""The mutable notes that a watch keeps while the crew runs, and their frozen forms."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from crewviz.analysis.attribution.pieces import Piece
from crewviz.analysis.tokens import count_tokens
from crewviz.model.calls import Call, Usage
from crewviz.model.trace import Firing, Recall, TaskRun, TaskStatus


@dataclass(eq=False)
class CallLog:
    call: Call
    handed_on: bool = False
    """A model that only wraps another makes no request of its own: the inner call is the real one."""
    usage: Usage | None = None

    def answered(self, reply: str) -> None:
        self.call = replace(self.call, reply=reply, output_tokens=count_tokens(reply), usage=self.usage, error=None)

    def failed(self, error: str) -> None:
        self.call = replace(self.call, usage=self.usage, error=error)


@dataclass(eq=False)
class Conversation:
    """One agent's attempt at one task, from its first prompt to its final answer."""

    agent: Any
    task: Any
    context: list[Piece]
    delegated: bool = False
    is_retry: bool = False
    recalled: dict[Piece, Recall] = field(default_factory=dict)
    sent: dict[tuple[int | None, str], list[Piece]] = field(default_factory=dict)
    """What the latest call sent, by message index and text. `sent_before` is the same for the call before it."""
    sent_before: dict[tuple[int | None, str], list[Piece]] = field(default_factory=dict)


@dataclass(eq=False)
class TaskLog:
    name: str
    status: TaskStatus = "not_run"
    upstream: list[Piece] = field(default_factory=list)
    """The outputs that CrewAI gathered as this task's context."""
    calls: list[CallLog] = field(default_factory=list)
    firings: list[Firing] = field(default_factory=list)
    recalls: dict[int, Recall] = field(default_factory=dict)
    answers: list[str] = field(default_factory=list)
    """Every form that its answer has taken. Hidden calls quote them."""
    output: str | None = None
    typed_output: str | None = None
    error: str | None = None

    def frozen(self) -> TaskRun:
        return TaskRun(
            name=self.name,
            status=self.status,
            output=self.output,
            calls=frozen_calls(self.calls),
            typed_output=self.typed_output,
            firings=tuple(self.firings),
            recalls=tuple(self.recalls.values()),
            error=self.error,
        )


def frozen_calls(logs: list[CallLog]) -> tuple[Call, ...]:
    return tuple(log.call for log in list(logs) if not log.handed_on)
