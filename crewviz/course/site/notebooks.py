"""Reads a notebook, and runs it in a kernel whose widgets display as parts of a page."""

from __future__ import annotations

import os
import re
import warnings
from pathlib import Path

import nbformat
import zmq
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError
from nbconvert.filters.ansi import strip_ansi
from nbformat import NotebookNode

from crewviz.course.site import parts, variables
from crewviz.course.site.choices import Choices, Outcome, check_cell, choices_of, has_failed
from crewviz.model.errors import InputError
from crewviz.render.theme import shorten

_SECONDS_FOR_A_CELL = 600
_COMMENTED_CALL = re.compile(r"^#\s*(\S.*\.(hint|solution)\(\))\s*$", re.MULTILINE)


def read_notebook(path: Path) -> NotebookNode:
    """Read and validate a Python notebook, and drop its saved outputs, which may be stale or private."""
    if not path.is_file():
        raise InputError(f"There is no notebook {path}. Give .ipynb files, or none for the lessons.")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # nbformat warns of cells with no id, and gives them one
            notebook: NotebookNode = nbformat.reads(path.read_text(encoding="utf-8-sig"), as_version=4)
            nbformat.validate(notebook, relax_add_props=True)
    except (ValueError, AttributeError, TypeError, nbformat.ValidationError) as error:
        reason = shorten(str(error).partition("\n")[0], 120)
        raise InputError(f"{path} is not a notebook ({reason}). Give an .ipynb file that Jupyter can open.") from error
    if (language := notebook.metadata.get("kernelspec", {}).get("language", "python")).lower() != "python":
        raise InputError(f"{path} is in {shorten(language, 40)}, and the site runs only Python. Leave it out.")
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.update(outputs=[], execution_count=None)
            choices_of(cell, path)
    return notebook


def notebook_bytes(notebook: NotebookNode) -> bytes:
    """Return a notebook as the content of an .ipynb file."""
    text: str = nbformat.writes(notebook)
    return text.encode(errors="replace")


def add_help_cells(notebook: NotebookNode) -> None:
    """Replace each cell of commented-out `hint()` and `solution()` calls with cells that make those calls.

    A reader of the site cannot uncomment a line.
    """
    notebook.cells = [each for cell in notebook.cells for each in _help_cells(cell) or [cell]]


def _help_cells(cell: NotebookNode) -> list[NotebookNode]:
    """Return a tagged code cell for each `hint()` or `solution()` in a cell that holds only comments."""
    if cell.cell_type != "code" or any(line.strip() and line[0] != "#" for line in cell.source.splitlines()):
        return []
    return [
        nbformat.v4.new_code_cell(call, metadata={"tags": [kind], "jupyter": {"source_hidden": True}})
        for call, kind in _COMMENTED_CALL.findall(cell.source)
    ]


def run_notebook(notebook: NotebookNode, path: Path) -> dict[int, dict[str, Outcome]]:
    """Run every cell and store its outputs in `notebook`. The kernel starts in the notebook's folder.

    Return the outcomes of each cell that has choices, by the cell's position and then by the combination's key.
    """
    outcomes: dict[int, dict[str, Outcome]] = {}
    if not any(cell.cell_type == "code" and cell.source.strip() for cell in notebook.cells):
        return outcomes
    # With no folder to search, the kernel is this Python's own, which has the same crewviz as the pages' script.
    manager = AsyncKernelManager(kernel_name="python3", kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    if manager.has_trait("transport_encryption") and zmq.has("curve"):
        manager.transport_encryption = "auto"  # or each kernel prints a warning
    client = NotebookClient(notebook, manager, timeout=_SECONDS_FOR_A_CELL, coalesce_streams=True)
    # At any other log level, the kernel logs a traceback when it is stopped.
    client.extra_arguments = [f"--ext={parts.__name__}", "--log-level=CRITICAL"]
    environment = {**os.environ, "PLOTLY_RENDERER": "plotly_mimetype"}
    # Cell by cell, because `execute` takes Ctrl+C for itself and ends in a traceback.
    with client.setup_kernel(cwd=path.resolve().parent, env=environment, cleanup_kc=True):
        for index, cell in enumerate(notebook.cells):
            if choices := choices_of(cell, path):
                outcomes[index] = _try_choices(client, index, choices, path)
            _run_cell(client, cell, index, path)
    return outcomes


def _try_choices(client: NotebookClient, index: int, choices: Choices, path: Path) -> dict[str, Outcome]:
    """Run every combination of a cell's choices, each from the variables as they are now, and then restore those."""
    exercise, check = client.nb.cells[index], check_cell(client.nb, index)

    def run(source: str, *, may_fail: bool = False) -> NotebookNode:
        cell: NotebookNode = nbformat.v4.new_code_cell(source, metadata={"tags": ["raises-exception"] * may_fail})
        _run_cell(client, cell, index, path)
        return cell

    module, outcomes = f"__import__('importlib').import_module({variables.__name__!r})", {}
    run(f"{module}.save()")
    for key, source in choices.edits(exercise.source):
        run(choices.before)
        cell = run(source, may_fail=True)
        verdict = run(check.source if check else "", may_fail=True)
        # A picture of the unedited cell that fails is the author's mistake. Any other failure is the reader's lesson.
        picture = run("" if has_failed(cell) else choices.picture, may_fail=key != choices.unedited)
        outcomes[key] = Outcome(cell, verdict, run("") if has_failed(picture) and verdict.outputs else picture)
        run(f"{module}.restore()")
    client.nb.cells[index] = exercise
    return outcomes


def _run_cell(client: NotebookClient, cell: NotebookNode, index: int, path: Path) -> None:
    """Run a cell at this position of the notebook. Raise `InputError`, which names the cell, if it fails."""
    try:
        client.execute_cell(cell, index)
    except (CellExecutionError, CellTimeoutError, DeadKernelError) as error:
        where = f"In {path.name}, the cell that starts `{shorten(cell.source, 60)}`"
        raise InputError(f"{where} {_describe_failure(error)} Nothing was written.") from error


def _describe_failure(error: Exception) -> str:
    """Return the end of a sentence that says how a cell failed, and what to do about it."""
    if isinstance(error, CellExecutionError):
        cause = shorten(strip_ansi(f"{error.ename}: {error.evalue}"), 400).rstrip(".")
        return f"raised {cause}. Mend it, or tag it raises-exception to show the error."
    cause = f"ran for over {_SECONDS_FOR_A_CELL} seconds" if isinstance(error, CellTimeoutError) else "ended the kernel"
    return f"{cause}. Mend it, or tag it skip-execution."
