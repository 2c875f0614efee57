"""Builds a `Board`, the content of a run's picture, from a trace."""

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
from crewviz.render.prompt_parts import Round, rounds_of
from crewviz.render.routes import quoted, step_name
from crewviz.render.state import fate_of
from crewviz.render.task_labels import TaskLabels, lone_call
from crewviz.render.theme import KIND_COLOURS, MUTED, OUTSIDE_COLOUR, shorten, task_colour

_MOST_ROUND_BLOCKS = 25
_STACKING = ("agent", "task", "framing", "tools", "schema", "unknown", "history", "tool_result", "state", "context")
_LABELS: dict[tuple[str, Lens | None], str] = {
    ("tools", "memory"): "memory's tools",
    ("context", "context"): "earlier outputs",
    ("state", "state"): "text in state",
}
_UNNAMED_CREW = "crew"
_OUTCOME_PRIORITY = ("raised", "edited", "rejected", "return ignored", "object only", "not run", "passed", "ran")


def run_board(trace: Trace, windows: Sequence[WindowUse] = ()) -> Board:
    """Build the board for a run: a column for each task, and the links between them."""
    outline, labels = trace.outline, TaskLabels(trace)
    columns = [Column(task.id, None, "", task.name, "not in crew", OUTSIDE_COLOUR) for task in outline.outside]
    if trace.crew_calls:
        columns.append(
            Column(None, None, "", "crew", "its own calls", MUTED, slices=tuple(_other_call_slices(trace.crew_calls)))
        )
    offset = len(columns)
    carried = _output_lenses(trace)
    longest = max((len(kickoff.tasks) for kickoff in trace.kickoffs), default=0) + offset * (not trace.steps)
    merged = longest > MOST_WITHOUT_MATRIX
    columns += [_build_column(trace, labels, position, carried, merged) for position in range(len(trace.tasks))]
    columns = columns or [Column(None, None, "", "no task", "no model was called", MUTED)]
    index = {column.node: place for place, column in enumerate(columns)}
    side: dict[str, Lenses] = {"condition": frozenset({"callbacks"}), "callback": frozenset({"callbacks"})}
    side |= {"state": frozenset({"state"}), "chain": frozenset({"context"})}
    links = [
        Link(
            index[edge.source],
            offset + position,
            edge.kind,
            edge.tokens or 0,
            side.get(edge.kind) or carried[edge.source],
            edge.via or ("state" if edge.kind == "state" else None),
            bool(edge.inferred),
        )
        for position in range(len(trace.tasks))
        for edge in _edges_to_draw(trace, position)
        if edge.kind != "memory" and edge.source != position
    ]
    return Board(
        columns=tuple(columns),
        links=tuple(links),
        batches=tuple(range(batch.start + offset, batch.stop + offset) for batch in parallel_batches(outline.tasks)),
        memory=trace.memory if is_used(trace, "memory") else None,
        windows=tuple(windows),
        signs=tuple(_step_sign(trace, index) for index in range(len(trace.steps))),
        writes=tuple(
            Write(
                offset + write.task,
                write.via,
                "" if write.reached_a_prompt or trace.status == "running" else fate_of(trace, write),
            )
            for write in trace.state_writes
        ),
        merged=merged,
    )


def _step_sign(trace: Trace, index: int) -> StepSign:
    """Return the label for the Flow's step at `index`, in wordings from the fullest to the shortest."""
    step = trace.steps[index]
    name, route = step_name(trace, step.flow, step.name), "" if step.route is None else f" → {quoted(step.route)}"
    ending = route + {"failed": " failed", "cancelled": " (cancelled)"}.get(step.status, "")
    start = "@start " * (trace.flows[step.flow].step(step.name).is_start and step.visit == 1)
    crews = {each.outline.name for each in trace.kickoffs if each.step == index and each.kind == "crew"}
    crews -= {_UNNAMED_CREW, step.name}
    crew = f" · {shorten(crews.pop(), 30)}" if len(crews) == 1 and not ending else ""
    shortest = shorten(step.name, 40) if step.route is None else quoted(step.route)
    wordings = (start + name + crew + ending, start + name + ending, name + ending, shortest)
    cut_after = any(cut.after == index for cut in trace.cut_loops)
    return StepSign(wordings, step.route is not None, step.status == "failed", cut_after)


def _edges_to_draw(trace: Trace, position: int) -> list[GraphEdge]:
    """Return the edges into a task, plus an empty one from each task that was listed as context but gave nothing."""
    edges = list(edges_into(trace, position))
    if trace.tasks[position].first_prompt is None:
        return edges
    arrived = {edge.source for edge in edges if edge.kind == "explicit"}
    listed = dict.fromkeys(trace.outline.tasks[position].context)
    return edges + [GraphEdge(source, position, "explicit", tokens=0) for source in listed if source not in arrived]


def _output_lenses(trace: Trace) -> dict[NodeId, Lenses]:
    """Return the lenses that light each task's output: context, and pydantic or callbacks if it is typed or edited."""
    carried: dict[NodeId, Lenses] = {task.id: frozenset({"context"}) for task in trace.outline.outside}
    for position, (task, run) in enumerate(zip(trace.outline.tasks, trace.tasks, strict=True)):
        lenses: set[Lens] = {"context"}
        if task.output_model:
            lenses.add("pydantic")
        if any(map(edited_output, run.invocations)):
            lenses.add("callbacks")
        carried[position] = frozenset(lenses)
    return carried


def _describe_billing(calls: Sequence[Call]) -> str:
    """Return a phrase for the tokens that the provider billed for some calls, or "" if it reported none."""
    if not any(call.usage for call in calls):
        return ""
    sent, said = sum(call.billed.input_tokens for call in calls), sum(call.billed.output_tokens for call in calls)
    return f"billed for {sent:,} tokens in and {said:,} out"


def _build_column(
    trace: Trace, labels: TaskLabels, position: int, carried: dict[NodeId, Lenses], merged: bool
) -> Column:
    """Build the column for one task: the slices of its bar, and the text of its card."""
    task, run = trace.outline.tasks[position], trace.tasks[position]
    prompt = run.first_prompt
    segments = prompt.segments if prompt else ()
    slices = _merged_slices(segments) if merged else _prompt_slices(labels, segments, carried)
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
        main = min(acting, key=lambda invocation: _OUTCOME_PRIORITY.index(outcome(invocation)))
        wordings = (f"{main.function.kind.split('_')[-1]}: {outcome(main)}", f"ƒ {outcome(main)}", "ƒ")
        chips.append(Chip(wordings, KIND_COLOURS["callback"] if main.ran else MUTED, "callbacks"))
    return Column(
        node=position,
        step=position,
        number=str(position + 1),
        name=task.name,
        role=_role(trace, position),
        billed=_describe_billing(run.calls),
        colour=task_colour(0) if merged else labels.colour(position),
        group=run.step,
        lead=lead if isinstance(lead := labels.lead(position), int) and lead in labels.fan_outs else None,
        status="stopped" if run.status == "running" != trace.status else run.status,
        slices=(
            *slices,
            *_round_slices(rounds_of(run), 1 if merged else _MOST_ROUND_BLOCKS),
            *_other_call_slices(call for call in run.calls if call is not prompt and call.purpose != "tool_round"),
        ),
        chips=tuple(chips),
        captions=captions,
        conditional=task.conditional,
        retries=sum(call.purpose == "retry" for call in run.calls),
        recalls=tuple(sorted(run.recalls, key=lambda recall: -recall.score)),
    )


def _role(trace: Trace, position: int) -> str:
    """Return the second line of a task's card: its visit in a loop, the kind of lone call, or its agent's role."""
    run = trace.tasks[position]
    if run.step is not None and trace.steps[run.step].visit > 1:
        return f"visit {trace.steps[run.step].visit}"
    agent = run.first_prompt.agent if run.first_prompt else ""
    return lone_call(trace, position) or agent or trace.outline.role_of(position)


def _prompt_slices(labels: TaskLabels, segments: Sequence[Segment], carried: dict[NodeId, Lenses]) -> list[Slice]:
    """Return the slices for a prompt in stacking order, with one for each earlier output."""
    outputs = [
        Slice("context", f"from {labels.title(source)}", each.tokens, labels.colour(source), carried[source], source)
        for each in segments
        if each.kind == "context" and (source := each.source) is not None and each.tokens
    ]
    rest = _slices_by_kind(each for each in segments if each.kind not in SOURCED or each.source is None)
    by_writer = [
        *_slices_by_writer(labels, segments, "history", "context"),
        *_slices_by_writer(labels, segments, "state", "state"),
    ]
    return sorted([*rest, *by_writer, *outputs], key=_stacking_order)


def _slices_by_writer(labels: TaskLabels, segments: Sequence[Segment], kind: str, lens: Lens) -> Iterator[Slice]:
    """Yield a slice for each task that wrote segments of this kind. A whole fan-out shares one slice."""
    by_lead: dict[NodeId, Counter[NodeId]] = {}
    for each in segments:
        if each.kind == kind and each.source is not None:
            by_lead.setdefault(labels.lead(each.source), Counter())[each.source] += each.tokens
    for lead, writers in by_lead.items():
        label = f"from {labels.title(next(iter(writers)))}" + f" and {len(writers) - 1} like it" * (len(writers) > 1)
        yield Slice(kind, label, writers.total(), labels.colour(lead), frozenset({lens}), lead)


def _merged_slices(segments: Sequence[Segment]) -> list[Slice]:
    """Return the slices for a prompt in a large crew, where all earlier outputs share one slice."""
    own = sum(each.tokens for each in segments if each.kind in ("agent", "task", "framing"))
    rest = _slices_by_kind(each for each in segments if each.kind not in ("agent", "task", "framing"))
    slices = [Slice("task", "agent and task", own, KIND_COLOURS["task"])] if own else []
    return slices + sorted(rest, key=_stacking_order)


def _stacking_order(part: Slice) -> int:
    """Return a key that sorts a bar's slices from the bottom up."""
    return _STACKING.index(part.kind) if part.kind in _STACKING else len(_STACKING)


def _slices_by_kind(segments: Iterable[Segment]) -> Iterator[Slice]:
    """Yield one slice for each kind of segment, with the tokens of all segments of that kind."""
    tokens: Counter[tuple[str, Lens | None]] = Counter()
    for segment in segments:
        tokens[segment.kind, segment_lens(segment)] += segment.tokens
    for (kind, lens), count in tokens.items():
        if count:
            label = _LABELS.get((kind, lens))
            colour = task_colour(0) if kind == "context" else KIND_COLOURS[kind]
            yield Slice(kind, label or KIND_NAMES.get(kind, kind), count, colour, frozenset([lens] if lens else []))


def _round_slices(rounds: Sequence[Round], most: int) -> Iterator[Slice]:
    """Yield two slices for each tool round: what is sent again, and what is new.

    Past `most` rounds, neighbours share their slices.
    """
    pool = -(-len(rounds) // most) or 1
    for start in range(0, len(rounds), pool):
        calls, new, again = zip(*rounds[start : start + pool], strict=True)
        name = f"round {start + 1}" if len(calls) == 1 else f"rounds {start + 1} to {start + len(calls)}"
        yield Slice("resent", name, sum(again), KIND_COLOURS["tools"], calls=calls)
        yield Slice("round", name, sum(new), KIND_COLOURS["tools"], calls=calls)


def _other_call_slices(calls: Iterable[Call]) -> Iterator[Slice]:
    """Yield the slices that top a bar: one for the given calls of each purpose, such as memory or retries."""
    by_purpose: dict[str, list[Call]] = {}
    for call in calls:
        by_purpose.setdefault(call.purpose, []).append(call)
    for purpose, group in by_purpose.items():
        lens = PURPOSE_LENSES.get(group[0].purpose)
        colour = {"memory": KIND_COLOURS["memory"], "callbacks": KIND_COLOURS["callback"]}.get(lens or "", MUTED)
        label = counted(len(group), PURPOSE_NAMES.get(purpose, f"{purpose} call"))
        yield Slice("calls", label, sum(call.input_tokens for call in group), colour, frozenset([lens] if lens else []))
