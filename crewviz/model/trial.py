"""What a trial found, and the answers that it paid for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from crewviz.model.outline import NodeId

Verdict = Literal["needed", "no difference", "unclear"]


@dataclass(frozen=True, slots=True, repr=False)
class TrialResult:
    """The verdict on one source of one task, or on one change to it. Positions are those of the typical run."""

    task: int
    source: NodeId | None
    """The task that wrote the source. None where the change was of another kind."""
    verdict: Verdict
    lost: tuple[str, ...] = ()
    """The names, figures and passages that the answers lose without it."""
    tokens: int = 0
    """The input tokens that the cut would save in one run."""
    kind: Literal["context", "state", "order", "max_tool_result", "model"] = "context"
    message: str = ""
    """The evidence, in a sentence or two."""
    is_cut: bool = False
    """Whether it is part of the trial's `change`. A source that is idle alone may be needed once another is cut."""
    answers_with: tuple[str, ...] = ()
    answers_without: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<TrialResult task={self.task} source={self.source!r} {self.kind}: {self.verdict}>"


@dataclass(frozen=True, slots=True)
class Setting:
    """One entry of a change: `what_if(argument={task: value})`."""

    argument: Literal["context", "max_tool_result", "model"]
    task: int
    value: Any


@dataclass(frozen=True, slots=True)
class Sampled:
    """The answers to one request, which is known by a hash of all that was sent."""

    request: str
    answers: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class TrialRecord:
    """A whole trial. It is kept with the run whose positions it uses."""

    results: tuple[TrialResult, ...]
    change: tuple[Setting, ...] = ()
    cost: float | None = None
    calls: int = 0
    models: tuple[str, ...] = ()
    stopped: str | None = None
    """Why it ended early, if it did."""
    sampled: tuple[Sampled, ...] = ()
