"""The bars: each task's input tokens, stacked by origin."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

from crewviz.render.picture.board import KIND_NAMES, ROUND_NAMES, SOURCED, Board, Column, Slice
from crewviz.render.picture.layout import Layout
from crewviz.render.picture.marks import ARRIVAL, FINISHED, LATER_CALLS, PAPER, RECALLED, Cue, Drawing, label
from crewviz.render.picture.rounds import draw_rounds, slice_delays
from crewviz.render.sentence import say
from crewviz.render.theme import DANGER, INK, KIND_COLOURS, MUTED, TRANSPARENT, escape_label, faded, text_width

_HATCHES = {"schema": "/", "unknown": "x", "callback": "\\", "knowledge": "-", "tools": "|", "state": "+"}
_MOMENTS = dict.fromkeys(SOURCED, ARRIVAL) | {"callback": ARRIVAL, "memory": RECALLED, "knowledge": RECALLED}
_MOMENTS |= dict.fromkeys(("calls", *ROUND_NAMES), LATER_CALLS)
_PALE = ("calls", "resent")
# Translucent, so that a task's own text stays quiet on a dark page as on a light one.
_GREYS = {"task": 0.62, "framing": 0.34}
# What a figure in bold, or with a sign, needs beyond its estimated width to stand clear of its neighbours.
_BOLD = 1.15
_STATUS_WORDS = {"not_run": "not run", **{word: word for word in ("skipped", "failed", "running", "stopped")}}


def axis_top(board: Board, layout: Layout) -> float:
    """Return the top of the bars' axis in tokens, with room for the labels above the tallest bar."""
    heights = [max(column.tokens, column.ghost or 0) for column in board.columns]
    headroom = layout.signs + 24 + 16 * bool(board.batches) + 14 * any(column.ghost for column in board.columns)
    headroom += 10 * (layout.slot < 70 and any(column.members for column in board.columns))
    return max(10, *heights, *(use.window for use in board.windows)) / (1 - headroom / layout.bars)


def draw_bars(drawing: Drawing, board: Board, layout: Layout) -> None:
    """Add each task's stacked bar to a drawing, with its total, its legend entries and any context window."""
    whole = layout.to_columns(layout.bar_width)
    bar = {"type": "bar", "yaxis": "y", "width": whole}
    placed = list(_place_bars(board, layout))
    ghosts = [
        (
            Cue(),
            {"x": x, "y": task.ghost, "width": min(width + layout.to_columns(12), 0.98) if width >= whole else width},
        )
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
    pixel = axis_top(board, layout) / layout.bars
    slices = (point for x, width, task in placed for point in _slice_points(x, width, task, pixel, layout))
    drawing.add_points(style, slices)
    hollows = (point for x, width, task in placed for point in _hollow_points(x, width, task, pixel, layout))
    hollow = {"name": "idle slices", "marker.color": PAPER, "marker.line.width": 1.5}
    drawing.add_points({**bar, **hollow, "marker.cornerradius": style["marker.cornerradius"]}, hollows)
    drawing.add_labels("caps", _cap_labels(board, layout, pixel), yaxis="y")
    drawing.add_labels("totals", _total_labels(board, layout, pixel), yaxis="y")
    draw_rounds(drawing, board, layout, pixel)
    for part in (part for column in board.columns for part in column.slices if part.source is None):
        if part.kind == "calls":
            drawing.legend["other calls"] = _swatch(faded(MUTED, 0.2), MUTED)
        elif part.calls:
            drawing.legend[ROUND_NAMES[part.kind]] = _swatch(_fill(part), part.colour)
        else:
            name = part.label if part.kind in ("task", "context", "state") else KIND_NAMES.get(part.kind, part.kind)
            drawing.legend[name] = _swatch(_fill(part), TRANSPARENT, _HATCHES.get(part.kind, ""))
    _draw_windows(drawing, board)


def _place_bars(board: Board, layout: Layout) -> Iterator[tuple[float, float, Column]]:
    """Yield each bar's middle, width and column.

    The tasks of a stack share a column, and a step of the animation.
    """
    for x, column in enumerate(board.columns):
        if not column.members:
            yield x + 0.5, layout.to_columns(layout.bar_width), column
            continue
        pitch = min(layout.card_width * 0.9, layout.bar_width * 1.5) / len(column.members)
        for place, member in enumerate(column.members):
            middle = x + 0.5 + layout.to_columns(pitch * (place - (len(column.members) - 1) / 2))
            yield middle, layout.to_columns(pitch - min(1.5, pitch / 5)), replace(member, step=column.step)


def _slice_points(
    x: float, width: float, column: Column, pixel: float, layout: Layout
) -> Iterator[tuple[Cue, dict[str, Any]]]:
    """Yield the cue and the plotly point for each slice of one bar, from the bottom up."""
    base = 0
    for part, delay in zip(column.slices, slice_delays(column), strict=False):
        is_outlined = part.kind in _PALE or part.kind == "round"
        at = _MOMENTS.get(part.kind, 0) + (delay or 0.08 * base / max(column.tokens, 1))
        # The gap between slices is their outline, which would swallow a thin slice.
        gap = 1 if part.tokens > 3 * pixel and width * layout.slot > 8 else 0
        yield (
            Cue(column.step, "grow", at, part.lenses, anchor=part.anchor),
            {
                "x": x,
                "width": width,
                "y": part.tokens,
                "base": base,
                "marker.color": _fill(part),
                "marker.line.color": part.colour if is_outlined else PAPER,
                "marker.line.width": gap,
                "marker.pattern.shape": _HATCHES.get(part.kind, "") if part.source is None else "",
                "marker.pattern.bgcolor": faded(part.colour, 0.2),
                "marker.pattern.fgcolor": part.colour,
                "hovertext": _hover_text(column, part),
            },
        )
        base += part.tokens


def _hollow_points(
    x: float, width: float, column: Column, pixel: float, layout: Layout
) -> Iterator[tuple[Cue, dict[str, Any]]]:
    """Yield an outline to cover each slice that the answer repeats nothing of. Only the Used lens shows it."""
    points = _slice_points(x, width, column, pixel, layout) if any(part.is_idle for part in column.slices) else ()
    for part, (cue, point) in zip(column.slices, points, strict=False):
        if part.is_idle:
            inset = min(pixel, part.tokens / 4)
            box = {"x": x, "width": width - layout.to_columns(2), "base": point["base"] + inset}
            yield (
                replace(cue, lenses=frozenset({"used"}), exclusive=True),
                {**box, "y": part.tokens - 2 * inset, "marker.line.color": part.colour},
            )


def _fill(part: Slice) -> str:
    """Return the colour that fills a slice."""
    if part.kind in _GREYS:
        return faded(KIND_COLOURS["agent"], _GREYS[part.kind])
    return faded(part.colour, 0.16) if part.kind in _PALE else part.colour


def _cap_labels(board: Board, layout: Layout, pixel: float) -> Iterator[tuple[Cue, dict[str, Any]]]:
    """Yield a label for each slice of other calls that has room for one: such a slice can be most of a bar."""
    for x, column in enumerate(board.columns):
        for part, top in zip(column.slices, accumulate(each.tokens for each in column.slices), strict=True):
            lines = say("{}", part.label).lines(layout.bar_width - 4, 10) if part.kind == "calls" else []
            fits = all(text_width(line.strip(), 10) < layout.bar_width for line in lines)
            if lines and fits and not column.members and part.tokens / pixel > 13 * len(lines) + 2:
                text = "<br>".join(line.strip() for line in lines)
                yield (
                    Cue(column.step, "appear", FINISHED + slice_delays(column)[-1], part.lenses | {"all"}, True),
                    label(x + 0.5, top - part.tokens / 2, text, MUTED, 10),
                )


def _hover_text(column: Column, part: Slice) -> str:
    what = f"{part.label}, {ROUND_NAMES[part.kind]}" if part.calls else part.label
    return f"<b>{escape_label(column.name, 40)}</b><br>{escape_label(what)}: {part.tokens:,} tokens"


def _total_labels(board: Board, layout: Layout, pixel: float) -> Iterator[tuple[Cue, dict[str, Any]]]:
    """Yield the label above each bar: its tokens, its status, and its difference from the ghost."""
    tallest = max(board.columns, key=lambda column: column.tokens)
    size = 12 if layout.slot > 60 else 10
    crowded = text_width(f"{tallest.tokens:,}", size) * _BOLD > layout.slot
    changes = (f"{column.tokens - column.ghost:+,}" for column in board.columns if column.ghost)
    changes_fit = all(text_width(change, size) * _BOLD <= layout.slot for change in changes)
    for x, column in enumerate(board.columns):
        if crowded and column is not tallest and column.status != "failed":
            continue
        word = _STATUS_WORDS.get(column.status, "")
        figure = f"<b>{column.tokens:,}</b>" if column.tokens else ""
        if column.members and column.tokens:
            figure = _stack_total(column.members, layout.slot, size)
        text = f"{figure} {word}".strip() if layout.slot > 90 else word or figure
        has_room = changes_fit and not column.members and text == figure != ""
        if has_room and column.ghost and column.ghost != column.tokens:
            text += f"<br>{column.tokens - column.ghost:+,}".replace("-", "−")
        colour = DANGER if column.status == "failed" else INK if column.tokens else MUTED
        side = "top left" if crowded and x > len(board.columns) * 0.9 else "top center"
        if text:
            # The label rides on its own bar, unless the ghost's top edge or a window's line would strike it through.
            top = column.tokens
            for edge in sorted([column.ghost or 0, *(use.window for use in board.windows)]):
                if 0 < edge - top < (36 if "<br>" in text else 20) * pixel:
                    top = edge
            cue = Cue(column.step, "appear", FINISHED + slice_delays(column)[-1])
            yield cue, label(x + 0.5, top + 3 * pixel, text, colour, size, side)


def _stack_total(members: Sequence[Column], room: float, size: float) -> str:
    """Return the label above a stack, such as "6 × 690". Where the members differ, it gives their mean."""
    sizes = [member.tokens for member in members]
    text = f"{'≈' * (len(set(sizes)) > 1)}{len(sizes):,} × {round(sum(sizes) / len(sizes)):,}"
    return f"<b>{text if text_width(text, size) < room + 8 else text.replace(' × ', ' ×<br>')}</b>"


def _draw_windows(drawing: Drawing, board: Board) -> None:
    """Draw a dashed line across the bars at each context window that a call comes near."""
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
    """Return the style of a legend entry for a kind of slice."""
    pattern = {"shape": hatch, "size": 4, "solidity": 0.5}
    return {"type": "bar", "marker": {"color": fill, "line": {"color": outline, "width": 1}, "pattern": pattern}}
