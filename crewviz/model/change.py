"""An edit to a crew's wiring or sizes, and the crew that it leads to."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from crewviz.model.outline import NodeId, TaskOutline


@dataclass(frozen=True, slots=True)
class Change:
    """A what-if edit, as it was asked for. Tasks are positions in the crew before the edit."""

    context: dict[int, tuple[NodeId, ...] | None] = field(default_factory=dict)
    """None leaves `context` unset, which means all prior outputs."""
    output_tokens: dict[int, int] = field(default_factory=dict)
    summary_after: dict[int, int] = field(default_factory=dict)
    tool_calls: dict[int, int] = field(default_factory=dict)
    tool_result_tokens: dict[int, int] = field(default_factory=dict)
    model: dict[int, str] = field(default_factory=dict)
    max_tool_result: dict[int, int] = field(default_factory=dict)
    keywords: dict[str, Any] = field(default_factory=dict, compare=False)
    """The arguments of `what_if` that it was read from, as plain data."""


@dataclass(frozen=True, slots=True)
class PlannedTask:
    """A task of the changed crew. Its `outline.context` holds positions in that crew."""

    outline: TaskOutline
    original: int | None
    """Its position before the change. None for an inserted summary task."""
    follows: int | None = None
    """For a summary task, the original position of the task that it was put after."""
    rewired: bool = False
    answer_tokens: int | None = None
    """The size asked for, if one was."""
    tool_calls: int | None = None
    tool_result_tokens: int | None = None
    model: str | None = None
    max_tool_result: int | None = None

    @property
    def anchor(self) -> int:
        """Its position before the change. For a summary task, that of the task that it was put after."""
        return self.follows or self.original or 0

    @property
    def has_code(self) -> bool:
        """Whether the change to it is one that code or a configuration file can make."""
        return self.rewired or self.answer_tokens is not None or bool(self.model or self.max_tool_result)

    @property
    def changes_tool_use(self) -> bool:
        return self.tool_calls is not None or self.tool_result_tokens is not None
