"""Every edge of a large crew at once: a column for each reader, under its bar, and a row for each writer."""

from __future__ import annotations

from crewviz.render.picture.board import Board
from crewviz.render.picture.layout import Layout
from crewviz.render.picture.marks import Cue, Drawing, Mark, label
from crewviz.render.theme import MUTED, TASK_COLOURS, faded

_KINDS = {"implicit": (0, faded(TASK_COLOURS[4], 0.6)), "explicit": (1, TASK_COLOURS[0])}
_MOST_ROWS = 250


def draw_matrix(drawing: Drawing, board: Board, layout: Layout) -> None:
    """Draw a large crew's context edges as a grid, with a filled cell where one task reads another."""
    count = len(board.columns)
    # Past a few hundred tasks a cell is smaller than a pixel, so neighbours share one.
    pool = -(-count // _MOST_ROWS)
    side = -(-count // pool)
    cells: list[list[int | None]] = [[None] * side for _ in range(side)]
    for link in board.links:
        if link.kind in _KINDS:
            cells[link.source // pool][link.target // pool] = _KINDS[link.kind][0]
    row, top = layout.matrix / side, layout.matrix_top
    gap = 1 if min(row, layout.slot) >= 4 else 0
    trace = {
        "type": "heatmap",
        "name": "matrix",
        "yaxis": "y2",
        **{"z": cells, "zmin": 0, "zmax": 1, "x0": pool / 2, "dx": pool, "y0": top + row / 2, "dy": row},
        **{"xgap": gap, "ygap": gap, "showscale": False, "hoverinfo": "skip"},
        "colorscale": [list(stop) for stop in _KINDS.values()],
    }
    drawing.marks.append(Mark(trace, Cue(lenses=frozenset({"context"}))))
    stride = next(step for step in (5, 10, 20, 50, 100, 200, 500) if count / step <= 10)
    labels = [
        (Cue(), label(0, top + (x + 0.5) * layout.matrix / count, f"{column.number} ", MUTED, 10, "middle left"))
        for x, column in enumerate(board.columns)
        # A summary task shares the step of the task before it.
        if column.node is not None and column.step is not None and (column.step == 0 or (column.step + 1) % stride == 0)
    ]
    key = "A filled cell: the task of that column<br>reads the output of the task of that row."
    labels.append((Cue(), label(layout.to_columns(24), top + layout.matrix - 32, key, MUTED, 11, "middle right")))
    drawing.add_labels("matrix labels", labels)
    for kind, (_, colour) in _KINDS.items():
        if any(link.kind == kind for link in board.links):
            drawing.legend[f"{kind} edge"] = {"type": "bar", "marker": {"color": colour}}
