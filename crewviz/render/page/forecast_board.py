"""Redraws a run's board from a forecast, against the outline of the run as it was."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from crewviz.analysis.context_rule import parallel_batches
from crewviz.analysis.forecast.state import Resize, resizes
from crewviz.model.change import PlannedTask
from crewviz.model.outline import NodeId
from crewviz.model.sizes import RunSize, TaskSize
from crewviz.render.page.explorer_page import ExplorerPage
from crewviz.render.picture.board import ROUND_NAMES, Board, Column, Link, Slice
from crewviz.render.theme import KIND_COLOURS, MUTED, SUMMARY_COLOUR, shorten, task_colour


def forecast_board(explorer_page: ExplorerPage, plan: Sequence[PlannedTask], sizes: RunSize) -> Board:
    """Return the run's board with its context redrawn from a forecast. Tasks keep their numbers and colours."""
    extras = [column for column in explorer_page.board.columns if column.step is None]
    originals = [column for column in explorer_page.board.columns if column.step is not None]
    columns = [column if column.node is not None else _crew_column(column, sizes) for column in extras]
    for planned in plan:
        if planned.original is None:
            group = originals[planned.anchor].group
            columns.append(Column(None, planned.follows, "+", "summary", "Summariser", SUMMARY_COLOUR, group=group))
        else:
            column = originals[planned.original]
            columns.append(replace(column, ghost=column.tokens, captions={}, billed=""))
    index: dict[NodeId | None, int] = {column.node: place for place, column in enumerate(extras)}
    index.update({position: len(extras) + position for position in range(len(plan))})
    before, handed_on = explorer_page.board, resizes(explorer_page.sizes, plan, sizes)
    moved = {before.places[each.node]: place for place, each in enumerate(columns) if each.node is not None}
    links = [
        replace(link, source=moved[link.source], target=moved[link.target])
        for link in before.links
        if link.kind in ("state", "chain")
    ]
    for position, (planned, size) in enumerate(zip(plan, sizes.tasks, strict=True)):
        target = index[position]
        sources = [columns[index[part.source]] for part in size.context]
        calls_before = len(explorer_page.sizes.tasks[planned.anchor].calls)
        column = _with_state(columns[target], handed_on)
        slices = _forecast_slices(column, size, sources, before.merged, len(size.calls) == calls_before)
        columns[target] = replace(
            columns[target], slices=tuple(each for each in slices if each.tokens > 0 or each.calls)
        )
        kind = "explicit" if planned.outline.context_mode == "explicit" else "implicit"
        links += [Link(index[each.source], target, kind, each.tokens, frozenset({"context"})) for each in size.context]
    batches = parallel_batches([planned.outline for planned in plan])
    return replace(
        explorer_page.board,
        columns=tuple(columns),
        links=tuple(links),
        batches=tuple(range(batch.start + len(extras), batch.stop + len(extras)) for batch in batches),
        writes=tuple(replace(write, column=moved[write.column]) for write in before.writes),
        ghost_name="as it was",
    )


def _crew_column(column: Column, sizes: RunSize) -> Column:
    """Return the column of the crew's own calls, with a slice for what a summary task adds to the planning call."""
    growth = sum(call.input_tokens for call in sizes.crew_calls) - column.tokens
    if growth <= 0:
        return column
    added = Slice("calls", "planning the summary", growth, MUTED)
    return replace(column, ghost=column.tokens, slices=(*column.slices, added))


def _with_state(column: Column, handed_on: Mapping[int, Resize]) -> Column:
    """Return a column with what a Flow's state carries to it at its new size."""
    slices = (
        replace(part, tokens=handed_on[part.source].of(part.tokens))
        if part.kind == "state" and isinstance(part.source, int) and part.source in handed_on
        else part
        for part in column.slices
    )
    return replace(column, slices=tuple(slices))


def _forecast_slices(
    column: Column, size: TaskSize, sources: Sequence[Column], merged: bool, has_same_calls: bool
) -> Iterator[Slice]:
    """Yield the slices of a task's bar at its forecast size.

    The wording round the context comes and goes with it, so the task's own text is drawn as one slice.
    """
    redrawn = ("agent", "task", "framing", "context", "calls", *ROUND_NAMES)
    kept = [part for part in column.slices if part.kind not in redrawn]
    context = sum(part.tokens for part in size.context)
    own = size.prompt_tokens - context - sum(part.tokens for part in kept)
    yield Slice("task", "agent and task", own, KIND_COLOURS["task"])
    yield from (part for part in kept if part.kind in ("tools", "schema"))
    if merged:
        yield Slice("context", "earlier outputs", context, task_colour(0), frozenset({"context"}))
    else:
        for part, source in zip(size.context, sources, strict=True):
            label = f"from {source.number} {shorten(source.name, 40)}"
            yield Slice("context", label, part.tokens, source.colour, frozenset({"context"}), part.source)
    yield from (part for part in kept if part.kind not in ("tools", "schema"))
    later = size.input_tokens - size.prompt_tokens
    rounds = [part for part in column.slices if part.calls and has_same_calls]
    for again, new in zip(rounds[::2], rounds[1::2], strict=True):
        sent = sum(size.calls[index].input_tokens for index in new.calls)
        later -= sent
        resent = min(sent, sum(size.calls[index].resent_tokens for index in new.calls))
        yield from (replace(again, tokens=resent), replace(new, tokens=sent - resent))
    yield Slice("calls", "other calls", later, MUTED)
