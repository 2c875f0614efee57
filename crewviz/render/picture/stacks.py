"""Arranges a Flow's board: each step's tasks side by side, and a fan-out as one stack unless it is open."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from crewviz.render.picture.board import Board, Column, ColumnStatus, Link, Write

_STATUS_PRIORITY: tuple[ColumnStatus, ...] = ("failed", "running", "stopped", "completed", "skipped", "not_run")


def stacked(board: Board, opened: int | None = None) -> Board:
    """Return a Flow's board with its columns in step order, and each fan-out collapsed into one stack.

    `opened` is the step whose fan-out stays spread out. A crew's board is returned as it is.
    """
    if not board.signs:
        return board
    piles: dict[tuple[str, int], list[int]] = {}
    # The tasks of parallel steps can start in turns.
    for place, column in sorted(enumerate(board.columns), key=lambda pair: _step_order(pair[1])):
        key = ("alone", place) if column.lead is None or column.group == opened else ("stack", column.lead)
        piles.setdefault(key, []).append(place)
    moved = {place: index for index, pile in enumerate(piles.values()) for place in pile}
    links: Counter[Link] = Counter()
    for link in board.links:
        links[replace(link, source=moved[link.source], target=moved[link.target], tokens=0)] += link.tokens
    fates: dict[tuple[int, str], str] = {}
    for write in board.writes:
        spot = (moved[write.column], write.via)
        fates[spot] = fates.get(spot, write.fate) and write.fate
    batches = ([moved[place] for place in batch] for batch in board.batches)
    return replace(
        board,
        columns=tuple(_merge_columns([board.columns[place] for place in pile]) for pile in piles.values()),
        links=tuple(replace(link, tokens=tokens) for link, tokens in links.items() if link.source != link.target),
        batches=tuple(dict.fromkeys(range(min(batch), max(batch) + 1) for batch in batches)),
        writes=tuple(Write(*spot, fate) for spot, fate in fates.items()),
    )


def _step_order(column: Column) -> int:
    """Return a key that sorts columns by their step, with those in no step first."""
    return -1 if column.group is None else column.group


def _merge_columns(members: Sequence[Column]) -> Column:
    """Return one column that stands for all the tasks of a fan-out."""
    first = members[0]
    if len(members) == 1:
        return first
    return replace(
        first,
        number="",
        role=f"× {len(members):,}" + f" · {first.role}" * bool(first.role),
        status=min((member.status for member in members), key=_STATUS_PRIORITY.index),
        slices=max(members, key=lambda member: member.tokens).slices,
        ghost=max(member.ghost or 0 for member in members) or None,
        members=tuple(members),
    )
