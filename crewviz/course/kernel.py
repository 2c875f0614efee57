"""What the course needs of the notebook's kernel: which cells ran, and a short form for CrewAI's refusals."""

from __future__ import annotations

import hashlib
import re
import sys
from dataclasses import dataclass
from functools import cache
from typing import Any

from crewviz.course.mistakes import refusal
from crewviz.model.errors import InputError


@dataclass(frozen=True)
class Cell:
    source: str
    error: str | None
    """The kind of error that stopped it."""

    @property
    def digest(self) -> str:
        return hashlib.sha256("".join(self.source.split()).encode(errors="replace")).hexdigest()[:8]


class _Refused(InputError):
    def _render_traceback_(self) -> list[str]:
        return [str(self)]


_cells: list[Cell] = []


def shell() -> Any:
    """IPython's, or None in plain Python."""
    ipython = sys.modules.get("IPython")
    return ipython and ipython.get_ipython()


@cache
def watch_cells() -> None:
    if running := shell():
        running.events.register("post_run_cell", _note)
        running.set_custom_exc((AttributeError, TypeError, ValueError), _show_briefly)


def last_cell_defining(name: str) -> Cell | None:
    definition = re.compile(rf"^\s*((def|class)\s+{name}\b|{name}\s*=(?!=))", re.MULTILINE)
    return next((cell for cell in reversed(_cells) if definition.search(cell.source)), None)


def _note(result: Any) -> None:
    if result is not None and result.info is not None:
        error = result.error_before_exec or result.error_in_exec
        _cells.append(Cell(result.info.raw_cell, None if error is None else type(error).__name__))


def _show_briefly(running: Any, kind: type, error: Any, traceback: Any, tb_offset: int | None = None) -> None:
    """The cell still fails, but with one sentence in place of CrewAI's pages of traceback."""
    if sentence := refusal(error):
        running.showtraceback((_Refused, _Refused(sentence), None))
    else:
        running.showtraceback((kind, error, traceback), tb_offset=tb_offset)
