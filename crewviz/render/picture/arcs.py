"""The arcs between cards, and what travels along them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from crewviz.render.lenses import Lens
from crewviz.render.picture.board import Board, Link
from crewviz.render.picture.layout import CARD_TOP, NARROWEST_NAME, Layout
from crewviz.render.picture.marks import (
    ARRIVAL,
    DEPARTURE,
    FINISHED,
    LATER_CALLS,
    PAPER,
    Cue,
    Curve,
    Drawing,
    FocusArc,
    Mark,
    Move,
    curve_trace,
    exclusive_cue,
    label,
    point_on_curve,
)
from crewviz.render.theme import INK, KIND_COLOURS, MUTED, text_width

_MOST_COLUMNS_WITH_MANY_ARCS = 100

_DASHES = {"explicit": "solid", "implicit": "7px,4px", "condition": "2px,3px", "callback": "9px,3px,2px,3px"}
_DASHES["chain"] = "16px,4px"
_LEGEND = {"explicit": "context=[…]", "implicit": "implicit", "condition": "tested", "callback": "task edit"}
_LEGEND["chain"] = "auto_chain"
_MOST_LABELLED = 15
_LABELLING_LENSES: tuple[Lens, ...] = ("context", "used")


@dataclass(frozen=True, slots=True)
class _Arc:
    """A link with its geometry and style worked out, ready to draw."""

    link: Link
    step: int | None
    curve: Curve
    colour: str
    weight: float
    """The link's tokens as a share of the heaviest link's."""
    width: float
    carries: tuple[str, ...]


def draw_arcs(drawing: Drawing, board: Board, layout: Layout) -> None:
    """Add the arcs between cards to a drawing, with their arrowheads, animation and legend entries."""
    focus = board.focus
    arcs = list(_lay_out_arcs(board, layout))
    shown = [arc for arc in arcs if focus in (None, arc.link.target)]
    cues = [
        Cue(
            arc.step,
            "recede" if focus is None else "rest",
            0,
            arc.link.lenses,
            carries=arc.carries,
            is_idle=arc.link.is_idle,
        )
        for arc in shown
    ]
    for arc, cue in zip(shown, cues, strict=True):
        trace = curve_trace(arc.curve, arc.link.kind, arc.colour, arc.width, _DASHES[arc.link.kind])
        drawing.marks.append(Mark(trace, cue))
    heads = (
        {"x": arc.curve[6], "y": arc.curve[7] - 2, "marker.color": arc.colour, "marker.size": 6 + arc.width}
        for arc in shown
    )
    style = {"type": "scatter", "mode": "markers", "name": "arrows", "marker.symbol": "triangle-up"}
    drawing.add_points({**style, "marker.line.width": 0}, zip(cues, heads, strict=True))
    for arc in arcs:
        if arc.step is not None:
            drawing.moves += (replace(move, carries=arc.carries) for move in _arc_moves(arc, arc.step))
            if focus is not None:
                lenses: tuple[Lens, ...] = ("all", *sorted(arc.link.lenses))
                dash = _DASHES[arc.link.kind]
                drawing.focus_arcs.append(
                    FocusArc(arc.step, arc.curve, arc.colour, arc.width, dash, lenses, arc.carries)
                )
    for kind in _LEGEND:
        if links := [arc.link for arc in arcs if arc.link.kind == kind]:
            colour = KIND_COLOURS["callback"] if kind == "callback" else MUTED
            swatch = {"color": colour, "width": 2, "dash": _DASHES[kind]}
            name = _LEGEND[kind] + ", inferred" * any(link.inferred for link in links)
            drawing.legend[name] = {"type": "scatter", "mode": "lines", "line": swatch}
    if focus is not None:
        _draw_focus_note(drawing, board, layout, focus)
    if layout.slot >= NARROWEST_NAME:
        _draw_retries(drawing, board, layout)


def draw_arc_labels(drawing: Drawing, board: Board, layout: Layout) -> None:
    """Write on each arc its tokens, for the context lens, and how often it was used, for the Used lens.

    With many arcs, only those between neighbours are labelled.
    """
    if board.focus is not None or layout.slot < 30:
        return
    plates, words = [], []
    for lens in _LABELLING_LENSES:
        arcs = [arc for arc in _lay_out_arcs(board, layout) if lens in arc.link.lenses]
        if len(arcs) > _MOST_LABELLED:
            arcs = [arc for arc in arcs if arc.link.target - arc.link.source == 1]
        taken: list[tuple[float, float, float]] = []
        for arc in arcs:
            cue = exclusive_cue(lens, arc.step, ARRIVAL)
            text = arc.link.usage if lens == "used" else f"{arc.link.tokens:,}"
            width = layout.to_columns(text_width(text, 10) + 8)
            x, y = _find_label_spot(arc.curve, width, taken)
            taken.append((x, y, width))
            plates.append((cue, {"x": x, "base": y - 7, "y": 14, "width": width, "marker.line.color": arc.colour}))
            is_quiet = lens == "used" and arc.link.is_idle
            words.append((cue, label(x, y, text, MUTED if is_quiet else INK, size=10)))
    # plotly draws bars under lines, unless told otherwise.
    plate = {"marker.color": PAPER, "marker.cornerradius": 7, "marker.line.width": 1, "zorder": 1}
    drawing.add_points({"type": "bar", "name": "edge plates", **plate}, plates)
    drawing.add_labels("edge tokens", words, zorder=1)


def _find_label_spot(curve: Curve, width: float, taken: list[tuple[float, float, float]]) -> tuple[float, float]:
    """Return the point near a curve's middle where a label overlaps the fewest labels already `taken`."""
    spots = [point_on_curve(curve, 0.5 + side * offset / 20) for offset in range(7) for side in (1, -1)]
    return min(
        spots, key=lambda spot: sum(abs(spot[0] - x) < (width + w) / 2 and abs(spot[1] - y) < 16 for x, y, w in taken)
    )


def _lay_out_arcs(board: Board, layout: Layout) -> Iterator[_Arc]:
    """Yield the curve, colour and width of each link that is drawn as an arc."""
    heaviest = max((link.tokens for link in board.arcs), default=0) or 1
    longest = max((abs(link.target - link.source) for link in board.arcs), default=1)
    incoming: dict[int, list[Link]] = {}
    for link in board.arcs:
        incoming.setdefault(link.target, []).append(link)
    card, top = layout.to_columns(layout.card_width), layout.card_bottom
    thickest = 4.5 if len(board.arcs) <= _MOST_LABELLED else 2.4 if len(board.arcs) <= 2 * _MOST_LABELLED else 1.4
    for target, links in incoming.items():
        # Nearer sources land further left, so that the arcs into one card nest and never cross.
        ordered = sorted(_sample_evenly(links, _max_arcs_per_card(board)), key=lambda link: -link.source)
        gap = min(layout.to_columns(13), card * 0.5 / len(ordered))
        for place, link in enumerate(ordered):
            start, end = link.source + 0.5 + card * 0.3, target + 0.5 - card * 0.3 + gap * place
            reach = (abs(target - link.source) - 1) / max(longest - 1, 1)
            repeats = sum(other.source == link.source for other in ordered[:place])
            depth = min(30 + (layout.arcs - 42) * reach**0.85 + 9 * repeats, layout.arcs)
            low = top + depth * 4 / 3
            weight = link.tokens / heaviest
            colours = {"condition": MUTED, "callback": KIND_COLOURS["callback"]}
            yield _Arc(
                link,
                board.columns[target].step,
                (
                    round(start, 3),
                    top + 1,
                    round(start, 3),
                    round(low),
                    round(end, 3),
                    round(low),
                    round(end, 3),
                    top + 8,
                ),
                colours.get(link.kind, board.columns[link.source].colour),
                weight,
                round(1.2 + (thickest - 1.2) * weight, 1),
                board.segment_keys(link),
            )


def _max_arcs_per_card(board: Board) -> int:
    """Return the most arcs that are drawn into one card."""
    return 16 if len(board.columns) <= _MOST_COLUMNS_WITH_MANY_ARCS else 6


def _sample_evenly(links: Sequence[Link], most: int) -> Sequence[Link]:
    """Return at most `most` links, evenly spaced from the first to the last."""
    if len(links) <= most:
        return links
    return [links[round(index * (len(links) - 1) / (most - 1))] for index in range(most)]


def _arc_moves(arc: _Arc, step: int) -> Iterator[Move]:
    """Yield the markers that travel along an arc during its step of the animation."""
    journey = (step, arc.curve, DEPARTURE, ARRIVAL, arc.colour)
    if "context" not in arc.link.lenses:
        yield Move(*journey, ("all", "callbacks"), "diamond", 11)
        return
    if not arc.link.tokens:
        return
    yield Move(*journey, ("all", "context"), "dot", round(9 + 9 * math.sqrt(arc.weight)))
    if arc.link.usage and not arc.link.is_idle:
        yield Move(*journey, ("used",), "dot", round(9 + 9 * math.sqrt(arc.weight)))
    if "pydantic" in arc.link.lenses:
        yield Move(*journey, ("pydantic",), "tag", text='"{ … }"')
    if "callbacks" in arc.link.lenses:
        yield Move(*journey, ("callbacks",), "tag", text="edited")


def _draw_focus_note(drawing: Drawing, board: Board, layout: Layout, focus: int) -> None:
    """Add the note that says that only the arcs into one task are drawn."""
    most = _max_arcs_per_card(board)
    thinned = sum(link.target == focus for link in board.arcs) > most
    text = f"arcs into one task{f', {most} at most' * thinned}"
    drawing.add_labels("focus", [(Cue(), label(0, layout.lane_top - 12, text, MUTED, 10.5, "middle right"))])


def _draw_retries(drawing: Drawing, board: Board, layout: Layout) -> None:
    """Draw a loop on the card of each task whose answer was rejected and retried."""
    colour = KIND_COLOURS["callback"]
    for x, column in enumerate(board.columns):
        if column.retries and column.step is not None:
            edge, bulge = (
                x + 0.5 + layout.to_columns(layout.card_width / 2),
                layout.to_columns(min(13, layout.slot - layout.card_width)),
            )
            low, high = layout.card_bottom - 8, CARD_TOP + 16
            curve = (edge, low, edge + bulge, low + 8, edge + bulge, high - 8, edge, high)
            cue = Cue(column.step, "appear", LATER_CALLS, frozenset({"callbacks"}))
            drawing.marks.append(Mark(curve_trace(curve, "retry", colour, 1.8), cue))
            drawing.moves.append(
                Move(column.step, curve, ARRIVAL, FINISHED, colour, ("callbacks",), "tag", text="retry")
            )
