"""Finds a learner's answer to an exercise among the cells that have run.

The exercise's cell is known by its first line, `# Exercise: NAME`, or by its id. `exercise_cells.json` holds that cell
as it was shipped, and the earlier cells that define the same names. The notebooks would not do, as learners edit them.
"""

from __future__ import annotations

import ast
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import Any

from crewviz.course.kernel import Cell


class Attempts:
    """What the learner has run for one exercise, whose answer is the notebook's variable `variable`."""

    def __init__(self, exercise: str, variable: str, ran: Sequence[Cell]) -> None:
        self._marker, self._variable, self._ran = _marker(exercise), variable, ran
        *self._earlier, self._starter = (Cell(**cell) for cell in _shipped_cells()[exercise])
        self._parts = _parts(self._starter.source, variable)
        self.latest = next(filter(self._is_attempt, reversed(ran)), None)
        """The last run of the exercise's cell, or of a cell of the learner's own that defines the answer."""

    def is_exercise(self, cell: Cell) -> bool:
        """Return whether this is a run of the exercise's own cell."""
        return self._marker in cell.source or cell.id == self._starter.id or self._is_starter(cell)

    def is_overwritten(self) -> bool:
        """Return whether the answer's variable holds what one of the lesson's earlier cells gave it."""
        for cell in reversed(self._ran):
            if cell is self.latest:
                break
            if self._variable in cell.bound and self._is_earlier(cell):
                return True
        return False

    def is_untouched(self) -> bool:
        """Return whether the latest attempt is the exercise's cell as it was shipped."""
        return self.latest is not None and self._is_starter(self.latest)

    def needs_rebuilding(self) -> bool:
        """Return whether a new cell has defined a part of the answer, such as a callback, and not the answer."""
        cell = self.latest
        return cell is not None and bool(cell.bound & self._parts) and self._variable not in cell.bound

    def rebuild(self, variables: dict[str, Any]) -> object:
        """Return the answer as the learner's last line for it, or else the starter's, builds it now."""
        sources = [cell.source for cell in self._ran if self._is_attempt(cell) and not cell.error]
        values = (_assigned_value(source, self._variable) for source in reversed([self._starter.source, *sources]))
        return eval(compile(ast.Expression(next(filter(None, values))), "<exercise>", "eval"), variables)

    def _is_attempt(self, cell: Cell) -> bool:
        names = _defined_names(cell.source) if cell.error else cell.bound
        return self.is_exercise(cell) or (bool(names & {self._variable, *self._parts}) and not self._is_earlier(cell))

    def _is_starter(self, cell: Cell) -> bool:
        typed, shipped = (each.source.replace(self._marker, "").split() for each in (cell, self._starter))
        return typed == shipped

    def _is_earlier(self, cell: Cell) -> bool:
        return any(cell.id == other.id or cell.source.strip() == other.source for other in self._earlier)


def cells_to_ship(exercise: str, variable: str, code: Sequence[Mapping[str, Any]]) -> list[dict[str, str]]:
    """Return an exercise's entry in `exercise_cells.json`, or [] if it is not among these code cells of a lesson."""
    for position, starter in enumerate(code):
        if starter["source"].startswith(_marker(exercise)):
            names = {variable, *_parts(starter["source"], variable)}
            earlier = [cell for cell in code[:position] if names & _defined_names(cell["source"])]
            return [{"id": cell["id"], "source": cell["source"]} for cell in (*earlier, starter)]
    return []


@cache
def _shipped_cells() -> Any:
    return json.loads((files("crewviz.course") / "exercise_cells.json").read_bytes())


def _marker(exercise: str) -> str:
    return f"# Exercise: {exercise}"


def _parts(starter: str, variable: str) -> set[str]:
    """Return the functions, classes and tasks that an exercise's cell defines, and then builds its answer from."""
    return _names(_assigned_value(starter, variable), ast.Load) & _defined_names(starter)


def _statements(source: str) -> list[ast.stmt]:
    """Return a cell's top-level statements, or none if it is not plain Python."""
    with suppress(SyntaxError, ValueError):
        return ast.parse(source).body
    return []


def _names(node: ast.AST | None, use: type[ast.expr_context]) -> set[str]:
    """Return the variables that a piece of code reads (`ast.Load`) or assigns (`ast.Store`)."""
    nodes = ast.walk(node) if node else ()
    return {each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, use)}


def _defined_names(source: str) -> set[str]:
    """Return the variables, functions and classes that a cell would define if it ran to its end."""
    names: set[str] = set()
    for statement in _statements(source):
        names |= {statement.name} if isinstance(statement, ast.FunctionDef | ast.ClassDef) else set()
        names |= _names(statement, ast.Store) if isinstance(statement, ast.Assign) else set()
    return names


def _assigned_value(source: str, variable: str) -> ast.expr | None:
    """Return the expression in a cell's last `variable = ...`, or None if it has no such line."""
    assignments = (each for each in reversed(_statements(source)) if isinstance(each, ast.Assign))
    return next((each.value for each in assignments if ast.unparse(each.targets[0]) == variable), None)
