"""Hooks in a lesson's kernel, which remember the cells that ran and shorten CrewAI's validation errors."""

from __future__ import annotations

import hashlib
import re
import sys
from dataclasses import dataclass
from functools import cache
from typing import Any

from crewviz.course.mistakes import explain_rejected_arguments
from crewviz.model.errors import InputError


@dataclass(frozen=True)
class Cell:
    """A notebook cell that has run."""

    source: str
    error: str | None
    """The name of the exception that stopped the cell, if any."""

    @property
    def digest(self) -> str:
        """A short hash of the cell's source, ignoring whitespace."""
        return hashlib.sha256("".join(self.source.split()).encode(errors="replace")).hexdigest()[:8]


class _OneLineError(InputError):
    """An error that IPython shows as its message alone, with no traceback."""

    def _render_traceback_(self) -> list[str]:
        return [str(self)]


_cells: list[Cell] = []


def ipython_shell() -> Any:
    """Return the running IPython shell, or None in plain Python."""
    ipython = sys.modules.get("IPython")
    return ipython and ipython.get_ipython()


@cache
def watch_cells() -> None:
    """Install the hooks that remember each cell and shorten CrewAI's errors. Only the first call has an effect."""
    if shell := ipython_shell():
        shell.events.register("post_run_cell", _remember_cell)
        shell.set_custom_exc((AttributeError, TypeError, ValueError), _show_error)


def last_cell_defining(name: str) -> Cell | None:
    """Return the cell that most recently ran and defines or assigns `name`, or None."""
    definition = re.compile(rf"^\s*((def|class)\s+{name}\b|{name}\s*=(?!=))", re.MULTILINE)
    return next((cell for cell in reversed(_cells) if definition.search(cell.source)), None)


def _remember_cell(result: Any) -> None:
    """Add a cell that IPython has just run to the list of cells."""
    if result is not None and result.info is not None:
        error = result.error_before_exec or result.error_in_exec
        _cells.append(Cell(result.info.raw_cell, None if error is None else type(error).__name__))


def _show_error(shell: Any, kind: type, error: Any, traceback: Any, tb_offset: int | None = None) -> None:
    """Show a cell's error: as one sentence if CrewAI rejected an argument, and otherwise as a traceback."""
    if sentence := explain_rejected_arguments(error):
        shell.showtraceback((_OneLineError, _OneLineError(sentence), None))
    else:
        shell.showtraceback((kind, error, traceback), tb_offset=tb_offset)
