"""Comparing versions of CrewAI."""

from __future__ import annotations

import re
from functools import lru_cache


def _numbers(version: str) -> list[int]:
    numbers = [int(number) for number in re.findall(r"\d+", version)[:3]]
    return numbers + [0] * (3 - len(numbers))


@lru_cache(maxsize=256)
def is_older(version: str, than: str) -> bool:
    return _numbers(version) < _numbers(than)
