"""How two runs differ."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from crewviz.model.outline import NodeId


@dataclass(frozen=True, slots=True)
class Edge:
    """An edge that only one of two runs has. Positions are those of the later run, or of the earlier if removed."""

    source: NodeId
    target: int
    kind: str
    tokens: int
    source_name: str
    target_name: str


@dataclass(frozen=True, slots=True)
class Side:
    """A task's figures in one of the two runs."""

    position: int
    status: str
    input_tokens: int
    output_tokens: int
    cost: float | None


@dataclass(frozen=True, slots=True)
class TaskPair:
    """One task in both runs. A side is None when that run has no such task."""

    name: str
    before: Side | None
    after: Side | None

    @property
    def input_change(self) -> int:
        return (self.after.input_tokens if self.after else 0) - (self.before.input_tokens if self.before else 0)


@dataclass(frozen=True, slots=True)
class PromptDifference:
    """One part of a prompt that is not the same in both runs."""

    change: Literal["added", "removed", "changed"]
    label: str
    before: str
    after: str
    tokens: int
    """How much the prompt grew by it."""


@dataclass(frozen=True, slots=True)
class ToolChange:
    """A tool that is not the same in two runs, or may not be."""

    name: str
    change: Literal["changed", "added", "removed", "unknown"]
    tasks: tuple[int, ...]
    """The positions in the later run of the tasks that it concerns."""
    is_measured: bool
    """Whether the comparison's figures take in what the change does to the tool's results."""
    message: str


@dataclass(frozen=True, slots=True)
class ModelChange:
    """A model that took the place of another."""

    before: str
    after: str
    tasks: tuple[int, ...]
    """The positions in the later run of the tasks that it concerns. Empty for the crew's own calls."""
    message: str
