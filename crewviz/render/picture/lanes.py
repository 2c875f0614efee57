"""A lane for each state field or argument of a Flow: text drops in from its writer, and rises into a later prompt."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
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
    exclusive_cue,
    label,
    polyline,
)
from crewviz.render.picture.rounds import slice_delays
from crewviz.render.theme import MONO, MUTED, escape_label, faded, fitted_label, shorten, text_width

Point = tuple[Cue, dict[str, Any]]

_LENSES: tuple[Lens, ...] = ("all", "state")
_LANDED = 0.95
_INFERRED = "5px,3px"
_NAME_SIZE = 10.5
_UNREAD = "in no prompt"
_MOST_MOVING = 12


@dataclass(frozen=True, slots=True)
class _Rise:
    """The line from a lane up into a card: all that the card gets through one field from tasks of one colour."""

    target: int
    via: str
    colour: str
    links: list[Link]
    port: float

    @property
    def tokens(self) -> int:
        return sum(link.tokens for link in self.links)


def draw_lanes(drawing: Drawing, board: Board, layout: Layout) -> None:
    """Draw a lane for each field of a Flow's state, with lines from the tasks that write it to those that read it."""
    middles = {via: layout.state_top + layout.state_pitch * (row + 0.5) for row, via in enumerate(board.lanes)}
    count, height = len(board.columns), layout.state_pitch * 0.76
    bed = replace(_state_cue(None), lenses=frozenset({"state", "used"}))
    beds = [(bed, {"x": count / 2, "base": y - height / 2, "y": height}) for y in middles.values()]
    style = {"type": "bar", "name": "state lanes", "width": count, "marker.cornerradius": 10, "marker.line.width": 0}
    drawing.add_points({**style, "marker.color": faded(MUTED, 0.11)}, beds)
    rises = list(_lay_out_rises(board, layout))
    drops = {(link.source, rise.via): "" for rise in rises for link in rise.links}
    drops = {(write.column, write.via): write.fate for write in board.writes} | drops
    inferred = any(link.inferred for link in board.links)
    _draw_drops(drawing, board, layout, drops, middles)
    _draw_rises(drawing, board, layout, rises, middles, _INFERRED if inferred else "solid")
    _draw_dots(drawing, board, layout, drops, middles)
    _draw_names(drawing, board, layout, rises, drops, middles)
    if rises:
        swatch = {"color": MUTED, "width": 2, "dash": _INFERRED if inferred else "solid"}
        name = "state, inferred" if inferred else "state"
        drawing.legend[name] = {"type": "scatter", "mode": "lines+markers", "line": swatch, "marker": {"color": MUTED}}


def _state_cue(step: int | None, effect: Effect = "stay", at: float = 0, carries: tuple[str, ...] = ()) -> Cue:
    """Return a cue for a mark that belongs to the state lens."""
    return Cue(step, effect, at, frozenset({"state"}), anchor="lens-state", carries=carries)


def _write_x(layout: Layout, x: int) -> float:
    """Return the x at which the line to a lane leaves the card in column `x`."""
    return round(x + 0.5 + layout.to_columns(layout.card_width) * 0.3, 3)


def _lay_out_rises(board: Board, layout: Layout) -> Iterator[_Rise]:
    """Yield the lines from lanes up into cards, each with the x at which it enters its card."""
    grouped: dict[int, dict[tuple[str, str], list[Link]]] = {}
    for link in board.links:
        if link.via:
            colour = board.columns[link.source].colour
            grouped.setdefault(link.target, {}).setdefault((link.via, colour), []).append(link)
    arcs, lanes, card = Counter(link.target for link in board.arcs), board.lanes, layout.to_columns(layout.card_width)
    for target, groups in grouped.items():
        # To the right of the arcs, and upper lanes first, so that the lines into one card never cross.
        gap = min(layout.to_columns(13), card * 0.5 / (arcs[target] + len(groups)))
        for place, (via, colour) in enumerate(sorted(groups, key=lambda key: lanes.index(key[0])), arcs[target]):
            yield _Rise(target, via, colour, groups[via, colour], round(target + 0.5 - card * 0.3 + gap * place, 3))


def _draw_drops(
    drawing: Drawing, board: Board, layout: Layout, drops: dict[tuple[int, str], str], middles: dict[str, float]
) -> None:
    """Draw the line from each writer's card down to its lanes, and the marker that travels down it."""
    top, deepest = layout.card_bottom + 1, dict[int, float]()
    for x, via in drops:
        column, port, y = board.columns[x], _write_x(layout, x), middles[via]
        deepest[x] = max(y, deepest.get(x, 0))
        if column.step is not None:
            late, curve = slice_delays(column)[-1], (port, top, port, top, port, y, port, y)
            times = FINISHED + late, _LANDED + late
            drawing.moves.append(Move(column.step, curve, *times, column.colour, _LENSES, carries=("answer",)))
    for x, y in deepest.items():
        column, port = board.columns[x], _write_x(layout, x)
        stem = polyline([(port, top), (port, y)], "state write", column.colour, _min_line_width(layout))
        drawing.marks.append(
            Mark(stem, _state_cue(column.step, "appear", FINISHED + slice_delays(column)[-1], ("answer",)))
        )


def _min_line_width(layout: Layout) -> float:
    return 1.6 if layout.slot >= NARROWEST_NAME else 1


def _draw_rises(
    drawing: Drawing, board: Board, layout: Layout, rises: list[_Rise], middles: dict[str, float], dash: str
) -> None:
    """Draw the line from each lane up into each card that reads it, with its arrowhead, tokens and animation."""
    heaviest, top = max((rise.tokens for rise in rises), default=0) or 1, layout.card_bottom + 8
    heads: list[Point] = []
    figures: Counter[int] = Counter()
    for rise in rises:
        step, y, weight = board.columns[rise.target].step, middles[rise.via], rise.tokens / heaviest
        width = round(_min_line_width(layout) + min(2.4, layout.slot / 30) * weight, 1)
        starts = [_write_x(layout, link.source) for link in rise.links]
        path = [(min(starts), y), (max(*starts, rise.port), y), (rise.port, y), (rise.port, top)]
        cue = _state_cue(step, "recede", carries=board.segment_keys(*rise.links))
        if any(link.usage for link in rise.links):
            cue = replace(cue, lenses=cue.lenses | {"used"}, is_idle=all(link.is_idle for link in rise.links))
        drawing.marks.append(Mark(polyline(path, "state read", rise.colour, width, dash), cue))
        size = min(6 + width, max(layout.slot / 3, 4))
        heads.append((cue, {"x": rise.port, "y": top - 2, "marker.color": rise.colour, "marker.size": size}))
        figures[rise.target] += rise.tokens
        if step is not None:
            size = round(9 + 9 * math.sqrt(weight / len(starts)))
            for start, link in list(zip(starts, rise.links, strict=True))[:: -(-len(starts) // _MOST_MOVING)]:
                curve = (start, y, rise.port, y, rise.port, y, rise.port, top)
                drawing.moves.append(
                    Move(
                        step,
                        curve,
                        DEPARTURE,
                        ARRIVAL,
                        rise.colour,
                        _LENSES,
                        size=size,
                        carries=board.segment_keys(link),
                    )
                )
    style = {"type": "scatter", "mode": "markers", "name": "state arrows", "marker.symbol": "triangle-up"}
    drawing.add_points({**style, "marker.line.width": 0}, heads)
    if layout.slot >= 70:
        last = {rise.target: rise.port + layout.to_columns(5) for rise in rises}
        words = [
            (
                exclusive_cue("state", board.columns[x].step, ARRIVAL),
                label(last[x], top + 14, f"{tokens:,}", size=10.5, side="middle right"),
            )
            for x, tokens in figures.items()
        ]
        for x, port in last.items():
            if len(said := {link.usage for link in board.links if link.via and link.target == x and link.usage}) == 1:
                place = label(port, top + 14, said.pop(), size=10.5, side="middle right")
                words.append((exclusive_cue("used", board.columns[x].step, ARRIVAL), place))
        drawing.add_labels("state tokens", words, **{"textfont.shadow": "auto"})


def _draw_dots(
    drawing: Drawing, board: Board, layout: Layout, drops: dict[tuple[int, str], str], middles: dict[str, float]
) -> None:
    """Draw a dot on a lane for each write. The dot is hollow if no prompt reads the field."""
    dots = []
    for (x, via), fate in drops.items():
        column = board.columns[x]
        hover = f"<b>{escape_label(via)}</b><br>saved from {column.number} {escape_label(column.name, 40)}"
        dot = {
            **{
                "x": _write_x(layout, x),
                "y": middles[via],
                "hovertext": hover + f", {escape_label(fate, 80)}" * bool(fate),
            },
            **{"marker.color": PAPER if fate else column.colour, "marker.line.color": column.colour},
        }
        dots.append((_state_cue(column.step, "appear", _LANDED + slice_delays(column)[-1]), dot))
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
    drops: dict[tuple[int, str], str],
    middles: dict[str, float],
) -> None:
    """Write each lane's name, and the fate of each write that reached no prompt, where they hide no line."""
    stems = [(_write_x(layout, x), middles[via]) for x, via in drops] + [
        (each.port, middles[each.via]) for each in rises
    ]
    inside: list[Point] = []
    remarks = []
    for via, y in middles.items():
        taken = [(x, x) for x, depth in stems if depth >= y]
        for rise in rises:
            if rise.via == via:
                ends = [rise.port, *(_write_x(layout, link.source) for link in rise.links)]
                taken.append((min(ends), max(ends)))
        for x, fate in ((x, fate) for (x, field), fate in drops.items() if fate and field == via):
            port, width = _write_x(layout, x), layout.to_columns(text_width(shorten(fate, 40), _NAME_SIZE) + 14)
            for start in (port + 1e-3, port - width - 1e-3):
                if start >= 0 and start + width <= len(board.columns) and not _count_overlaps(start, width, taken):
                    taken.append((start, start + width))
                    cue = _state_cue(board.columns[x].step, "appear", _LANDED + slice_delays(board.columns[x])[-1])
                    remarks.append(
                        (
                            cue,
                            label(
                                start + width / 2 + layout.to_columns(2 if start > port else -2),
                                y,
                                escape_label(fate, 40),
                                MUTED,
                                _NAME_SIZE,
                            ),
                        )
                    )
                    break
        width = layout.to_columns(len(shorten(via, 30)) * _NAME_SIZE * 0.61 + 12)
        starts = [0.0, *sorted(end + 1e-3 for _, end in taken if end + width <= len(board.columns))]
        if free := [start for start in starts if not _count_overlaps(start, width, taken)]:
            name = label(free[0] + layout.to_columns(9), y, escape_label(via, 30), MUTED, _NAME_SIZE, "middle right")
            inside.append((_state_cue(None), name))
    if len(inside) == len(middles):
        drawing.add_labels("lane names", inside, **{"textfont.family": MONO})
    else:
        drawing.add_labels("lane names", _margin_labels(middles), hoverinfo="text")
    drawing.add_labels("lane remarks", remarks)


def _margin_labels(middles: dict[str, float]) -> Iterator[Point]:
    """Yield each lane's name, without its first word, as a label in the left margin.

    All the names go there if any one of them would hide a line.
    """
    for via, y in middles.items():
        word = fitted_label(re.split(r"[. ]", via, maxsplit=1)[-1], LEFT - 3, 9.5)
        yield _state_cue(None), {**label(0, y, f"{word} ", MUTED, 9.5, "middle left"), "hovertext": escape_label(via)}


def _count_overlaps(start: float, width: float, taken: list[tuple[float, float]]) -> int:
    """Count the `taken` intervals that overlap the one of `width` that begins at `start`."""
    return sum(left <= start + width and start <= right for left, right in taken)
