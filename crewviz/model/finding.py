"""What the checks and the search for leaks report."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from crewviz.model.calls import SegmentKind
from crewviz.model.outline import NodeId

Severity = Literal["error", "warning", "note"]
GRAVEST_FIRST: tuple[Severity, ...] = ("error", "warning", "note")


@dataclass(frozen=True, slots=True, repr=False)
class Finding:
    """One result of a check: a problem, and how to fix it.

    In `message` and `fix`, the user's own words stand in “curly quotes” and code in `backticks`.
    """

    code: str
    severity: Severity
    task: int | None
    """None for a finding about the crew as a whole."""
    message: str
    fix: str
    related: tuple[NodeId, ...] = ()
    """The other tasks involved: the far ends of the edges in question."""
    change: dict[str, Any] | None = field(default=None, hash=False)
    """The cure, as arguments for `Run.what_if`. None where the fix is not one that it can forecast."""
    runs: int = 1
    """How many of the runs that were checked had it."""

    def __repr__(self) -> str:
        return f"<Finding {self.severity} {self.code} task={self.task}>"


@dataclass(frozen=True, slots=True)
class NotChecked:
    """A check that could not be made, or only in part."""

    code: str
    reason: str


@dataclass(frozen=True, slots=True, repr=False)
class Leak:
    """Text that belongs to one run and was found in a prompt of another."""

    source_run: int
    """The position, among the runs given, of the run that the text belongs to."""
    target_run: int
    """The position of the run whose prompt held it."""
    text: str
    route: SegmentKind
    """The part of the prompt that brought it: `task`, `agent`, `context`, `tool_result`, `memory` and so on."""
    task: int | None
    """The first task of the target run that was told it by this route."""
    origin: str
    """Where the source run had it, in words."""
    place: str
    """Where the target run got it, in words."""
    source_excerpt: str
    target_excerpt: str
    message: str
    fix: str

    def __repr__(self) -> str:
        text = self.text if len(self.text) <= 30 else f"{self.text[:29]}…"
        return f"<Leak {text!r}: run {self.source_run} to run {self.target_run} by {self.route}>"
