"""An embedder that needs no model."""

from __future__ import annotations

import math
import re
import zlib
from collections.abc import Sequence

_DIMENSIONS = 256
_WORD = re.compile(r"\w+")


def embed(texts: Sequence[str]) -> list[list[float]]:
    """Return a unit vector of hashed word counts for each text.

    Texts that share words are near each other, the same way on every machine.
    """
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
