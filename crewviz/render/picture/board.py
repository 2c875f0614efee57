"""What the picture shows, before anything has a position: columns of slices, and the links between them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from crewviz.analysis.context_rule import parallel_batches
from crewviz.analysis.graph import GraphEdge, edges_into
from crewviz.analysis.wording import counted
from crewviz.model.calls import Call, Segment
from crewviz.model.costs import WindowUse
from crewviz.model.outline import NodeId
from crewviz.model.trace import MemoryRecord, Recall, TaskStatus, Trace
from crewviz.render.lenses import PURPOSE_LENSES, Lens, edited_output, firings_of, is_used, outcome, segment_lens
from crewviz.render.theme import KIND_COLOURS, MUTED, OUTSIDE_COLOUR, shorten, task_colour
from crewviz.render.tool_rounds import Round, rounds_of

Lenses = frozenset[Lens]

MOST_WITH_EVERY_ARC = 12
MOST_WITHOUT_MATRIX = 25
CHIP_COLOUR = "#454B5C"
KIND_NAMES = {"framing": "CrewAI text", "tool_result": "tool results", "unknown": "unknown"}
PURPOSE_NAMES = {"task": "repeated task call", "tool_round": "tool round", "other": "other call"}
ROUND_NAMES = {"round": "new tool result", "resent": "sent again"}

_MOST_ROUND_BLOCKS = 25
_STACKING = ("agent", "task", "framing", "tools", "schema", "unknown", "history", "tool_result", "context")
_TELLING = ("raised", "edited", "rejected", "return ignored", "object only", "not run", "passed", "ran")


@dataclass(frozen=True, slots=True)
class Slice:
    kind: str
    """A segment kind, `calls` for the cap, or `resent` and `round` for the two parts of a tool round."""
    label: str
    tokens: int
    colour: str
    lenses: Lenses = frozenset()
    source: NodeId | None = None
    calls: tuple[int, ...] = ()
    """The tool rounds that it is part of, as indices among the task's calls."""

    @property
    def anchor(self) -> str:
        """The name of the matching text in the side panel."""
        if self.calls:
            return f"call-{self.calls[0]}" if len(self.calls) == 1 else "calls"
        return anchor_of(self.kind, self.source)


@dataclass(frozen=True, slots=True)
class Chip:
    wordings: tuple[str, ...]
    """From the fullest to the shortest."""
    colour: str
    lens: Lens


@dataclass(frozen=True, slots=True)
class Column:
    node: NodeId | None
    step: int | None
    """The position of the task that a click selects. None for an outside task, and for the crew's own calls."""
    number: str
    name: str
    role: str
    colour: str
    status: TaskStatus = "completed"
    slices: tuple[Slice, ...] = ()
    chips: tuple[Chip, ...] = ()
    captions: dict[Lens, tuple[str, ...]] = field(default_factory=dict)
    conditional: bool = False
    retries: int = 0
    recalls: tuple[Recall, ...] = ()
    ghost: int | None = None
    """The total that it is being compared with."""

    @property
    def tokens(self) -> int:
        return sum(piece.tokens for piece in self.slices)


@dataclass(frozen=True, slots=True)
class Link:
    source: int
    target: int
    """Both are indices of columns."""
    kind: str
    tokens: int
    lenses: Lenses = frozenset()


@dataclass(frozen=True, slots=True)
class Board:
    columns: tuple[Column, ...]
    links: tuple[Link, ...]
    batches: tuple[range, ...] = ()
    """Stretches of columns that run at the same time."""
    memory: tuple[MemoryRecord, ...] | None = None
    windows: tuple[WindowUse, ...] = ()
    ghost_name: str = ""

    @property
    def has_matrix(self) -> bool:
        return len(self.columns) > MOST_WITHOUT_MATRIX

    @property
    def focus(self) -> int | None:
        """The one column whose arcs the resting picture shows, when there are too many to show them all."""
        if len(self.columns) <= MOST_WITH_EVERY_ARC:
            return None
        received: Counter[int] = Counter()
        for link in self.links:
            received[link.target] += link.tokens
        return max(range(len(self.columns)), key=lambda index: (received[index], index))


def anchor_of(kind: str, source: NodeId | None) -> str:
    return f"context-{source}" if kind == "context" else kind


def node_title(trace: Trace, node: NodeId) -> str:
    name = shorten(trace.outline.node_name(node), 40)
    return f"{node + 1} {name}" if isinstance(node, int) else f"{name} (outside the crew)"


def run_board(trace: Trace, windows: Sequence[WindowUse] = ()) -> Board:
    outline = trace.outline
    columns = [Column(task.id, None, "", task.name, "not in crew", OUTSIDE_COLOUR) for task in outline.outside]
    if trace.crew_calls:
        columns.append(Column(None, None, "", "crew", "its own calls", MUTED, slices=tuple(_caps(trace.crew_calls))))
    offset = len(columns)
    carried = _carried_lenses(trace)
    merged = offset + len(trace.tasks) > MOST_WITHOUT_MATRIX
    columns += [_column(trace, position, carried, merged) for position in range(len(trace.tasks))]
    index = {column.node: place for place, column in enumerate(columns)}
    side: dict[str, Lenses] = {"condition": frozenset({"callbacks"}), "callback": frozenset({"callbacks"})}
    links = [
        Link(
            index[flow.source],
            offset + position,
            flow.kind,
            flow.tokens or 0,
            side.get(flow.kind) or carried[flow.source],
        )
        for position in range(len(trace.tasks))
        for flow in _flows_shown(trace, position)
        if flow.kind != "memory" and flow.source != position
    ]
    return Board(
        columns=tuple(columns),
        links=tuple(links),
        batches=tuple(range(batch.start + offset, batch.stop + offset) for batch in parallel_batches(outline.tasks)),
        memory=trace.memory if is_used(trace, "memory") else None,
        windows=tuple(windows),
    )


def _flows_shown(trace: Trace, position: int) -> list[GraphEdge]:
    """What arrived, and as an empty arc each task that was listed as context but gave nothing."""
    flows = list(edges_into(trace, position))
    if trace.tasks[position].first_prompt is None:
        return flows
    arrived = {flow.source for flow in flows if flow.kind == "explicit"}
    listed = dict.fromkeys(trace.outline.tasks[position].context)
    return flows + [GraphEdge(source, position, "explicit", tokens=0) for source in listed if source not in arrived]


def with_ghost(board: Board, totals: Sequence[int], name: str) -> Board:
    """The same board, set against another total for each task."""
    columns = (
        column if column.step is None or column.step >= len(totals) else replace(column, ghost=totals[column.step])
        for column in board.columns
    )
    return replace(board, columns=tuple(columns), ghost_name=name)


def _carried_lenses(trace: Trace) -> dict[NodeId, Lenses]:
    """The lenses under which each node's output stays lit: a typed or edited output belongs to two."""
    carried: dict[NodeId, Lenses] = {task.id: frozenset({"context"}) for task in trace.outline.outside}
    for position, (task, run) in enumerate(zip(trace.outline.tasks, trace.tasks, strict=True)):
        lenses: set[Lens] = {"context"}
        if task.output_model:
            lenses.add("pydantic")
        if any(map(edited_output, run.firings)):
            lenses.add("callbacks")
        carried[position] = frozenset(lenses)
    return carried


def _column(trace: Trace, position: int, carried: dict[NodeId, Lenses], merged: bool) -> Column:
    task, run = trace.outline.tasks[position], trace.tasks[position]
    prompt = run.first_prompt
    segments = prompt.segments if prompt else ()
    slices = _merged_slices(segments) if merged else _slices(trace, segments, carried)
    firings = firings_of(trace, position)
    captions: dict[Lens, tuple[str, ...]] = {
        "callbacks": tuple(dict.fromkeys(f"{each.function.kind.split('_')[-1]}: {outcome(each)}" for each in firings))
    }
    if prompt and not any(segment.kind == "context" for segment in segments):
        captions["context"] = ("receives nothing",)
    chips = []
    if model := task.output_model:
        chips.append(Chip((f"{{ }} {shorten(model.name, 24)}", "{ }"), CHIP_COLOUR, "pydantic"))
        captions["pydantic"] = (
            "text → later tasks",
            f"{'dict' if model.argument == 'output_json' else 'object'} → Python",
        )
    if acting := [firing for firing in firings if firing.function.kind != "condition"]:
        main = min(acting, key=lambda firing: _TELLING.index(outcome(firing)))
        wordings = (f"{main.function.kind.split('_')[-1]}: {outcome(main)}", f"ƒ {outcome(main)}", "ƒ")
        chips.append(Chip(wordings, KIND_COLOURS["callback"] if main.ran else MUTED, "callbacks"))
    return Column(
        node=position,
        step=position,
        number=str(position + 1),
        name=task.name,
        role=(prompt.agent if prompt else "") or trace.outline.role_of(position),
        colour=task_colour(0 if merged else position),
        status=run.status,
        slices=(
            *slices,
            *_round_blocks(rounds_of(run), 1 if merged else _MOST_ROUND_BLOCKS),
            *_caps(call for call in run.calls if call is not prompt and call.purpose != "tool_round"),
        ),
        chips=tuple(chips),
        captions=captions,
        conditional=task.conditional,
        retries=sum(call.purpose == "retry" for call in run.calls),
        recalls=tuple(sorted(run.recalls, key=lambda recall: -recall.score)),
    )


def _slices(trace: Trace, segments: Sequence[Segment], carried: dict[NodeId, Lenses]) -> list[Slice]:
    outputs = [
        Slice("context", f"from {node_title(trace, source)}", each.tokens, task_colour(source), carried[source], source)
        for each in segments
        if each.kind == "context" and (source := each.source) is not None and each.tokens
    ]
    rest = _by_kind(each for each in segments if each.kind != "context" or each.source is None)
    return sorted([*rest, *outputs], key=_height_in_stack)


def _merged_slices(segments: Sequence[Segment]) -> list[Slice]:
    own = sum(each.tokens for each in segments if each.kind in ("agent", "task", "framing"))
    rest = _by_kind(each for each in segments if each.kind not in ("agent", "task", "framing"))
    slices = [Slice("task", "agent and task", own, KIND_COLOURS["task"])] if own else []
    return slices + sorted(rest, key=_height_in_stack)


def _height_in_stack(piece: Slice) -> int:
    return _STACKING.index(piece.kind) if piece.kind in _STACKING else len(_STACKING)


def _by_kind(segments: Iterable[Segment]) -> Iterator[Slice]:
    tokens: Counter[tuple[str, Lens | None]] = Counter()
    for segment in segments:
        tokens[segment.kind, segment_lens(segment)] += segment.tokens
    for (kind, lens), count in tokens.items():
        if count:
            label = {("tools", "memory"): "memory's tools", ("context", "context"): "earlier outputs"}.get(
                (kind, lens or "")
            )
            colour = task_colour(0) if kind == "context" else KIND_COLOURS[kind]
            yield Slice(kind, label or KIND_NAMES.get(kind, kind), count, colour, frozenset([lens] if lens else []))


def _round_blocks(rounds: Sequence[Round], most: int) -> Iterator[Slice]:
    """Two slices for each round. Past `most` rounds, neighbours share them."""
    pool = -(-len(rounds) // most) or 1
    for start in range(0, len(rounds), pool):
        calls, new, again = zip(*rounds[start : start + pool], strict=True)
        name = f"round {start + 1}" if len(calls) == 1 else f"rounds {start + 1} to {start + len(calls)}"
        yield Slice("resent", name, sum(again), KIND_COLOURS["tools"], calls=calls)
        yield Slice("round", name, sum(new), KIND_COLOURS["tools"], calls=calls)


def _caps(calls: Iterable[Call]) -> Iterator[Slice]:
    by_purpose: dict[str, list[Call]] = {}
    for call in calls:
        by_purpose.setdefault(call.purpose, []).append(call)
    for purpose, group in by_purpose.items():
        lens = PURPOSE_LENSES.get(group[0].purpose)
        colour = {"memory": KIND_COLOURS["memory"], "callbacks": KIND_COLOURS["callback"]}.get(lens or "", MUTED)
        label = counted(len(group), PURPOSE_NAMES.get(purpose, f"{purpose} call"))
        yield Slice("calls", label, sum(call.input_tokens for call in group), colour, frozenset([lens] if lens else []))
