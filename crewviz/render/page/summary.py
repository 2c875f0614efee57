"""A run as a small table, for the last line of a cell. It has no script, and inline styles only."""

from __future__ import annotations

from crewviz.analysis.cost import cost_report
from crewviz.model.sizes import RunSize
from crewviz.model.trace import Trace
from crewviz.render.headline import headline
from crewviz.render.page.markup import fill
from crewviz.render.picture.run_board import run_board
from crewviz.render.picture.stacks import stacked

_MOST_ROWS = 30


def summary_html(trace: Trace, sizes: RunSize) -> str:
    board = stacked(run_board(trace))
    columns = [column for column in board.columns if column.step is not None or column.slices]
    return fill(
        "summary",
        head=headline(trace, sizes, cost_report(sizes)),
        columns=columns[:_MOST_ROWS],
        hidden=len(columns[_MOST_ROWS:]),
        widest=max((column.tokens for column in columns), default=0) or 1,
        signs=board.signs,
        notes=trace.notes,
    )
