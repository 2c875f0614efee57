"""Keeps keys out of the parts of a run that are not prompts: inputs, errors and function sources."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Mapping
from typing import Any

HIDDEN = "[hidden]"
_SECRET_NAME = re.compile(r"(?i)(api|access|secret|private)[_-]?key|(^|[_-])(token|secret|password|credentials?)$")
_KEY_SHAPE = re.compile(r"\b(sk-|gsk_|hf_|AIza)[\w-]{16,}")
_SHORTEST_SECRET = 8
_DEEPEST = 12


def without_secrets(text: str) -> str:
    for name in os.environ:
        if _SECRET_NAME.search(name) and len(value := os.environ.get(name, "")) >= _SHORTEST_SECRET:
            text = text.replace(value, HIDDEN)
    return _KEY_SHAPE.sub(HIDDEN, text)


def error_text(error: BaseException) -> str:
    return without_secrets(f"{type(error).__name__}: {error}".removesuffix(": "))


def plain(value: Any, depth: int = 0) -> Any:
    """Reduce a value to JSON's types, hiding strings that are stored under a secret's name."""
    if value is None or isinstance(value, bool | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if depth < _DEEPEST and isinstance(value, Mapping):
        return {
            str(key): HIDDEN if isinstance(item, str) and _SECRET_NAME.search(str(key)) else plain(item, depth + 1)
            for key, item in value.items()
        }
    if depth < _DEEPEST and isinstance(value, list | tuple):
        return [plain(item, depth + 1) for item in value]
    return _KEY_SHAPE.sub(HIDDEN, str(value))
