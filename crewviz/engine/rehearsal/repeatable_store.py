"""CrewAI's memory store without its clock and its random ids, which would make each rehearsal's prompts differ."""

from __future__ import annotations

import itertools
import random
import threading
import uuid
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import lancedb

from crewviz.engine import compat
from crewviz.engine.patching.patch_registry import Layer, patch_registry
from crewviz.engine.patching.wrappers import around

# A score falls with a record's age, and one dated ahead has none: it scores as just saved, however slow the machine.
_FIRST_SAVE = datetime(2100, 1, 15, 9, 30, 0, 123456)


class RepeatableStore(compat.LANCE_STORE.get()):  # type: ignore[misc]
    """A LanceDB memory store that lives in memory, and gives its records the same ids and dates in every rehearsal."""

    def __init__(self, seed: int) -> None:
        thread = threading.current_thread()
        in_memory = around(
            (lancedb, "connect"),
            lambda: thread if thread is threading.current_thread() else None,
            lambda _, connect, folder: connect(f"memory://{uuid.uuid4().hex}"),
            Layer.REPLACE,
        )
        # CrewAI takes only a folder, which it makes. It gets one that exists, and the database goes to memory.
        with patch_registry.holding([in_memory]):
            super().__init__(path=Path(__file__).parent, compact_every=0)
        self._chance = random.Random(seed)
        self._seconds = itertools.count()

    def save(self, records: list[Any]) -> None:
        """Save records with ids from the seed and with consecutive fixed dates."""
        for record in records:
            record.id = str(uuid.UUID(int=self._chance.getrandbits(128), version=4))
            record.created_at = _FIRST_SAVE + timedelta(seconds=next(self._seconds))
        super().save(records)

    def search(self, *args: Any, **kwargs: Any) -> list[tuple[Any, float]]:
        """Return the matches best first. Of two equal records the newer leads, as it does when their ages count."""
        found = super().search(*args, **kwargs)
        return sorted(found, key=lambda match: (match[1], match[0].created_at), reverse=True)
