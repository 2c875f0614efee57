"""Reads a notebook, and runs it in a kernel whose widgets give what a page needs."""

from __future__ import annotations

import os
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

from crewviz.model.errors import InputError
from crewviz.render.site import BUILDING
from crewviz.render.theme import shorten

_SECONDS_FOR_A_CELL = 600


def read_notebook(path: Path) -> NotebookNode:
    """Without its saved outputs, which may be stale or private."""
    if not path.is_file():
        raise InputError(f"There is no notebook {path}. Give .ipynb files, or none for the lessons.")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of cells with no id, which it mends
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
    return notebook


def notebook_file(notebook: NotebookNode) -> bytes:
    text: str = nbformat.writes(notebook)
    return text.encode(errors="replace")


def run_notebook(notebook: NotebookNode, path: Path) -> None:
    """Fill in the outputs. The kernel starts in the notebook's folder, as Jupyter's does."""
    if not any(cell.cell_type == "code" and cell.source.strip() for cell in notebook.cells):
        return
    # With no folder to search, the kernel is this Python's own, which has the same crewviz as the pages' script.
    manager = AsyncKernelManager(kernel_name="python3", kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    if manager.has_trait("transport_encryption") and zmq.has("curve"):
        manager.transport_encryption = "auto"  # or each kernel prints a warning
    client = NotebookClient(notebook, manager, timeout=_SECONDS_FOR_A_CELL, coalesce_streams=True)
    client.extra_arguments = ["--log-level=CRITICAL"]  # or it logs a traceback when it is stopped
    environment = {**os.environ, BUILDING: "1", "PLOTLY_RENDERER": "plotly_mimetype"}
    # Cell by cell, because `execute` takes Ctrl+C for itself and ends in a traceback.
    with client.setup_kernel(cwd=path.resolve().parent, env=environment, cleanup_kc=True):
        for index, cell in enumerate(notebook.cells):
            try:
                client.execute_cell(cell, index)
            except (CellExecutionError, CellTimeoutError, DeadKernelError) as error:
                where = f"In {path.name}, the cell that starts `{shorten(cell.source, 60)}`"
                raise InputError(f"{where} {_what_happened(error)} Nothing was written.") from error


def _what_happened(error: Exception) -> str:
    if isinstance(error, CellExecutionError):
        cause = shorten(strip_ansi(f"{error.ename}: {error.evalue}"), 400).rstrip(".")
        return f"raised {cause}. Mend it, or tag it raises-exception to show the error."
    cause = f"ran for over {_SECONDS_FOR_A_CELL} seconds" if isinstance(error, CellTimeoutError) else "ended the kernel"
    return f"{cause}. Mend it, or tag it skip-execution."
