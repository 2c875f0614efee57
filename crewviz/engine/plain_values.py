"""Reduces values and chat messages to JSON's types and to text. It needs no CrewAI, so imports can use it too."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import Any

_SENT_WITH_A_MESSAGE = ("tool_calls", "tool_call_id", "name")
_DEEPEST = 12


def text_of(message: dict[str, Any]) -> str:
    """Return a message's text, joining the text parts of a multimodal one."""
    content = message.get("content")
    if isinstance(content, list):
        return "".join(part if isinstance(part, str) else part.get("text") or "" for part in content)
    return "" if content is None else str(content)


def attachments_of(message: dict[str, Any]) -> list[str]:
    """Return the types of a multimodal message's parts that are not text."""
    content = message.get("content")
    if not isinstance(content, list):
        return []
    return [str(part.get("type", "file")) for part in content if isinstance(part, dict) and "text" not in part]


def extras_of(message: dict[str, Any]) -> str:
    """Return a message's tool calls, tool call id and name as JSON, or an empty string if it has none."""
    extras = {key: message[key] for key in _SENT_WITH_A_MESSAGE if message.get(key)}
    return compact_json(extras) if extras else ""


def plain(value: Any, depth: int = 0) -> Any:
    """Reduce a value to JSON's types."""
    if value is None or isinstance(value, bool | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if depth < _DEEPEST and isinstance(value, Mapping):
        return {str(key): plain(item, depth + 1) for key, item in value.items()}
    if depth < _DEEPEST and isinstance(value, list | tuple):
        return [plain(item, depth + 1) for item in value]
    return str(value)


def compact_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=plain)
