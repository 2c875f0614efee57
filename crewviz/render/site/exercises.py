"""A reader of the site cannot uncomment `exercise.hint()`, so the hint and the solution get cells of their own."""

from __future__ import annotations

import re

import nbformat
from nbformat import NotebookNode

HELP = ("hint", "solution")

_COMMENTED_CALL = re.compile(r"^#\s*(\S.*\.(hint|solution)\(\))\s*$", re.MULTILINE)


def ask_for_help(notebook: NotebookNode) -> None:
    notebook.cells = [each for cell in notebook.cells for each in _help_cells(cell) or [cell]]


def help_kind(cell: NotebookNode) -> str | None:
    return next((kind for kind in HELP if kind in cell.metadata.get("tags", ())), None)


def is_untried_check(cell: NotebookNode) -> bool:
    """Its verdict would tell the reader to edit a cell."""
    texts = (output.get("data", {}).get("text/plain", "") for output in cell.outputs)
    return any(text.startswith("Not tried.") for text in texts)


def _help_cells(cell: NotebookNode) -> list[NotebookNode]:
    if cell.cell_type != "code" or any(line.strip() and line[0] != "#" for line in cell.source.splitlines()):
        return []
    return [
        nbformat.v4.new_code_cell(call, metadata={"tags": [kind], "jupyter": {"source_hidden": True}})
        for call, kind in _COMMENTED_CALL.findall(cell.source)
    ]
