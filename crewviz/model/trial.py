"""What a trial found."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from crewviz.model.calls import SegmentKind
from crewviz.model.outline import NodeId

Verdict = Literal["needed", "no difference", "unclear"]


@dataclass(frozen=True, slots=True, repr=False)
class TrialResult:
    """The verdict on one source of one task, or on one change to it. Positions are those of the typical run."""

    task: int
    source: NodeId | None
    """The task that wrote the source. None for a tool's results, for knowledge, and for a change of model."""
    verdict: Verdict
    lost: tuple[str, ...] = ()
    """The names, figures and passages that the answers lose without it."""
    tokens: int = 0
    """The input tokens that the cut would save in one run."""
    kind: SegmentKind | Literal["change"] = "context"
    tool: str = ""
    message: str = ""
    """The evidence, in a sentence."""
    task_name: str = ""
    source_name: str = ""
    answers_with: tuple[str, ...] = ()
    answers_without: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<TrialResult task={self.task} source={self.source!r} {self.kind}: {self.verdict}>"
