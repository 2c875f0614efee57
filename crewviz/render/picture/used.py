"""Marks a board for the Used lens: slices are solid where an answer repeats them, and arcs say how often."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from crewviz.render.picture.board import Board, Column, Link, Slice
from crewviz.render.usage import SourceUse, Usage


def with_usage(board: Board, usage: Usage) -> Board:
    """Return the board with each source's slice and link lit by the Used lens."""

    def marked_slice(part: Slice, rows: Sequence[SourceUse]) -> Slice:
        if part.kind == "round":
            repeats = [row.use.arrivals[call] for row in rows for call in part.calls if call in row.use.arrivals]
        else:
            own = (row.use for row in rows if row.use.source.kind == part.kind)
            writers = ((use, use.source.node is not None and usage.labels.lead(use.source.node)) for use in own)
            is_one_task = part.kind == "context"
            repeats = [
                use.is_used
                for use, lead in writers
                if part.source is None or part.source == (use.source.node if is_one_task else lead)
            ]
        return replace(part, lenses=part.lenses | {"used"}, is_idle=not any(repeats)) if repeats else part

    def marked_column(column: Column) -> Column:
        rows = usage.by_task.get(column.step, []) if column.step is not None else []
        return replace(column, slices=tuple(marked_slice(part, rows) for part in column.slices)) if rows else column

    sources = {(row.use.task, row.use.source.kind, row.use.source.node): row for row in usage.rows}

    def marked_link(link: Link) -> Link:
        kind = {"explicit": "context", "implicit": "context"}.get(link.kind, link.kind)
        row = sources.get((board.columns[link.target].node, kind, board.columns[link.source].node))  # type: ignore[arg-type]
        return replace(link, lenses=link.lenses | {"used"}, usage=row.label, is_idle=row.is_idle) if row else link

    if not usage.rows:
        return board
    return replace(board, columns=tuple(map(marked_column, board.columns)), links=tuple(map(marked_link, board.links)))
