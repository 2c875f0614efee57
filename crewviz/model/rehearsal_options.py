"""The options of a rehearsal, as one record that can be sent to another process."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from crewviz.model.trace import MemoryRecord, ToolUse, Trace

DEFAULT_OUTPUT_TOKENS = 500
BY_TASK = ("outputs", "tool_calls", "tool_result_tokens")
"""The options that may be a dict with an entry for each task."""


@dataclass(frozen=True)
class RehearsalOptions:
    """The options of one rehearsal. `crewviz.rehearse` describes each."""

    outputs: Mapping[Any, Any] | Trace = field(default_factory=dict)
    output_tokens: int = DEFAULT_OUTPUT_TOKENS
    run_callbacks: bool = False
    run_tools: bool = False
    memory: tuple[MemoryRecord, ...] = ()
    tool_calls: int | Mapping[Any, int] = 0
    tool_result_tokens: int | Mapping[Any, int] = ToolUse().result_tokens
    routes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    max_visits: int = 3
    says_no: bool = False
    """Whether a Flow's filler has false for each boolean and null for each optional field. Only `check` sets it."""

    @property
    def runs_users_functions(self) -> bool:
        """Whether the rehearsal really runs the user's callbacks or tools."""
        return bool(self.run_callbacks or self.run_tools)

    @property
    def replayed(self) -> Trace | None:
        """The earlier run that is being replayed, if there is one."""
        return self.outputs if isinstance(self.outputs, Trace) else None
