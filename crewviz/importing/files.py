"""Reads the spans in a trace file, and what is left of them in one that is cut short."""

from __future__ import annotations

import codecs
import csv
import io
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from crewviz.importing import task_outputs
from crewviz.importing.attributes import python_literal
from crewviz.importing.detection import CSV_OF_SPANS, PARQUET, SQLITE, first_bytes
from crewviz.importing.span_formats import TOO_DEEP, is_span, read_span, span_records
from crewviz.importing.spans import Span
from crewviz.model import limits
from crewviz.model.errors import RunFileError
from crewviz.model.run_file.codec import OverLimit, require_at_most

_NEXT_VALUE, _NEXT_LINE_OF_JSON = re.compile(r"[^\s\0\x1a\ufeff]"), re.compile(r"[\r\n](?=[\[{])")
_MOST_DAMAGED_PLACES = 100


def read_spans(path: Path, report: Callable[[str], None]) -> Iterator[Span]:
    """Yield the spans in a file, and `report` each part that cannot be read. Raises `RunFileError` for a whole file."""
    try:
        require_at_most(path.stat().st_size, limits.MAX_TRACE_BYTES, "bytes")
        if (head := first_bytes(path)).startswith(SQLITE):
            yield from task_outputs.read_database(path)
            return
        if head.startswith(PARQUET):
            documents = _parquet_rows(path)
        else:
            content = path.read_bytes()
            # An incremental decoder drops a last character that was cut in two.
            text = codecs.getincrementaldecoder(json.detect_encoding(content))().decode(content)
            del content
            documents = _csv_rows(text) if CSV_OF_SPANS.match(text) else _json_documents(text, path, report)
        for document, is_cut in documents:
            for record, crewai_version in span_records(document):
                span = read_span(record, is_cut=is_cut)
                span.crewai_version = crewai_version
                yield span
    except OverLimit as excess:
        raise RunFileError(f"{path} is too big to open: {excess}. Export fewer runs to each file.") from None
    except UnicodeError:
        raise RunFileError(f"{path} is not UTF-8 text. Export it again, or save it as UTF-8.") from None
    except csv.Error as error:
        raise RunFileError(f"{path} is damaged: {error}. Export it again.") from None
    except OSError as error:
        raise RunFileError(f"Cannot read {path}: {error.strerror}.") from error


def _json_documents(text: str, path: Path, report: Callable[[str], None]) -> Iterator[tuple[Any, bool]]:
    """Yield each JSON value in the text, be it one or one to a line, and whether it is a span that was cut in two."""
    decode, cursor, damaged = json.JSONDecoder().raw_decode, 0, 0
    while found := _NEXT_VALUE.search(text, cursor):
        try:
            document, cursor = decode(text, start := found.start())
            yield document, False
        except (ValueError, RecursionError) as error:
            if (damaged := damaged + 1) > _MOST_DAMAGED_PLACES:
                raise RunFileError(f"{path} is not JSON or JSON Lines, or is badly damaged. Export it again.") from None
            cursor = following.end() if (following := _NEXT_LINE_OF_JSON.search(text, start)) else len(text)
            fault = TOO_DEEP if isinstance(error, RecursionError) else "it is cut short, or is not JSON"
            report(f"Part of {path.name}, from line {text.count(chr(10), 0, start) + 1}, cannot be read: {fault}.")
            yield from _salvaged(text[start : min(cursor, getattr(error, "pos", start) + _rest_of_string(error, text))])


def _rest_of_string(error: Exception, text: str) -> int:
    """Return how far past its position an error reaches. That of a string with no end is where the string begins."""
    return len(text) if getattr(error, "msg", "").startswith("Unterminated") else 0


def _salvaged(start_of_json: str) -> Iterator[tuple[Any, bool]]:
    """Yield what is whole of a JSON value that was cut short, then the span that the cut fell in."""
    with suppress(ValueError):
        inner = whole = from_json(start_of_json.rstrip(), allow_partial=True)
        while isinstance(inner, dict | list) and inner and not is_span(inner):
            if isinstance(inner, dict) and isinstance(inner.get("name"), dict):
                return  # Every span of a dataframe that is written by column has lost something.
            inner = inner[-1] if isinstance(inner, list) else inner[next(reversed(inner))]
        if is_span(inner):
            yield dict(inner), True
            inner.clear()
        yield whole, False


def _csv_rows(text: str) -> Iterator[tuple[Any, bool]]:
    """Yield each row of a dataframe's CSV, where lists and objects are as Python prints them."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_TEXT_CHARS))
    delimiter = max(",;\t", key=text[: text.find("\n")].count)
    for row in csv.DictReader(io.StringIO(text, newline=""), delimiter=delimiter):
        cells = {
            name: python_literal(cell) if cell.startswith(("{'", "[{'")) and not name.endswith(".value") else cell
            for name, cell in row.items()
            if name and cell
        }
        yield cells, None in row.values()


def _parquet_rows(path: Path) -> Iterator[tuple[Any, bool]]:
    try:
        parquet = import_module("pyarrow.parquet")
    except ImportError:
        raise RunFileError(f"{path} is a Parquet file. Install pyarrow to read it, or export JSON.") from None
    try:
        with parquet.ParquetFile(path) as table:
            groups = map(table.metadata.row_group, range(table.metadata.num_row_groups))
            require_at_most(sum(group.total_byte_size for group in groups), limits.MAX_TRACE_BYTES, "bytes")
            require_at_most(table.metadata.num_rows, limits.MAX_SPANS, "spans")
            for batch in table.iter_batches(256) if "context.span_id" in table.schema_arrow.names else ():
                yield batch.to_pylist(), False
    except (ValueError, OSError, ArithmeticError, NotImplementedError):
        raise RunFileError(f"{path} is a Parquet file that is cut short or damaged. Export it again.") from None
