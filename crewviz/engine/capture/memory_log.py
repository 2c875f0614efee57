"""Remembers which task wrote each memory record, since CrewAI's records do not say."""

from __future__ import annotations

import threading
from typing import Any

from crewviz.model.trace import MemoryRecord


class MemoryLog:
    def __init__(self) -> None:
        self.records: list[MemoryRecord] = []
        self._index: dict[tuple[str, str], int] = {}
        self._lock = threading.Lock()

    def written(self, record: Any, writer: int | None) -> int:
        return self._add(record, MemoryRecord(record.content, writer, scope=record.scope))

    def met(self, record: Any) -> int:
        """The index of a record found in the store. If this run did not write it, it was there before."""
        return self._add(record, MemoryRecord(record.content, earlier_run=True, scope=record.scope))

    def _add(self, record: Any, entry: MemoryRecord) -> int:
        # A record that is rewritten keeps its id, and counts as a new one.
        key = (record.id, record.content)
        with self._lock:
            if key not in self._index:
                self._index[key] = len(self.records)
                self.records.append(entry)
            return self._index[key]
