"""The bars: each task's input tokens, stacked by origin."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

from crewviz.render.picture.board import KIND_NAMES, ROUND_NAMES, SOURCED, Board, Column, Slice
from crewviz.render.picture.layout import Layout
from crewviz.render.picture.marks import ARRIVAL, FINISHED, LATER_CALLS, PAPER, RECALLED, Cue, Drawing, label
from crewviz.render.picture.rounds import delays, draw_rounds
from crewviz.render.sentence import say
from crewviz.render.theme import DANGER, INK, KIND_COLOURS, MUTED, TRANSPARENT, escape_label, faded, text_width

_HATCHES = {"schema": "/", "unknown": "x", "callback": "\\", "knowledge": "-", "tools": "|", "state": "+"}
_MOMENTS = dict.fromkeys(SOURCED, ARRIVAL) | {"callback": ARRIVAL, "memory": RECALLED, "knowledge": RECALLED}
_MOMENTS |= dict.fromkeys(("calls", *ROUND_NAMES), LATER_CALLS)
_PALE = ("calls", "resent")
# Translucent, so that a task's own text stays quiet on a dark page as on a light one.
_GREYS = {"task": 0.62, "framing": 0.34}
_STATUS_WORDS = {"not_run": "not run", **{word: word for word in ("skipped", "failed", "running", "stopped")}}


def ceiling(board: Board, layout: Layout) -> float:
    """The top of the axis, with room for the labels above the tallest bar."""
    heights = [max(column.tokens, column.ghost or 0) for column in board.columns]
    headroom = layout.signs + 24 + 16 * bool(board.batches) + 14 * any(column.ghost for column in board.columns)
    headroom += 10 * (layout.slot < 70 and any(column.members for column in board.columns))
    return max(10, *heights, *(use.window for use in board.windows)) / (1 - headroom / layout.bars)


def draw_bars(drawing: Drawing, board: Board, layout: Layout) -> None:
    whole = layout.across(layout.bar_width)
    bar = {"type": "bar", "yaxis": "y", "width": whole}
    placed = list(_placed(board, layout))
    ghosts = [
        (Cue(), {"x": x, "y": task.ghost, "width": min(width + layout.across(12), 0.98) if width >= whole else width})
        for x, width, task in placed
        if task.ghost
    ]
    outline = {"marker.color": faded(MUTED, 0.04), "marker.line.color": faded(MUTED, 0.6), "marker.line.width": 1}
    drawing.add_points({**bar, **outline, "name": "ghost"}, ghosts)
    if ghosts:
        drawing.legend[board.ghost_name] = _swatch(faded(MUTED, 0.04), faded(MUTED, 0.6))
    style = {
        **bar,
        "name": "slices",
        "marker.cornerradius": 2 * (layout.slot > 20),
        "marker.pattern.size": 5,
        "marker.pattern.solidity": 0.5,
        "hoverinfo": "text",
    }
    pixel = ceiling(board, layout) / layout.bars
    slices = (point for x, width, task in placed for point in _stack(x, width, task, pixel, layout))
    drawing.add_points(style, slices)
    drawing.add_labels("caps", _cap_labels(board, layout, pixel), yaxis="y")
    drawing.add_labels("totals", _totals(board, layout, pixel), yaxis="y")
    draw_rounds(drawing, board, layout, pixel)
    for piece in (piece for column in board.columns for piece in column.slices if piece.source is None):
        if piece.kind == "calls":
            drawing.legend["other calls"] = _swatch(faded(MUTED, 0.2), MUTED)
        elif piece.calls:
            drawing.legend[ROUND_NAMES[piece.kind]] = _swatch(_fill(piece), piece.colour)
        else:
            name = piece.label if piece.kind in ("task", "context", "state") else KIND_NAMES.get(piece.kind, piece.kind)
            drawing.legend[name] = _swatch(_fill(piece), TRANSPARENT, _HATCHES.get(piece.kind, ""))
    _draw_windows(drawing, board)


def _placed(board: Board, layout: Layout) -> Iterator[tuple[float, float, Column]]:
    """Each bar's middle and width. The tasks of a stack share a column, and a step of the animation."""
    for x, column in enumerate(board.columns):
        if not column.members:
            yield x + 0.5, layout.across(layout.bar_width), column
            continue
        pitch = min(layout.card_width * 0.9, layout.bar_width * 1.5) / len(column.members)
        for place, member in enumerate(column.members):
            middle = x + 0.5 + layout.across(pitch * (place - (len(column.members) - 1) / 2))
            yield middle, layout.across(pitch - min(1.5, pitch / 5)), replace(member, step=column.step)


def _stack(
    x: float, width: float, column: Column, pixel: float, layout: Layout
) -> Iterator[tuple[Cue, dict[str, Any]]]:
    base = 0
    for piece, delay in zip(column.slices, delays(column), strict=False):
        is_outlined = piece.kind in _PALE or piece.kind == "round"
        at = _MOMENTS.get(piece.kind, 0) + (delay or 0.08 * base / max(column.tokens, 1))
        # The gap between slices is their outline, which would swallow a thin slice.
        gap = 1 if piece.tokens > 3 * pixel and width * layout.slot > 8 else 0
        yield (
            Cue(column.step, "grow", at, piece.lenses, anchor=piece.anchor),
            {
                "x": x,
                "width": width,
                "y": piece.tokens,
                "base": base,
                "marker.color": _fill(piece),
                "marker.line.color": piece.colour if is_outlined else PAPER,
                "marker.line.width": gap,
                "marker.pattern.shape": _HATCHES.get(piece.kind, "") if piece.source is None else "",
                "marker.pattern.bgcolor": faded(piece.colour, 0.2),
                "marker.pattern.fgcolor": piece.colour,
                "hovertext": _hover(column, piece),
            },
        )
        base += piece.tokens


def _fill(piece: Slice) -> str:
    if piece.kind in _GREYS:
        return faded(KIND_COLOURS["agent"], _GREYS[piece.kind])
    return faded(piece.colour, 0.16) if piece.kind in _PALE else piece.colour


def _cap_labels(board: Board, layout: Layout, pixel: float) -> Iterator[tuple[Cue, dict[str, Any]]]:
    """A cap says what it is, where there is room: it can be most of a bar."""
    for x, column in enumerate(board.columns):
        for piece, top in zip(column.slices, accumulate(each.tokens for each in column.slices), strict=True):
            lines = say("{}", piece.label).lines(layout.bar_width - 4, 10) if piece.kind == "calls" else []
            fits = all(text_width(line.strip(), 10) < layout.bar_width for line in lines)
            if lines and fits and not column.members and piece.tokens / pixel > 13 * len(lines) + 2:
                text = "<br>".join(line.strip() for line in lines)
                yield (
                    Cue(column.step, "appear", FINISHED + delays(column)[-1], piece.lenses | {"all"}, True),
                    label(x + 0.5, top - piece.tokens / 2, text, MUTED, 10),
                )


def _hover(column: Column, piece: Slice) -> str:
    what = f"{piece.label}, {ROUND_NAMES[piece.kind]}" if piece.calls else piece.label
    return f"<b>{escape_label(column.name, 40)}</b><br>{escape_label(what)}: {piece.tokens:,} tokens"


def _totals(board: Board, layout: Layout, pixel: float) -> Iterator[tuple[Cue, dict[str, Any]]]:
    tallest = max(board.columns, key=lambda column: column.tokens)
    size = 12 if layout.slot > 60 else 10
    crowded = text_width(f"{tallest.tokens:,}", size) > layout.slot
    for x, column in enumerate(board.columns):
        if crowded and column is not tallest and column.status != "failed":
            continue
        word = _STATUS_WORDS.get(column.status, "")
        figure = f"<b>{column.tokens:,}</b>" if column.tokens else ""
        if column.members and column.tokens:
            figure = _product(column.members, layout.slot, size)
        text = f"{figure} {word}".strip() if layout.slot > 90 else word or figure
        if column.ghost and column.ghost != column.tokens and not column.members and text == figure != "":
            text += f"<br>{column.tokens - column.ghost:+,}".replace("-", "−")
        colour = DANGER if column.status == "failed" else INK if column.tokens else MUTED
        side = "top left" if crowded and x > len(board.columns) * 0.9 else "top center"
        if text:
            # The label rides on its own bar, unless the ghost's top edge or a window's line would strike it through.
            top = column.tokens
            for edge in sorted([column.ghost or 0, *(use.window for use in board.windows)]):
                if 0 < edge - top < (36 if "<br>" in text else 20) * pixel:
                    top = edge
            cue = Cue(column.step, "appear", FINISHED + delays(column)[-1])
            yield cue, label(x + 0.5, top + 3 * pixel, text, colour, size, side)


def _product(members: Sequence[Column], room: float, size: float) -> str:
    """Such as "6 × 690", or about that, with the mean, where they differ."""
    sizes = [member.tokens for member in members]
    text = f"{'≈' * (len(set(sizes)) > 1)}{len(sizes):,} × {round(sum(sizes) / len(sizes)):,}"
    return f"<b>{text if text_width(text, size) < room + 8 else text.replace(' × ', ' ×<br>')}</b>"


def _draw_windows(drawing: Drawing, board: Board) -> None:
    for window, model in {use.window: use.model for use in board.windows}.items():
        text = f"context window that CrewAI allows {escape_label(model, 30)}: {window:,} a call"
        drawing.shapes.append(
            {
                "type": "line",
                "name": "context window",
                **{"xref": "x", "x0": 0, "x1": len(board.columns), "yref": "y", "y0": window, "y1": window},
                "line": {"color": DANGER, "width": 1.5, "dash": "6px,4px"},
                "label": {"text": text, "textposition": "start", "font": {"color": DANGER, "size": 11}},
            }
        )


def _swatch(fill: str, outline: str, hatch: str = "") -> dict[str, Any]:
    pattern = {"shape": hatch, "size": 4, "solidity": 0.5}
    return {"type": "bar", "marker": {"color": fill, "line": {"color": outline, "width": 1}, "pattern": pattern}}
