"""Notices each change to a task's own text: inputs filled in, a plan appended, a callback's edits."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, get_args

from crewviz.model.capture import TextCause, TextChanged
from crewviz.model.trace import TaskField

_FIELDS: tuple[TaskField, ...] = get_args(TaskField)
_texts_of = attrgetter(*_FIELDS)


class TaskTexts:
    def __init__(self, tasks: Sequence[Any], write: Callable[[TextChanged], None]) -> None:
        self._tasks, self._write = tasks, write
        self._lock = threading.Lock()
        self._seen = list(map(_texts_of, tasks))

    def as_they_stand(self) -> tuple[tuple[str, str], ...]:
        return tuple((str(description), str(expected)) for description, expected in self._seen)

    def look(self, cause: TextCause, only: int | None = None, **details: Any) -> None:
        """Put whatever has changed since the last look down to this cause. `only` looks at one task."""
        with self._lock:
            for position in range(len(self._tasks)) if only is None else [only]:
                if (texts := _texts_of(self._tasks[position])) == (seen := self._seen[position]):
                    continue
                self._seen[position] = texts
                for field, text, before in zip(_FIELDS, texts, seen, strict=True):
                    if text != before:
                        self._write(TextChanged(position, field, str(text), cause, **details))
