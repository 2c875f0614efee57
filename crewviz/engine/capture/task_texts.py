"""Notices each change to a task's own text: inputs filled in, a plan appended, a callback's edits."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any, get_args

from crewviz.model.capture import TextCause, TextChanged
from crewviz.model.trace import TaskField

_FIELDS: tuple[TaskField, ...] = get_args(TaskField)


class TaskTexts:
    def __init__(self, tasks: Sequence[Any], write: Callable[[TextChanged], None]) -> None:
        self._tasks, self._write = tasks, write
        self._lock = threading.Lock()
        self._seen = [{field: getattr(task, field) for field in _FIELDS} for task in tasks]

    def as_they_stand(self) -> tuple[tuple[str, str], ...]:
        return tuple((str(seen["description"]), str(seen["expected_output"])) for seen in self._seen)

    def look(self, cause: TextCause, only: int | None = None, **details: Any) -> None:
        """Put whatever has changed since the last look down to this cause. `only` looks at one task."""
        with self._lock:
            for position in range(len(self._tasks)) if only is None else [only]:
                for field, before in self._seen[position].items():
                    text = self._seen[position][field] = getattr(self._tasks[position], field)
                    if text != before:
                        self._write(TextChanged(position, field, str(text), cause, **details))
