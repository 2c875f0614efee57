"""An edit to a crew's wiring or sizes, and the crew that it leads to."""

from __future__ import annotations

from dataclasses import dataclass, field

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


@dataclass(frozen=True, slots=True)
class PlannedTask:
    """A task of the changed crew. Its `outline.context` holds positions in that crew."""

    outline: TaskOutline
    original: int | None
    """Its position before the change. None for an inserted summary task."""
    follows: int | None = None
    """For a summary task, the original position of the task that it was put after."""
    lender: int = 0
    """For a summary task, the original position of the task whose agent does it."""
    rewired: bool = False
    answer_tokens: int | None = None
    """The size asked for, if one was."""
    tool_calls: int | None = None
    tool_result_tokens: int | None = None

    @property
    def changes_tool_use(self) -> bool:
        return self.tool_calls is not None or self.tool_result_tokens is not None
