"""Looks into the user's real stores, without changing them, for text that a rehearsal goes without."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from crewviz.engine import compat
from crewviz.engine.crews import passages_of
from crewviz.model.capture import StoreSeen
from crewviz.model.trace import Stored

_PASSAGES_OF_A_COLLECTION = """
    SELECT string_value FROM embedding_metadata
    JOIN embeddings USING (id)
    JOIN segments ON segments.id = embeddings.segment_id
    JOIN collections ON collections.id = segments.collection
    WHERE key = 'chroma:document' AND collections.name = ? ORDER BY embeddings.id
"""


def stored_memories(store: object) -> Iterator[StoreSeen]:
    """Yield an event if this memory store already has a table on disk."""
    if (folder := compat.STORE_FOLDER.of(store)) and any(Path(folder).glob("*.lance/data/*")):
        yield StoreSeen(Stored("memory", str(folder)))


def stored_knowledge(owner: str, knowledge: Any) -> Iterator[StoreSeen]:
    """Yield an event if the default knowledge store keeps passages for this owner that no source has."""
    current = passages_of(knowledge.sources)
    if not (current and (folder := compat.KNOWLEDGE_FOLDER.get()) and (spell := compat.COLLECTION_NAME.get())):
        return
    # Opening it through Chroma would write to it.
    address = f"{Path(folder, 'chroma.sqlite3').absolute().as_uri()}?immutable=1"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as database:
        rows = database.execute(_PASSAGES_OF_A_COLLECTION, [spell(f"knowledge_{owner}")])
        if stale := [text for (text,) in rows if text not in current]:
            yield StoreSeen(Stored("knowledge", str(folder), stale[0]))


def stored_state(flow: Any, inputs: Mapping[str, Any]) -> Iterator[StoreSeen]:
    """Yield an event if CrewAI's own store of `@persist` has a state for the `id` among these inputs."""
    store: Any = next(filter(None, (name.of(flow) for name in compat.FLOW_STORES)), None)
    if "id" in inputs and type(store).__module__.startswith("crewai.") and store.load_state(inputs["id"]):
        yield StoreSeen(Stored("persist", str(store.db_path), example=str(inputs["id"])))
