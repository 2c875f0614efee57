"""Follows each task's own text through a kickoff: inputs filled in, a plan appended, a callback's edits."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from crewai.utilities.string_utils import interpolate_only

from crewviz.analysis.attribution.authorship import after_edit
from crewviz.analysis.attribution.pieces import Piece, joined
from crewviz.model.outline import Function
from crewviz.model.trace import TextEdit

Field = Literal["description", "expected_output"]
AS_WRITTEN: dict[Field, Piece] = {
    "description": Piece("", "task", "description"),
    "expected_output": Piece("", "task", "expected output"),
}
_UNSEEN_EDITOR = Piece("", "task", "changed while the crew ran")


class TaskTexts:
    def __init__(self, tasks: Sequence[Any]) -> None:
        self._tasks = list(tasks)
        self._lock = threading.Lock()
        self._seen = {
            (position, field): (text := getattr(task, field), [piece.holding(text)])
            for position, task in enumerate(tasks)
            for field, piece in AS_WRITTEN.items()
        }
        self.edits: list[TextEdit] = []

    def pieces(self, position: int, field: Field) -> list[Piece]:
        self._credit(position, field, _UNSEEN_EDITOR)
        return self._seen[position, field][1]

    def credit_unseen_editor(self) -> None:
        for position, field in self._changed():
            self._credit(position, field, _UNSEEN_EDITOR)

    def credit_function(self, function: Function, owner: int | None, owner_name: str | None) -> None:
        label = f"added by {function.name}" + (f" of {owner_name}" if owner_name else ", a kickoff hook")
        for position, field in self._changed():
            self._credit(position, field, Piece("", "callback", label, owner), function)

    def credit_planner(self) -> None:
        for position, field in self._changed():
            self._credit(position, field, Piece("", "task", "crew plan"), is_edit=False)

    def inputs_filled(self, inputs: Mapping[str, Any]) -> None:
        for (position, field), (_, pieces) in self._seen.items():
            text = getattr(self._tasks[position], field)
            if len(pieces) > 1 and inputs:
                pieces = [piece.holding(_filled(piece.text, inputs)) for piece in pieces]
            # Filling starts again from the saved template, which undoes any edit made since it was saved.
            self._seen[position, field] = text, pieces if joined(pieces) == text else [AS_WRITTEN[field].holding(text)]

    def _changed(self) -> list[tuple[int, Field]]:
        return [(at, field) for (at, field), (text, _) in self._seen.items() if getattr(self._tasks[at], field) != text]

    def _credit(
        self, position: int, field: Field, editor: Piece, function: Function | None = None, *, is_edit: bool = True
    ) -> None:
        with self._lock:
            before, pieces = self._seen[position, field]
            after = getattr(self._tasks[position], field)
            if after == before:
                return
            self._seen[position, field] = after, after_edit(pieces, str(after), editor)
            if is_edit:
                source = editor.source if isinstance(editor.source, int) else None
                self.edits.append(TextEdit(position, field, str(before), str(after), function, source))


def _filled(text: str, inputs: Mapping[str, Any]) -> str:
    try:
        return str(interpolate_only(text, dict(inputs)))
    except (KeyError, ValueError):
        return text
