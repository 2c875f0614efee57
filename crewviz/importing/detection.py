"""Tells a trace file by its content. It is apart from the readers, which only a trace file has to wait for."""

from __future__ import annotations

import json
import re
from pathlib import Path

TABLE = "latest_kickoff_task_outputs"
SQLITE, PARQUET = b"SQLite format 3\0", b"PAR1"
_JSON_OF_SPANS = re.compile(
    r'\s*[\[{].*?"(resource_?[sS]pans|(context\.)?(span|trace)_?[iI]d|span_kind|string_value|input\.value|[0-9a-f]{16})"\s*:',
    re.DOTALL,
)
CSV_OF_SPANS = re.compile(r'[\w.,;\t" -]*\bcontext\.span_id\b')
_HEAD_BYTES = 2**16


def is_trace_file(path: Path) -> bool:
    """Return whether a file looks like an export of spans or CrewAI's database, by its first bytes."""
    try:
        head = first_bytes(path) if path.is_file() else b""
    except (OSError, ValueError):
        return False
    text = head.decode(json.detect_encoding(head), "ignore")
    if head.startswith(SQLITE):
        return TABLE in text + path.name
    return head.startswith(PARQUET) or bool(_JSON_OF_SPANS.match(text) or CSV_OF_SPANS.match(text))


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)
