"""The temporary stores that a rehearsal's memory uses in place of the user's."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any

from crewviz.engine import compat
from crewviz.engine.rehearsal.embedder import embed
from crewviz.engine.rehearsal.repeatable_store import RepeatableStore
from crewviz.model.trace import MemoryRecord


class MemoryStores:
    """A temporary store for each of the user's stores."""

    def __init__(self, carried_over: Sequence[MemoryRecord], on_carried_over: Callable[[Any], object]) -> None:
        self._carried_over = carried_over
        self._on_carried_over = on_carried_over
        self._stores: dict[object, RepeatableStore] = {}
        self._lock = threading.Lock()

    def in_place_of(self, real: object) -> RepeatableStore:
        """Return the temporary store that replaces this real one, creating it on first use."""
        # Two Memory objects on one folder see each other's records, so they share a temporary store too.
        key = str(compat.STORE_FOLDER.of(real) or id(real))
        with self._lock:
            if key not in self._stores:
                self._stores[key] = self._new_store()
            return self._stores[key]

    def _new_store(self) -> RepeatableStore:
        """Create a store that holds the records carried over from an earlier run."""
        store = RepeatableStore(seed=len(self._stores))
        vectors = embed([record.text for record in self._carried_over])
        records = [
            compat.STORED_RECORD.get()(
                content=record.text, scope=record.scope, embedding=vector, metadata=_blank_metadata()
            )
            for record, vector in zip(self._carried_over, vectors, strict=True)
        ]
        store.save(records)
        for record in records:
            self._on_carried_over(record)
        return store

    def close(self) -> None:
        self._stores.clear()


def _blank_metadata() -> dict[str, Any]:
    """Return the metadata that a scripted save gives a record. It is printed with the record, so it counts."""
    return dict(compat.RECORD_METADATA.get()().model_dump())
