"""Offline stand-ins for the stores behind memory and knowledge."""

from __future__ import annotations

import math
import re
import tempfile
import threading
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from crewai.knowledge.knowledge import Knowledge
from crewai.knowledge.storage.base_knowledge_storage import BaseKnowledgeStorage
from crewai.memory.types import MemoryRecord as StoredRecord
from pydantic import Field

from crewviz.model.trace import MemoryRecord

_DIMENSIONS = 256
_WORD = re.compile(r"\w+")


def embed(texts: Sequence[str]) -> list[list[float]]:
    """Hashed word counts: texts that share words are near each other, the same way on every machine."""
    vectors = []
    for text in texts:
        vector = [0.0] * _DIMENSIONS
        for word in _WORD.findall(text.casefold()):
            vector[_hash(word) % _DIMENSIONS] += 1
        # CrewAI orders equal scores by the clock. A small mark of its own keeps each text from tying with another.
        vector[0] += 0.1 + 0.1 * _hash(text) / 2**32
        length = math.hypot(*vector)
        vectors.append([value / length for value in vector])
    return vectors


def _hash(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


class MemoryStores:
    """A temporary LanceDB store for each of the user's stores."""

    def __init__(self, carried_over: Sequence[MemoryRecord], on_carried_over: Callable[[StoredRecord], object]) -> None:
        self._carried_over = carried_over
        self._on_carried_over = on_carried_over
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._stores: dict[object, Any] = {}
        self._lock = threading.Lock()

    def in_place_of(self, real: object) -> Any:
        # Two Memory objects on one folder see each other's records, so they share a stand-in too.
        key = str(getattr(real, "_path", None) or id(real))
        with self._lock:
            if key not in self._stores:
                self._stores[key] = self._new_store()
            return self._stores[key]

    def _new_store(self) -> Any:
        from crewviz.engine.rehearsal.repeatable_store import RepeatableStore

        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="crewviz-", ignore_cleanup_errors=True)
        store = RepeatableStore(f"{self._folder.name}/{len(self._stores)}", seed=len(self._stores))
        vectors = embed([record.text for record in self._carried_over])
        records = [
            StoredRecord(content=record.text, scope=record.scope, embedding=vector, metadata=_blank_metadata())
            for record, vector in zip(self._carried_over, vectors, strict=True)
        ]
        store.save(records)
        for record in records:
            self._on_carried_over(record)
        return store

    def close(self) -> None:
        self._stores.clear()
        if self._folder is not None:
            self._folder.cleanup()


def _blank_metadata() -> dict[str, Any]:
    """What a scripted save gives a record. It is printed with the record, so it counts."""
    from crewai.memory.analyze import ExtractedMetadata

    return ExtractedMetadata().model_dump()


class _KnowledgeStore(BaseKnowledgeStorage):
    """Returns the nearest chunks however far they are: a threshold tuned for a real embedder means nothing here."""

    chunks: dict[str, list[float]] = Field(default_factory=dict)

    def save(self, documents: list[str]) -> None:
        self.chunks.update(zip(documents, embed(documents), strict=True))

    def search(self, query: list[str], limit: int = 5, *args: Any, **kwargs: Any) -> list[Any]:
        [wanted] = embed([" ".join(query)])
        scores = {chunk: sum(map(float.__mul__, wanted, vector)) for chunk, vector in self.chunks.items()}
        nearest = sorted(scores, key=lambda chunk: -scores[chunk])[:limit]
        return [
            {"id": str(rank), "content": text, "metadata": {}, "score": scores[text]}
            for rank, text in enumerate(nearest)
        ]

    def reset(self) -> None:
        self.chunks.clear()

    async def asave(self, documents: list[str]) -> None:
        self.save(documents)

    async def asearch(self, query: list[str], limit: int = 5, *args: Any, **kwargs: Any) -> list[Any]:
        return self.search(query, limit)

    async def areset(self) -> None:
        self.reset()


def offline_knowledge(sources: Sequence[Any], note: Callable[[str], None]) -> Knowledge:
    store = _KnowledgeStore()
    for source in sources:
        chunks = list(source.chunks)
        # A source class of the user's own would be the user's code, and may fetch its text from anywhere.
        if not chunks and type(source).add.__module__.startswith("crewai."):
            with suppress(Exception):
                source.model_copy(update={"chunks": chunks, "storage": _KnowledgeStore()}).add()
        if not chunks:
            note(f"The knowledge source {type(source).__name__} was not read, so its text is missing from the prompts.")
        store.save(chunks)
    return Knowledge(collection_name="rehearsal", sources=list(sources), storage=store)
