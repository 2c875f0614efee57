"""One place where a followed text was found."""

from __future__ import annotations

from typing import Literal, NamedTuple

from crewviz.model.calls import SegmentKind
from crewviz.model.outline import NodeId

MentionKind = SegmentKind | Literal["input", "record", "reply", "answer"]


class Mention(NamedTuple):
    """One place in a run where a followed text was found."""

    task: int | None
    """None for an input or a memory record."""
    call: int | None
    """Its index among the task's calls. None for the answer."""
    kind: MentionKind
    """A kind of segment, or `input`, `record`, `answer`, or `reply` for a reply that was not passed on."""
    source: NodeId | None
    """The task that wrote that part of the prompt, or that record."""
    label: str
    excerpt: str

    @property
    def is_in_a_prompt(self) -> bool:
        return self.task is not None and self.kind not in ("reply", "answer")
