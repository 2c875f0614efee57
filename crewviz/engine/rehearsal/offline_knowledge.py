"""An offline store for knowledge. Import it only when a crew has some: its base class is missing on some versions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from crewai import Knowledge
from pydantic import Field

from crewviz.engine import compat
from crewviz.engine.rehearsal.embedder import embed


class _KnowledgeStore(compat.KNOWLEDGE_STORE_BASE.get()):  # type: ignore[misc]
    """A knowledge store in memory, searched with the offline embedder."""

    chunks: dict[str, list[float]] = Field(default_factory=dict)

    def save(self, documents: list[str]) -> None:
        self.chunks.update(zip(documents, embed(documents), strict=True))

    def search(self, query: list[str], limit: int = 5, *args: Any, **kwargs: Any) -> list[Any]:
        """Return the chunks nearest to the query, however far they are.

        A threshold tuned for a real embedder means nothing here.
        """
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
    """Build a `Knowledge` that holds these sources in an offline store. `note` hears of each that cannot be read."""
    store, read = _KnowledgeStore(), []
    for source in sources:
        chunks = list(source.chunks)
        # A source class of the user's own would be the user's code, and may fetch its text from anywhere.
        if not chunks and type(source).add.__module__.startswith("crewai."):
            with suppress(Exception):
                source.model_copy(update={"chunks": chunks, "storage": _KnowledgeStore()}).add()
        if not chunks:
            note(f"The knowledge source {type(source).__name__} was not read, so its text is missing from the prompts.")
        store.save(chunks)
        read.append(source.model_copy(update={"chunks": chunks}))
    return Knowledge(collection_name="rehearsal", sources=read, storage=store)
