"""Finds the spans in an export: OTLP's JSON, Phoenix's spans and dataframes, and MLflow's traces."""

from __future__ import annotations

import base64
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timezone
from typing import Any

from pydantic import TypeAdapter

from crewviz.importing.attributes import Attributes, parsed, records_in, text_of
from crewviz.importing.conventions import gen_ai, mlflow, openinference
from crewviz.importing.spans import CUT, Damaged, Span
from crewviz.model.limits import MAX_NESTING
from crewviz.model.run_file.codec import OverLimit

Record = dict[str, Any]

MISREAD = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError)
"""What reading raises when a value is not of the kind that its convention says."""
TOO_DEEP = f"it has more than {MAX_NESTING} levels of nesting"

_DEEPEST_WRAPPER = 12
_LATEST_SECOND = 10**10
_TIME = TypeAdapter(datetime)
_SPAN_ID = ("spanId", "span_id", "context.span_id")
_TRACE_ID = ("traceId", "trace_id", "context.trace_id")


def span_records(document: Any, crewai_version: str = "", depth: int = 0) -> Iterator[tuple[Record, str]]:
    """Yield each span in a JSON document, whatever wraps it, with CrewAI's version if the wrapper names it."""
    match document:
        case {"context.span_id": dict(index)}:  # A dataframe, as pandas writes it by default: column by column.
            columns = {name: cells for name, cells in document.items() if isinstance(cells, dict)}
            document = [{name: cells.get(row) for name, cells in columns.items()} for row in index]
        case {"scope": {"name": "crewai", "version": str(version)}} if re.fullmatch(
            r"\d{1,3}(\.\w{1,12}){1,3}", version
        ):
            crewai_version = version
    if is_span(document):
        yield document, crewai_version
    elif depth < _DEEPEST_WRAPPER and isinstance(document, dict | list):
        for inner in document.values() if isinstance(document, dict) else document:
            yield from span_records(inner, crewai_version, depth + 1)


def is_span(value: Any) -> bool:
    return isinstance(value, dict) and bool(_id(value, _SPAN_ID) and _id(value, _TRACE_ID))


def read_span(record: Record, *, is_cut: bool = False) -> Span:
    """Read a span's place in its trace, and the part of a run that it stands for."""
    span = Span(
        _id(record, _TRACE_ID), _id(record, _SPAN_ID), _id(record, ("parentSpanId", "parent_span_id", "parent_id"))
    )
    try:
        span.start, span.end = _time(record, "start"), _time(record, "end")
        span.error = _error(record)
        name, attributes = text_of(record.get("name")), _attributes(record)
        readings = (convention.read(name, attributes) for convention in (gen_ai, openinference, mlflow))
        span.part, span.convention = next(filter(None, readings), (None, None))
    except (OverLimit, RecursionError):
        span.part = Damaged(f"a span has more than {MAX_NESTING} levels of nesting")
    except MISREAD:
        span.part = Damaged(f"the span {span.id:.16} is malformed")
    if is_cut:
        span.part = CUT
    return span


def _first(record: Record, *names: str) -> Any:
    return next((record[name] for name in names if record.get(name) is not None), None)


def _id(record: Record, names: tuple[str, ...]) -> str:
    """Return an id in hexadecimal, or "". Protobuf's JSON and MLflow write ids in base 64."""
    holder = record["context"] if isinstance(record.get("context"), dict) and "parent_id" not in names else record
    if not isinstance(written := _first(holder, *names), str):
        return ""
    with suppress(ValueError):
        if written.endswith("="):
            return base64.b64decode(written).hex()
    return written.strip().lower().removeprefix("0x")


def _time(record: Record, which: str) -> float:
    """Return a span's start or end in seconds. Exports count in anything from nanoseconds up, or write a date."""
    written = _first(record, f"{which}TimeUnixNano", f"{which}_time_unix_nano", f"{which}_time")
    if isinstance(written, datetime) or (isinstance(written, str) and not written.isdigit()):
        moment = _TIME.validate_python(written)
        written = (moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)).timestamp()
    seconds = float(written)
    for _ in range(3):
        seconds /= 1000 if seconds > _LATEST_SECOND else 1
    if not (math.isfinite(seconds) and 0 <= seconds <= _LATEST_SECOND):
        raise ValueError(written)
    return round(seconds, 6)


def _error(record: Record) -> str | None:
    """Return the message of a span that failed, or None."""
    status = record["status"] if isinstance(record.get("status"), dict) else record
    if _first(status, "code", "status_code") not in (2, "2", "ERROR", "STATUS_CODE_ERROR"):
        return None
    return text_of(_first(status, "message", "status_message", "description")) or "The trace gives no reason."


def _attributes(record: Record) -> Attributes:
    """Return a span's attributes: OTLP lists them, a dataframe has a column for each, and the rest have an object."""
    given = record.get("attributes")
    values = _key_values(given) if isinstance(given, list) else dict(given or {})
    values |= {
        name.removeprefix("attributes."): cell for name, cell in record.items() if name.startswith("attributes.")
    }
    if text_of(values.get("mlflow.spanType")).startswith('"'):
        # MLflow writes every value as JSON. Objects are left so, to be parsed only if they are needed.
        values = {name: parsed(text) if text_of(text[:1]) == '"' else text for name, text in values.items()}
    return Attributes({"openinference.span.kind": record.get("span_kind"), **values})


def _key_values(pairs: Any) -> dict[str, Any]:
    return {pair["key"]: _any_value(pair.get("value")) for pair in records_in(pairs)}


def _any_value(wrapped: Any) -> Any:
    """Unwrap OTLP's `AnyValue`, which has one field that is named for its type."""
    kind, value = next((item for item in (wrapped or {}).items() if item[1] is not None), ("", wrapped))
    if kind.startswith("array"):
        return list(map(_any_value, value.get("values") or ()))
    return _key_values(value.get("values")) if kind.startswith("kvlist") else value if kind else None
