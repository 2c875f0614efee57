"""Makes the board of a run: one column for each task, in order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from crewviz.analysis.context_rule import parallel_batches
from crewviz.analysis.graph import GraphEdge, edges_into
from crewviz.analysis.wording import counted
from crewviz.model.calls import Call, Segment
from crewviz.model.costs import WindowUse
from crewviz.model.outline import NodeId
from crewviz.model.trace import Trace
from crewviz.render.cast import Cast, lone_call
from crewviz.render.lenses import PURPOSE_LENSES, Lens, edited_output, invocations_of, is_used, outcome, segment_lens
from crewviz.render.picture.board import (
    CHIP_COLOUR,
    KIND_NAMES,
    MOST_WITHOUT_MATRIX,
    PURPOSE_NAMES,
    SOURCED,
    Board,
    Chip,
    Column,
    Lenses,
    Link,
    Slice,
    StepSign,
    Write,
)
from crewviz.render.routes import quoted, step_name
from crewviz.render.theme import KIND_COLOURS, MUTED, OUTSIDE_COLOUR, shorten, task_colour
from crewviz.render.tool_rounds import Round, rounds_of

_MOST_ROUND_BLOCKS = 25
_STACKING = ("agent", "task", "framing", "tools", "schema", "unknown", "history", "tool_result", "state", "context")
_LABELS: dict[tuple[str, Lens | None], str] = {
    ("tools", "memory"): "memory's tools",
    ("context", "context"): "earlier outputs",
    ("state", "state"): "text in state",
}
_UNNAMED_CREW = "crew"
_TELLING = ("raised", "edited", "rejected", "return ignored", "object only", "not run", "passed", "ran")


def run_board(trace: Trace, windows: Sequence[WindowUse] = ()) -> Board:
    outline, cast = trace.outline, Cast(trace)
    columns = [Column(task.id, None, "", task.name, "not in crew", OUTSIDE_COLOUR) for task in outline.outside]
    if trace.crew_calls:
        columns.append(Column(None, None, "", "crew", "its own calls", MUTED, slices=tuple(_caps(trace.crew_calls))))
    offset = len(columns)
    carried = _carried_lenses(trace)
    longest = max((len(kickoff.tasks) for kickoff in trace.kickoffs), default=0) + offset * (not trace.steps)
    merged = longest > MOST_WITHOUT_MATRIX
    columns += [_column(trace, cast, position, carried, merged) for position in range(len(trace.tasks))]
    columns = columns or [Column(None, None, "", "no task", "no model was called", MUTED)]
    index = {column.node: place for place, column in enumerate(columns)}
    side: dict[str, Lenses] = {"condition": frozenset({"callbacks"}), "callback": frozenset({"callbacks"})}
    side |= {"state": frozenset({"state"}), "chain": frozenset({"context"})}
    links = [
        Link(
            index[flow.source],
            offset + position,
            flow.kind,
            flow.tokens or 0,
            side.get(flow.kind) or carried[flow.source],
            flow.via or ("state" if flow.kind == "state" else None),
            bool(flow.inferred),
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
        signs=tuple(_sign(trace, index) for index in range(len(trace.steps))),
        writes=tuple(
            Write(offset + write.task, write.via, not write.reached_a_prompt and trace.status != "running")
            for write in trace.state_writes
        ),
        merged=merged,
    )


def _sign(trace: Trace, index: int) -> StepSign:
    step = trace.steps[index]
    name, route = step_name(trace, step.flow, step.name), "" if step.route is None else f" → {quoted(step.route)}"
    ending = route + {"failed": " failed", "cancelled": " (cancelled)"}.get(step.status, "")
    start = "@start " * (trace.flows[step.flow].step(step.name).is_start and step.visit == 1)
    crews = {each.outline.name for each in trace.kickoffs if each.step == index and each.kind == "crew"}
    crews -= {_UNNAMED_CREW}
    crew = f" · {shorten(crews.pop(), 30)}" if len(crews) == 1 and not ending else ""
    shortest = shorten(step.name, 40) if step.route is None else quoted(step.route)
    wordings = (start + name + crew + ending, start + name + ending, name + ending, shortest)
    cut_after = any(cut.after == index for cut in trace.cut_loops)
    return StepSign(wordings, step.route is not None, step.status == "failed", cut_after)


def _flows_shown(trace: Trace, position: int) -> list[GraphEdge]:
    """What arrived, and as an empty arc each task that was listed as context but gave nothing."""
    flows = list(edges_into(trace, position))
    if trace.tasks[position].first_prompt is None:
        return flows
    arrived = {flow.source for flow in flows if flow.kind == "explicit"}
    listed = dict.fromkeys(trace.outline.tasks[position].context)
    return flows + [GraphEdge(source, position, "explicit", tokens=0) for source in listed if source not in arrived]


def _carried_lenses(trace: Trace) -> dict[NodeId, Lenses]:
    """The lenses under which each node's output stays lit: a typed or edited output belongs to two."""
    carried: dict[NodeId, Lenses] = {task.id: frozenset({"context"}) for task in trace.outline.outside}
    for position, (task, run) in enumerate(zip(trace.outline.tasks, trace.tasks, strict=True)):
        lenses: set[Lens] = {"context"}
        if task.output_model:
            lenses.add("pydantic")
        if any(map(edited_output, run.invocations)):
            lenses.add("callbacks")
        carried[position] = frozenset(lenses)
    return carried


def _billed(calls: Sequence[Call]) -> str:
    if not any(call.usage for call in calls):
        return ""
    sent, said = sum(call.billed.input_tokens for call in calls), sum(call.billed.output_tokens for call in calls)
    return f"billed for {sent:,} tokens in and {said:,} out"


def _column(trace: Trace, cast: Cast, position: int, carried: dict[NodeId, Lenses], merged: bool) -> Column:
    task, run = trace.outline.tasks[position], trace.tasks[position]
    prompt = run.first_prompt
    segments = prompt.segments if prompt else ()
    slices = _merged_slices(segments) if merged else _slices(cast, segments, carried)
    invocations = invocations_of(trace, position)
    captions: dict[Lens, tuple[str, ...]] = {
        "callbacks": tuple(
            dict.fromkeys(f"{each.function.kind.split('_')[-1]}: {outcome(each)}" for each in invocations)
        )
    }
    if prompt and not any(segment_lens(segment) == "context" for segment in segments):
        captions["context"] = ("no context" if trace.flows else "receives nothing",)
    chips = []
    if model := task.output_model:
        chips.append(Chip((f"{{ }} {shorten(model.name, 24)}", "{ }"), CHIP_COLOUR, "pydantic"))
        captions["pydantic"] = (
            "text → later tasks",
            f"{'dict' if model.argument == 'output_json' else 'object'} → Python",
        )
    if acting := [invocation for invocation in invocations if invocation.function.kind != "condition"]:
        main = min(acting, key=lambda invocation: _TELLING.index(outcome(invocation)))
        wordings = (f"{main.function.kind.split('_')[-1]}: {outcome(main)}", f"ƒ {outcome(main)}", "ƒ")
        chips.append(Chip(wordings, KIND_COLOURS["callback"] if main.ran else MUTED, "callbacks"))
    return Column(
        node=position,
        step=position,
        number=str(position + 1),
        name=task.name,
        role=_role(trace, position),
        billed=_billed(run.calls),
        colour=task_colour(0) if merged else cast.colour(position),
        group=run.step,
        lead=lead if isinstance(lead := cast.lead(position), int) and lead in cast.fan_outs else None,
        status="stopped" if run.status == "running" != trace.status else run.status,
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


def _role(trace: Trace, position: int) -> str:
    """The card's second line."""
    run = trace.tasks[position]
    if run.step is not None and trace.steps[run.step].visit > 1:
        return f"visit {trace.steps[run.step].visit}"
    agent = run.first_prompt.agent if run.first_prompt else ""
    return lone_call(trace, position) or agent or trace.outline.role_of(position)


def _slices(cast: Cast, segments: Sequence[Segment], carried: dict[NodeId, Lenses]) -> list[Slice]:
    outputs = [
        Slice("context", f"from {cast.title(source)}", each.tokens, cast.colour(source), carried[source], source)
        for each in segments
        if each.kind == "context" and (source := each.source) is not None and each.tokens
    ]
    rest = _by_kind(each for each in segments if each.kind not in SOURCED or each.source is None)
    by_writer = [*_by_writer(cast, segments, "history", "context"), *_by_writer(cast, segments, "state", "state")]
    return sorted([*rest, *by_writer, *outputs], key=_height_in_stack)


def _by_writer(cast: Cast, segments: Sequence[Segment], kind: str, lens: Lens) -> Iterator[Slice]:
    """One slice for each writer, and one for a whole fan-out of them."""
    by_lead: dict[NodeId, Counter[NodeId]] = {}
    for each in segments:
        if each.kind == kind and each.source is not None:
            by_lead.setdefault(cast.lead(each.source), Counter())[each.source] += each.tokens
    for lead, writers in by_lead.items():
        label = f"from {cast.title(next(iter(writers)))}" + f" and {len(writers) - 1} like it" * (len(writers) > 1)
        yield Slice(kind, label, writers.total(), cast.colour(lead), frozenset({lens}), lead)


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
            label = _LABELS.get((kind, lens))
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
