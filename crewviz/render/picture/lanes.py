"""A lane for each state field or argument of a Flow: text drops in from its writer, and rises into a later prompt."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from crewviz.render.lenses import Lens
from crewviz.render.picture.board import Board, Link
from crewviz.render.picture.layout import LEFT, NARROWEST_NAME, Layout
from crewviz.render.picture.marks import (
    ARRIVAL,
    DEPARTURE,
    FINISHED,
    PAPER,
    Cue,
    Drawing,
    Effect,
    Mark,
    Move,
    label,
    only,
    polyline,
)
from crewviz.render.picture.rounds import delays
from crewviz.render.theme import MONO, MUTED, escape_label, faded, fitted_label, shorten, text_width

Point = tuple[Cue, dict[str, Any]]

_LIT: tuple[Lens, ...] = ("all", "state")
_LANDED = 0.95
_INFERRED = "5px,3px"
_NAME_SIZE = 10.5
_UNREAD = "never read"
_MOST_MOVING = 12


@dataclass(frozen=True, slots=True)
class _Rise:
    """All that one card gets through one field from tasks of one colour."""

    target: int
    via: str
    colour: str
    links: list[Link]
    port: float

    @property
    def tokens(self) -> int:
        return sum(link.tokens for link in self.links)


def draw_lanes(drawing: Drawing, board: Board, layout: Layout) -> None:
    middles = {via: layout.state_top + layout.state_pitch * (row + 0.5) for row, via in enumerate(board.lanes)}
    count, height = len(board.columns), layout.state_pitch * 0.76
    beds = [(_cue(None), {"x": count / 2, "base": y - height / 2, "y": height}) for y in middles.values()]
    style = {"type": "bar", "name": "state lanes", "width": count, "marker.cornerradius": 10, "marker.line.width": 0}
    drawing.add_points({**style, "marker.color": faded(MUTED, 0.11)}, beds)
    rises = list(_rises(board, layout))
    drops = {(link.source, rise.via): False for rise in rises for link in rise.links}
    drops = {(write.column, write.via): write.is_unread for write in board.writes} | drops
    inferred = any(link.inferred for link in board.links)
    _draw_drops(drawing, board, layout, drops, middles)
    _draw_rises(drawing, board, layout, rises, middles, _INFERRED if inferred else "solid")
    _draw_dots(drawing, board, layout, drops, middles)
    _draw_names(drawing, board, layout, rises, drops, middles)
    if rises:
        swatch = {"color": MUTED, "width": 2, "dash": _INFERRED if inferred else "solid"}
        name = "state, inferred" if inferred else "state"
        drawing.legend[name] = {"type": "scatter", "mode": "lines+markers", "line": swatch, "marker": {"color": MUTED}}


def _cue(step: int | None, effect: Effect = "stay", at: float = 0, carries: tuple[str, ...] = ()) -> Cue:
    return Cue(step, effect, at, frozenset({"state"}), anchor="lens-state", carries=carries)


def _drop_port(layout: Layout, x: int) -> float:
    return round(x + 0.5 + layout.across(layout.card_width) * 0.3, 3)


def _rises(board: Board, layout: Layout) -> Iterator[_Rise]:
    grouped: dict[int, dict[tuple[str, str], list[Link]]] = {}
    for link in board.links:
        if link.via:
            colour = board.columns[link.source].colour
            grouped.setdefault(link.target, {}).setdefault((link.via, colour), []).append(link)
    arcs, lanes, card = Counter(link.target for link in board.arcs), board.lanes, layout.across(layout.card_width)
    for target, groups in grouped.items():
        # To the right of the arcs, and upper lanes first, so that the lines into one card never cross.
        gap = min(layout.across(13), card * 0.5 / (arcs[target] + len(groups)))
        for place, (via, colour) in enumerate(sorted(groups, key=lambda key: lanes.index(key[0])), arcs[target]):
            yield _Rise(target, via, colour, groups[via, colour], round(target + 0.5 - card * 0.3 + gap * place, 3))


def _draw_drops(
    drawing: Drawing, board: Board, layout: Layout, drops: dict[tuple[int, str], bool], middles: dict[str, float]
) -> None:
    top, deepest = layout.card_bottom + 1, dict[int, float]()
    for x, via in drops:
        column, port, y = board.columns[x], _drop_port(layout, x), middles[via]
        deepest[x] = max(y, deepest.get(x, 0))
        if column.step is not None:
            late, curve = delays(column)[-1], (port, top, port, top, port, y, port, y)
            times = FINISHED + late, _LANDED + late
            drawing.moves.append(Move(column.step, curve, *times, column.colour, _LIT, carries=("answer",)))
    for x, y in deepest.items():
        column, port = board.columns[x], _drop_port(layout, x)
        stem = polyline([(port, top), (port, y)], "state write", column.colour, _thinnest(layout))
        drawing.marks.append(Mark(stem, _cue(column.step, "appear", FINISHED + delays(column)[-1], ("answer",))))


def _thinnest(layout: Layout) -> float:
    return 1.6 if layout.slot >= NARROWEST_NAME else 1


def _draw_rises(
    drawing: Drawing, board: Board, layout: Layout, rises: list[_Rise], middles: dict[str, float], dash: str
) -> None:
    heaviest, top = max((rise.tokens for rise in rises), default=0) or 1, layout.card_bottom + 8
    heads: list[Point] = []
    figures: Counter[int] = Counter()
    for rise in rises:
        step, y, weight = board.columns[rise.target].step, middles[rise.via], rise.tokens / heaviest
        width = round(_thinnest(layout) + min(2.4, layout.slot / 30) * weight, 1)
        starts = [_drop_port(layout, link.source) for link in rise.links]
        path = [(min(starts), y), (max(*starts, rise.port), y), (rise.port, y), (rise.port, top)]
        cue = _cue(step, "recede", carries=board.carried(*rise.links))
        drawing.marks.append(Mark(polyline(path, "state read", rise.colour, width, dash), cue))
        size = min(6 + width, max(layout.slot / 3, 4))
        heads.append((cue, {"x": rise.port, "y": top - 2, "marker.color": rise.colour, "marker.size": size}))
        figures[rise.target] += rise.tokens
        if step is not None:
            size = round(9 + 9 * math.sqrt(weight / len(starts)))
            for start, link in list(zip(starts, rise.links, strict=True))[:: -(-len(starts) // _MOST_MOVING)]:
                curve = (start, y, rise.port, y, rise.port, y, rise.port, top)
                drawing.moves.append(
                    Move(step, curve, DEPARTURE, ARRIVAL, rise.colour, _LIT, size=size, carries=board.carried(link))
                )
    style = {"type": "scatter", "mode": "markers", "name": "state arrows", "marker.symbol": "triangle-up"}
    drawing.add_points({**style, "marker.line.width": 0}, heads)
    if layout.slot >= 70:
        last = {rise.target: rise.port + layout.across(5) for rise in rises}
        words = [
            (
                only("state", board.columns[x].step, ARRIVAL),
                label(last[x], top + 14, f"{tokens:,}", size=10.5, side="middle right"),
            )
            for x, tokens in figures.items()
        ]
        drawing.add_labels("state tokens", words, **{"textfont.shadow": "auto"})


def _draw_dots(
    drawing: Drawing, board: Board, layout: Layout, drops: dict[tuple[int, str], bool], middles: dict[str, float]
) -> None:
    dots = []
    for (x, via), is_unread in drops.items():
        column = board.columns[x]
        hover = f"<b>{escape_label(via)}</b><br>saved from {column.number} {escape_label(column.name, 40)}"
        dot = {
            **{"x": _drop_port(layout, x), "y": middles[via], "hovertext": hover + f", {_UNREAD}" * is_unread},
            **{"marker.color": PAPER if is_unread else column.colour, "marker.line.color": column.colour},
        }
        dots.append((_cue(column.step, "appear", _LANDED + delays(column)[-1]), dot))
    size = round(max(3, min(9, layout.slot / 3, layout.state_pitch / 2)))
    style = {"type": "scatter", "mode": "markers", "name": "state writes", "hoverinfo": "text"}
    drawing.add_points({**style, "marker.size": size, "marker.line.width": 1.6}, dots)
    if any(drops.values()):
        hollow = {"symbol": "circle-open", "color": MUTED, "size": 9, "line": {"width": 1.6}}
        drawing.legend[_UNREAD] = {"type": "scatter", "mode": "markers", "marker": hollow}


def _draw_names(
    drawing: Drawing,
    board: Board,
    layout: Layout,
    rises: list[_Rise],
    drops: dict[tuple[int, str], bool],
    middles: dict[str, float],
) -> None:
    stems = [(_drop_port(layout, x), middles[via]) for x, via in drops] + [
        (each.port, middles[each.via]) for each in rises
    ]
    inside: list[Point] = []
    remarks = []
    for via, y in middles.items():
        taken = [(x, x) for x, depth in stems if depth >= y]
        for rise in rises:
            if rise.via == via:
                ends = [rise.port, *(_drop_port(layout, link.source) for link in rise.links)]
                taken.append((min(ends), max(ends)))
        width = layout.across(text_width(_UNREAD, _NAME_SIZE) + 14)
        for x in (x for (x, field), is_unread in drops.items() if is_unread and field == via):
            port = _drop_port(layout, x)
            for start in (port + 1e-3, port - width - 1e-3):
                if start >= 0 and start + width <= len(board.columns) and not _overlap(start, width, taken):
                    taken.append((start, start + width))
                    cue = _cue(board.columns[x].step, "appear", _LANDED + delays(board.columns[x])[-1])
                    remarks.append(
                        (
                            cue,
                            label(
                                start + width / 2 + layout.across(2 if start > port else -2),
                                y,
                                _UNREAD,
                                MUTED,
                                _NAME_SIZE,
                            ),
                        )
                    )
                    break
        width = layout.across(len(shorten(via, 30)) * _NAME_SIZE * 0.61 + 12)
        starts = [0.0, *sorted(end + 1e-3 for _, end in taken if end + width <= len(board.columns))]
        if free := [start for start in starts if not _overlap(start, width, taken)]:
            name = label(free[0] + layout.across(9), y, escape_label(via, 30), MUTED, _NAME_SIZE, "middle right")
            inside.append((_cue(None), name))
    if len(inside) == len(middles):
        drawing.add_labels("lane names", inside, **{"textfont.family": MONO})
    else:
        drawing.add_labels("lane names", _in_the_margin(middles), hoverinfo="text")
    drawing.add_labels("lane remarks", remarks)


def _in_the_margin(middles: dict[str, float]) -> Iterator[Point]:
    """Where a name would hide a line, all the names go beside their lanes, without their first word."""
    for via, y in middles.items():
        word = fitted_label(re.split(r"[. ]", via, maxsplit=1)[-1], LEFT - 3, 9.5)
        yield _cue(None), {**label(0, y, f"{word} ", MUTED, 9.5, "middle left"), "hovertext": escape_label(via)}


def _overlap(start: float, width: float, taken: list[tuple[float, float]]) -> int:
    return sum(left <= start + width and start <= right for left, right in taken)
