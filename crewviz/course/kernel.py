"""Hooks in a lesson's kernel, which note what each cell did and shorten CrewAI's validation errors."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from crewviz.course.mistakes import (
    explain_cell_error,
    explain_ignored_argument,
    explain_quoted_name,
    explain_rejected_arguments,
)
from crewviz.engine.patching.wrappers import always, wrap
from crewviz.model.errors import InputError

_WATCHED_CLASSES = ("Agent", "Crew", "Memory", "Task")


@dataclass(eq=False)
class Cell:
    """One run of a notebook's cell."""

    source: str
    id: str | None
    """The cell's id in its notebook. JupyterLab sends it, and some other hosts do not."""
    bound: set[str] = field(default_factory=set)
    """The notebook's variables to which the cell gave a new object."""
    error: str | None = None
    """A sentence on why the cell stopped, if it did."""
    ignored: list[str] = field(default_factory=list)
    """A sentence for each argument that the cell passed, and that CrewAI dropped without a word."""


class _OneLineError(InputError):
    """An error that IPython shows as its message alone, with no traceback."""

    def _render_traceback_(self) -> list[str]:
        return [str(self)]


cells: list[Cell] = []
"""Each cell that has been run since `watch_cells`, oldest first. The last may still be running."""

_variables_before: dict[str, Any] = {}


def ipython_shell() -> Any:
    """Return the running IPython shell, or None in plain Python."""
    ipython = sys.modules.get("IPython")
    return ipython and ipython.get_ipython()


@cache
def watch_cells() -> None:
    """Install the hooks that note each cell and shorten CrewAI's errors. Only the first call has an effect."""
    if shell := ipython_shell():
        shell.events.register("pre_run_cell", _begin_cell)
        shell.events.register("post_run_cell", _end_cell)
        shell.set_custom_exc((AttributeError, TypeError, ValueError), _show_error)


def _begin_cell(info: Any) -> None:
    """Add the cell that IPython is about to run to `cells`."""
    cells.append(Cell(info.raw_cell, getattr(info, "cell_id", None)))
    _variables_before.update(ipython_shell().user_ns)
    if "crewai" in sys.modules:
        _watch_arguments()


def _end_cell(result: Any) -> None:
    """Note which variables the cell bound, and its error."""
    # The cell that installed the hooks had no beginning, and neither has an empty one.
    if not _variables_before:
        return
    variables = ipython_shell().user_ns
    cells[-1].bound = {name for name, value in variables.items() if _variables_before.get(name, ...) is not value}
    _variables_before.clear()
    if result is not None and (error := result.error_before_exec or result.error_in_exec):
        cells[-1].error = explain_cell_error(error)


@cache
def _watch_arguments() -> None:
    """Make CrewAI's classes report an argument that they do not know. They would drop it, and keep no record."""
    import crewai

    for kind in (getattr(crewai, name) for name in _WATCHED_CLASSES):
        kind.__init__ = wrap(kind.__init__, always, _note_ignored_arguments)


def _note_ignored_arguments(_: object, construct: Callable[..., None], made: Any, /, *args: Any, **given: Any) -> None:
    """Build one of CrewAI's objects, and note on the running cell each argument that it will drop."""
    # CrewAI passes itself unknown arguments too. Frame 1 is the wrapper's.
    if sys._getframe(2).f_globals is ipython_shell().user_global_ns:
        unknown = [name for name in given if name not in type(made).model_fields]
        cells[-1].ignored += [explain_ignored_argument(type(made), name) for name in unknown]
        cells[-1].ignored += filter(None, [explain_quoted_name(given)])
    construct(made, *args, **given)


def _show_error(shell: Any, kind: type, error: Any, traceback: Any, tb_offset: int | None = None) -> None:
    """Show a cell's error: as one sentence if CrewAI rejected an argument, and otherwise as a traceback."""
    if sentence := explain_rejected_arguments(error):
        shell.showtraceback((InputError, _OneLineError(sentence), None))
    else:
        shell.showtraceback((kind, error, traceback), tb_offset=tb_offset)
