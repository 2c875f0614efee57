"""What the picture shows, before anything has a position: columns of slices, and the links between them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from crewviz.model.costs import WindowUse
from crewviz.model.outline import NodeId
from crewviz.model.trace import MemoryRecord, Recall, TaskStatus
from crewviz.render.lenses import Lens

Lenses = frozenset[Lens]
ColumnStatus = TaskStatus | Literal["stopped"]

MOST_WITH_EVERY_ARC = 12
MOST_WITHOUT_MATRIX = 25
CHIP_COLOUR = "#454B5C"
KIND_NAMES = {"framing": "CrewAI text", "tool_result": "tool results", "unknown": "unknown", "state": "state"}
PURPOSE_NAMES = {"task": "repeated task call", "tool_round": "tool round", "other": "other call"}
SOURCED = ("context", "state", "history")
"""The kinds of text that take the colour of the task that they came from."""
ROUND_NAMES = {"round": "new tool result", "resent": "sent again"}


@dataclass(frozen=True, slots=True)
class Slice:
    """One coloured part of a task's bar: the input tokens that have one origin."""

    kind: str
    """A segment kind, `calls` for the other calls, or `resent` and `round` for the two parts of a tool round."""
    label: str
    tokens: int
    colour: str
    lenses: Lenses = frozenset()
    source: NodeId | None = None
    calls: tuple[int, ...] = ()
    """The tool rounds that the slice is part of, as indices among the task's calls."""
    is_idle: bool = False
    """Whether it is a source of which the answer repeats nothing."""

    @property
    def anchor(self) -> str:
        """The id of the matching text in the side panel, which a click on the slice opens."""
        if self.calls:
            return f"call-{self.calls[0]}" if len(self.calls) == 1 else "calls"
        return anchor_of(self.kind, self.source)


@dataclass(frozen=True, slots=True)
class Chip:
    """A small tag on a task's card, for its output model or its callback."""

    wordings: tuple[str, ...]
    """Versions of the text, from the fullest to the shortest."""
    colour: str
    lens: Lens


@dataclass(frozen=True, slots=True)
class Column:
    """One task in the picture: its bar and its card. It may also be a stack of tasks, or the crew's own calls."""

    node: NodeId | None
    step: int | None
    """The position of the task that a click selects. None for an outside task, and for the crew's own calls."""
    number: str
    name: str
    role: str
    colour: str
    status: ColumnStatus = "completed"
    slices: tuple[Slice, ...] = ()
    chips: tuple[Chip, ...] = ()
    captions: dict[Lens, tuple[str, ...]] = field(default_factory=dict)
    conditional: bool = False
    retries: int = 0
    billed: str = ""
    """What the provider reported for the task, in words."""
    recalls: tuple[Recall, ...] = ()
    ghost: int | None = None
    """A total to compare with, which is drawn as an outline behind the bar."""
    group: int | None = None
    """In a Flow, the index of its step's sign."""
    lead: int | None = None
    """In a fan-out, the position of the first task like it."""
    members: tuple[Column, ...] = ()
    """The tasks that a stack stands for. Its own slices are those of the tallest."""

    @property
    def tokens(self) -> int:
        return sum(part.tokens for part in self.slices)


@dataclass(frozen=True, slots=True)
class Link:
    """An edge between two columns: text that passed from one task to another, or a condition that tested it."""

    source: int
    target: int
    """The index of a column, as `source` is."""
    kind: str
    tokens: int
    lenses: Lenses = frozenset()
    via: str | None = None
    """In a Flow, the field or argument that carried the text. Such a link runs in a lane, and others are arcs."""
    inferred: bool = False
    usage: str = ""
    """Its label under the Used lens."""
    is_idle: bool = False


@dataclass(frozen=True, slots=True)
class Write:
    """A task's answer, saved in a field of a Flow's state."""

    column: int
    via: str
    fate: str
    """What became of it, if it reached no prompt. Otherwise empty."""


@dataclass(frozen=True, slots=True)
class StepSign:
    """The label over one visit to a Flow's step."""

    wordings: tuple[str, ...]
    """Versions of the text, from the fullest to the shortest."""
    is_router: bool = False
    failed: bool = False
    cut_after: bool = False


@dataclass(frozen=True)
class Board:
    """The content of a run's picture, with no positions yet: its columns, links, memory records and Flow steps."""

    columns: tuple[Column, ...]
    links: tuple[Link, ...]
    batches: tuple[range, ...] = ()
    """Stretches of columns that run at the same time."""
    memory: tuple[MemoryRecord, ...] | None = None
    windows: tuple[WindowUse, ...] = ()
    ghost_name: str = ""
    signs: tuple[StepSign, ...] = ()
    writes: tuple[Write, ...] = ()
    merged: bool = False
    """Whether a prompt's earlier outputs are too many for a slice each."""

    @cached_property
    def places(self) -> dict[NodeId | None, int]:
        """The index of the column that each task is in, alone or in a stack."""
        return {task.node: x for x, column in enumerate(self.columns) for task in column.members or [column]}

    @cached_property
    def arcs(self) -> list[Link]:
        """The links that are drawn as arcs: all but those that go through a Flow's state."""
        return [link for link in self.links if link.via is None]

    @cached_property
    def lanes(self) -> list[str]:
        """The fields and arguments that carry text, in the order that they were first written."""
        uses = [(write.column, write.via) for write in self.writes]
        uses += [(link.source, link.via) for link in self.links if link.via]
        return list(dict.fromkeys(via for _, via in sorted(uses, key=lambda use: use[0])))

    def segment_keys(self, *links: Link) -> tuple[str, ...]:
        """Return a key such as "context-2" for each link: the kind of segment that it delivers, and the source."""
        kinds = {"explicit": "context", "implicit": "context", "chain": "history"}
        return tuple(f"{kinds.get(link.kind, link.kind)}-{self.columns[link.source].node}" for link in links)

    @property
    def is_sparse(self) -> bool:
        """Whether this is a Flow with few enough arcs to show them all, as is usual: most stay inside its crews."""
        return bool(self.signs) and len(self.arcs) <= 2 * len(self.columns)

    @property
    def has_matrix(self) -> bool:
        """Whether there are so many tasks that the edges are also drawn as a matrix."""
        return len(self.columns) > MOST_WITHOUT_MATRIX and not self.is_sparse

    @cached_property
    def focus(self) -> int | None:
        """The one column whose arcs are shown when the animation is at rest, or None if all arcs are shown."""
        if len(self.columns) <= MOST_WITH_EVERY_ARC or self.is_sparse:
            return None
        received: Counter[int] = Counter()
        for link in self.arcs:
            received[link.target] += link.tokens
        return max(range(len(self.columns)), key=lambda index: (received[index], index))


def anchor_of(kind: str, source: NodeId | None) -> str:
    """Return the id that links a slice of a bar to the matching text in the side panel."""
    return f"{kind}-{source}" if kind in SOURCED else kind


def with_ghost(board: Board, totals: Sequence[int], name: str) -> Board:
    """Return the board with an outline behind each bar at the given total, called `name` in the legend."""
    columns = (
        column if column.step is None or column.step >= len(totals) else replace(column, ghost=totals[column.step])
        for column in board.columns
    )
    return replace(board, columns=tuple(columns), ghost_name=name)
