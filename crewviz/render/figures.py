"""Draws a run as a figure that stands alone, outside the explorer: a plotly figure or a PNG."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from typing import Any, Literal, get_args

import plotly.graph_objects as go

from crewviz.analysis.billing import Pricing
from crewviz.analysis.cost import cost_report
from crewviz.analysis.measure import measure
from crewviz.model.errors import CrewvizError, InputError
from crewviz.model.trace import Trace
from crewviz.render.headline import Headline, headline
from crewviz.render.lenses import Lens, checked_lens, patterns_of
from crewviz.render.narration import Narrator
from crewviz.render.picture.board import Board
from crewviz.render.picture.compose import (
    draw_picture,
    fixed_layout,
    legend_height,
    legend_marks,
    single_layout,
    text_annotation,
)
from crewviz.render.picture.layout import LEFT, RIGHT
from crewviz.render.picture.marks import Cue, Mark
from crewviz.render.picture.run_board import run_board
from crewviz.render.picture.used import with_usage
from crewviz.render.sentence import prose
from crewviz.render.theme import DANGER, INK, MUTED, escape_label, faded, fitted_label, text_width
from crewviz.render.usage import Usage

FigureKind = Literal["flow", "bars", "graph", "patterns"]

_EDGE = 16 - LEFT
_HEADLINE_HEIGHT = 62
_LINE = 18
_PANEL_TITLE = 29
_CAPTION_LINE = 15
_NARROWEST_PANEL = 320
_MOST_NOTES = 5


def run_figure(trace: Trace, kind: FigureKind, lens: Lens, width: int, price: Pricing = None) -> go.Figure:
    """Return the plotly figure for `Run.figure`."""
    return go.Figure(plain_figure(trace, kind, lens, width, price))


def plain_figure(
    trace: Trace, kind: FigureKind, lens: Lens, width: int, price: Pricing = None, usage: Usage | None = None
) -> dict[str, Any]:
    """Return a run's figure, with its headline, summary and notes, as plain dicts in plotly's format."""
    if kind not in get_args(FigureKind):
        raise InputError(f"There is no figure {kind!r:.60}. Choose one of: {', '.join(get_args(FigureKind))}.")
    if isinstance(width, bool) or not isinstance(width, int) or not 320 <= width <= 4000:
        raise InputError(f"width must be a whole number of pixels from 320 to 4000; got {width!r:.60}.")
    lens = checked_lens(lens)
    sizes = measure(trace)
    costs = cost_report(sizes, price)
    usage = usage or Usage(trace)
    board, head = with_usage(run_board(trace, costs.near_window), usage), headline(trace, sizes, costs, price)
    story = [] if kind == "patterns" else Narrator(trace, usage).summary(lens).lines(width - 32, 13)
    story += [line for caveat in head.caveats for line in prose(caveat).lines(width - 32, 13)]
    story += head.routes.sentence().lines(width - 32, 13) if head.routes else []
    if head.failure:
        story += [
            f'<span style="color:{DANGER}">{line}</span>' for line in prose(head.failure).lines(width - 32, 13)[:3]
        ]
    notes = [line for text in trace.notes[:_MOST_NOTES] for line in prose(f"• {text}").lines(width - 32, 11)[:3]]
    if len(trace.notes) > _MOST_NOTES:
        notes.append(f"• {len(trace.notes) - _MOST_NOTES} more in run.notes")
    above, below = _HEADLINE_HEIGHT + _LINE * len(story) + 4, 15 * len(notes) + 10 * bool(notes)
    if kind == "patterns":
        data, layout = _draw_pattern_grid(trace, board, width, above, below)
    else:
        picture = draw_picture(board, width, kind)
        data = list(_apply_lens(lens, [*picture.drawing.marks, *legend_marks(picture)]))
        layout = single_layout(picture, above, below)
    top = layout["margin"]["t"]
    layout["annotations"] += _headline_annotations(head, width, top)
    if story:
        layout["annotations"].append(text_annotation("<br>".join(story), _EDGE, top - _HEADLINE_HEIGHT, 13, INK))
    if notes:
        layout["annotations"].append(
            text_annotation("<br>".join(notes), _EDGE, below - layout["margin"]["b"], 11, MUTED, y=0)
        )
    return {"data": data, "layout": {**layout, "width": width}}


def _apply_lens(lens: Lens, marks: Iterable[Mark]) -> Iterator[dict[str, Any]]:
    """Yield each mark's plotly trace, dimmed or left out as `lens` requires."""
    for mark in marks:
        trace = copy.deepcopy(mark.trace)
        if isinstance(mark.cues, Cue):
            opacities = [mark.cues.opacity(lens)]
            trace["opacity"] = opacities[0]
        else:
            opacities = [cue.opacity(lens) for cue in mark.cues]
            trace.setdefault("marker", {})["opacity"] = opacities
            if "text" in trace:
                colours = trace["textfont"]["color"]
                colours = colours if isinstance(colours, list) else [colours] * len(opacities)
                trace["textfont"]["color"] = list(map(faded, colours, opacities))
                trace["text"] = [text if shown else "" for text, shown in zip(trace["text"], opacities, strict=True)]
                if max(opacities) < 1:
                    trace["textfont"].pop("shadow", None)
        if any(opacities):
            yield trace


def _headline_annotations(head: Headline, width: int, top: float) -> list[dict[str, Any]]:
    """Return the plotly annotations that write the title and the main statistics above a figure."""
    annotations, used = [], 4.0
    for stat in reversed(head.stats if width >= 760 else head.stats[:1]):
        place = {"x": 1, "xanchor": "right"}
        annotations.append(text_annotation(f"<b>{escape_label(stat.value)}</b>", -used, top - 8, 18, INK, **place))
        annotations.append(text_annotation(escape_label(stat.label), -used, top - 34, 11, MUTED, **place))
        used += max(text_width(stat.value, 19), text_width(stat.label, 11)) + 22
    room = width - used - 24
    # A figure outlasts its moment, and a real run may have been made since.
    basis = head.basis.removesuffix(", nothing spent")
    annotations.append(text_annotation(f"<b>{fitted_label(head.title, room, 18)}</b>", _EDGE, top - 8, 17, INK))
    annotations.append(text_annotation(fitted_label(f"{basis} · {head.facts}", room, 10.5), _EDGE, top - 34, 11, MUTED))
    return annotations


def _draw_pattern_grid(
    trace: Trace, board: Board, width: int, above: float, below: float
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Return the plotly data and layout that show the same picture under each lens, two to a row if they fit."""
    columns = 2 if width >= 2 * _NARROWEST_PANEL else 1
    lenses, pitch, narrator = patterns_of(trace), width / columns, Narrator(trace)
    picture = draw_picture(board, pitch, compact=True)
    captions = {lens: narrator.summary(lens).lines(pitch - 36, 11.5) for lens in lenses}
    heading = _PANEL_TITLE + _CAPTION_LINE * max(3, *map(len, captions.values()))
    panel = heading + picture.plot_height + 8
    height, inner = -(-len(lenses) // columns) * panel, width - LEFT - RIGHT
    layout = {**fixed_layout(height, above, below + legend_height(picture, width)), "shapes": [], "annotations": []}
    data = list(_apply_lens("all", legend_marks(picture)))
    for index, lens in enumerate(lenses):
        row, left = index // columns, index % columns * pitch
        top = height - row * panel - heading
        across = (left / inner, min((left + pitch - LEFT - RIGHT) / inner, 1))
        names = {"x": f"x{index + 1}", "y": f"y{2 * index + 1}", "y2": f"y{2 * index + 2}"}
        names = {old: new[0] if new[1:] == "1" else new for old, new in names.items()}
        for key, axis in picture.axes(across, ((top - picture.plot_height) / height, top / height)).items():
            name = names[key.replace("axis", "")]
            layout[f"{name[0]}axis{name[1:]}"] = {**axis, "anchor": names[axis["anchor"]]}
        for each in _apply_lens(lens, picture.drawing.marks):
            data.append({**each, "xaxis": names["x"], "yaxis": names[each["yaxis"]]})
        for shape in picture.drawing.shapes:
            axis_name, space, unit = shape["yref"].partition(" ")
            layout["shapes"].append({**shape, "xref": names["x"], "yref": names[axis_name] + space + unit})
        sentence = "<br>".join(captions[lens])
        layout["annotations"] += [
            text_annotation(f"<b>{lens.title()}</b>", left + _EDGE, -row * panel - 4, 14, INK),
            text_annotation(sentence, left + _EDGE, -row * panel - 25, 11.5, MUTED),
        ]
    return data, layout


PIXEL_RATIO = 1.5


def figure_png(figure: go.Figure) -> bytes:
    """Export a figure as a PNG with kaleido, for notebooks that are read without a kernel."""
    try:
        import kaleido  # type: ignore[import-untyped]
    except ImportError as error:
        raise CrewvizError("Static pictures need kaleido and Chrome. Install them, or unset CREWVIZ_STATIC.") from error
    options = {"format": "png", "scale": PIXEL_RATIO, "width": figure.layout.width, "height": figure.layout.height}
    # Left on, MathJax would be fetched from the network.
    png: bytes = kaleido.calc_fig_sync(figure, opts=options, kopts={"mathjax": False})
    return png
