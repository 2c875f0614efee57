"""Looks into the user's real stores, without changing them, for text that a rehearsal goes without."""

from __future__ import annotations

import os
import pickletools
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from crewviz.engine import compat
from crewviz.engine.crews import passages_of, storage_folder
from crewviz.model.capture import StoreSeen
from crewviz.model.trace import Stored

_CHROMAS_PASSAGES = """
    SELECT string_value FROM embedding_metadata
    JOIN embeddings USING (id)
    JOIN segments ON segments.id = embeddings.segment_id
    JOIN collections ON collections.id = segments.collection
    WHERE key = 'chroma:document' AND collections.name = ? ORDER BY embeddings.id
"""
_STATE_OF_A_FLOW = "SELECT flow_uuid FROM flow_states WHERE flow_uuid = ? LIMIT 1"


def stored_memories(store: object) -> Iterator[StoreSeen]:
    """Yield an event if this memory store already has a table on disk."""
    if (folder := compat.STORE_FOLDER.of(store)) and any(Path(folder).glob("*.lance/data/*")):
        yield StoreSeen(Stored("memory", str(folder)))


def stored_knowledge(owner: str, knowledge: Any) -> Iterator[StoreSeen]:
    """Yield an event if the default knowledge store keeps a passage for this owner that no source has."""
    if not (current := passages_of(knowledge.sources)):
        return
    folder, collection = storage_folder(), f"knowledge_{owner}"
    if compat.DEFAULT_KNOWLEDGE_STORE.get() == "qdrant":
        folder /= f"qdrant-pid{os.getpid()}"  # Each process has its own, so only a long-lived kernel has old text.
        file = folder / "collection" / compat.QDRANT_COLLECTION.get(str)(collection) / "storage.sqlite"
        passages = list(map(_content_of, _read(file, "SELECT point FROM points")))
    else:
        passages = _read(folder / "chroma.sqlite3", _CHROMAS_PASSAGES, compat.CHROMA_COLLECTION.get(str)(collection))
    if stale := [text for text in passages if text and text not in current]:
        yield StoreSeen(Stored("knowledge", str(folder), min(stale)))


def _content_of(point: bytes) -> str:
    """Return the passage in one of Qdrant's pickled points, without unpickling it."""
    texts = [value for _, value, _ in pickletools.genops(point) if isinstance(value, str)]
    return next((value for key, value in pairwise(texts) if key == "content"), "")


def stored_state(flow: Any, inputs: Mapping[str, Any]) -> Iterator[StoreSeen]:
    """Yield an event if CrewAI's own store of `@persist` has a state for the `id` among these inputs."""
    file = getattr(next(filter(None, (name.of(flow) for name in compat.FLOW_STORES)), None), "db_path", None)
    if file and "id" in inputs and _read(Path(file), _STATE_OF_A_FLOW, str(inputs["id"])):
        yield StoreSeen(Stored("persist", str(file), str(inputs["id"])))


def _read(file: Path, query: str, *values: str) -> list[Any]:
    """Return the one column that a query gives, or nothing if the file is no such database.

    Opening a store through its own class would write to it.
    """
    address = f"{file.absolute().as_uri()}?mode=ro&immutable=1"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as database:
        return [text for (text,) in database.execute(query, values)]
    return []
