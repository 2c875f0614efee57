"""The memory store of a rehearsal: a plain dict that answers as CrewAI's LanceDB store does.

LanceDB itself will not do. In a fork of a process that has loaded it, it hangs or corrupts memory.
"""

from __future__ import annotations

import itertools
import json
import math
import random
import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from crewviz.engine import compat

# A score falls with a record's age, and one dated ahead has none: it scores as just saved, however slow the machine.
_FIRST_SAVE = datetime(2100, 1, 15, 9, 30, 0, 123456)
# CrewAI looks for a category or metadata only among this many times the records that were asked for.
_OVERSAMPLING = 3


class RepeatableStore:
    """What `Memory` uses of CrewAI's `StorageBackend`. Records get the same ids and dates in every rehearsal."""

    def __init__(self, seed: int) -> None:
        self._records: dict[str, Any] = {}
        self._chance = random.Random(seed)
        self._seconds = itertools.count()

    def save(self, records: list[Any]) -> None:
        """Save records with ids from the seed and with consecutive fixed dates."""
        for record in records:
            record.id = str(uuid.UUID(int=self._chance.getrandbits(128), version=4))
            record.created_at = _FIRST_SAVE + timedelta(seconds=next(self._seconds))
            self.update(record)

    def update(self, record: Any) -> None:
        """Put a record last, in place of the one with its id. Prompts list categories in the records' order."""
        metadata = json.loads(json.dumps(record.metadata))  # Prompts hold it as it is read back.
        self._remove([record])
        self._records[record.id] = record.model_copy(update={"metadata": metadata})

    def touch_records(self, record_ids: Sequence[str]) -> None:
        """Put the records that were just recalled last, as rewriting them does."""
        for each in self._under(None):
            if each.id in record_ids:
                self.update(each)

    def get_record(self, record_id: str) -> Any:
        return self._records.get(record_id)

    def search(
        self,
        query_embedding: Sequence[float],
        scope_prefix: str | None = None,
        categories: Sequence[str] | None = None,
        metadata_filter: Mapping[str, Any] | None = None,
        limit: int = 10,
        min_score: float = 0.0,
    ) -> list[tuple[Any, float]]:
        """Return the matches best first. Of two equal records the newer leads, as it does when their ages count."""
        blank = [0.0] * len(query_embedding)  # Blank text is saved with no vector.
        scored = [
            (each, 1 / (1 + math.dist(each.embedding or blank, query_embedding) ** 2))
            for each in self._under(scope_prefix)
        ]
        nearest = sorted(scored, key=lambda match: -match[1])[: limit * _OVERSAMPLING]
        found = [match for match in nearest if match[1] >= min_score and _has(match[0], categories, metadata_filter)]
        return sorted(found[:limit], key=lambda match: (match[1], match[0].created_at), reverse=True)

    def delete(
        self,
        scope_prefix: str | None = None,
        categories: Sequence[str] | None = None,
        record_ids: Sequence[str] | None = None,
        older_than: datetime | None = None,
        metadata_filter: Mapping[str, Any] | None = None,
    ) -> int:
        """Delete the matching records, and return how many there were."""

        def is_old(record: Any) -> bool:
            return older_than is None or record.created_at < older_than

        records = self._under(None)
        if categories or metadata_filter:
            found = [each for each in self._under(scope_prefix) if _has(each, categories, metadata_filter)]
            return self._remove(list(filter(is_old, found)))
        if record_ids:
            return self._remove([each for each in records if each.id in record_ids])
        if prefix := _absolute(scope_prefix):
            # CrewAI's filter also takes the root's records, and tests the age of those alone.
            found = [each for each in records if each.scope.startswith(prefix) or (each.scope == "/" and is_old(each))]
            return self._remove(found)
        return self._remove(list(filter(is_old, records)))

    def reset(self, scope_prefix: str | None = None) -> None:
        prefix = (scope_prefix or "").rstrip("/")
        self._remove([each for each in self._under(prefix) if not prefix or each.scope < f"{prefix}/\uffff"])

    def list_records(self, scope_prefix: str | None = None, limit: int = 200, offset: int = 0) -> list[Any]:
        newest_first = sorted(self._under(_absolute(scope_prefix)), key=lambda each: each.created_at, reverse=True)
        return newest_first[offset : offset + limit]

    def list_scopes(self, parent: str = "/") -> list[str]:
        """Return the scopes that are directly under `parent`."""
        prefix = f"{parent.rstrip('/')}/"
        rests = (each.scope.removeprefix(prefix) for each in self._under(None) if each.scope.startswith(prefix))
        return sorted({prefix + child for rest in rests if (child := rest.partition("/")[0])})

    def list_categories(self, scope_prefix: str | None = None) -> dict[str, int]:
        return dict(Counter(category for each in self._under(scope_prefix) for category in each.categories))

    def get_scope_info(self, scope: str) -> Any:
        prefix = _absolute(scope)
        dates = [each.created_at for each in self._under(prefix)]
        return compat.SCOPE_INFO.get()(
            path=scope.rstrip("/") or "/",
            record_count=len(dates),
            categories=sorted(self.list_categories(prefix)),
            oldest_record=min(dates, default=None),
            newest_record=max(dates, default=None),
            child_scopes=self.list_scopes(prefix),
        )

    def _under(self, scope_prefix: str | None) -> list[Any]:
        prefix = (scope_prefix or "").rstrip("/")
        # A copy, since another task's thread may be saving.
        return [each for each in self._records.copy().values() if each.scope.startswith(prefix)]

    def _remove(self, records: Sequence[Any]) -> int:
        return sum(self._records.pop(each.id, None) is not None for each in records)


def _has(record: Any, categories: Sequence[str] | None, metadata: Mapping[str, Any] | None) -> bool:
    """Return whether a record has one of these categories, if any are given, and all of this metadata."""
    has_category = not categories or any(each in record.categories for each in categories)
    return has_category and all(record.metadata.get(key) == value for key, value in (metadata or {}).items())


def _absolute(scope: str | None) -> str:
    """Return a scope with a slash before it and none after. The root is the empty string."""
    return f"/{(scope or '').strip('/')}".rstrip("/")
