"""Reads a project's text files, whatever their encoding and line endings."""

from __future__ import annotations

import codecs
import io
import tokenize
from contextlib import suppress
from pathlib import Path

from crewviz.model.errors import LoadError


def read_text(path: Path) -> str:
    """Return the file's text with no byte-order mark and with plain newlines, or raise `LoadError`."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise LoadError(f"{path}: cannot be read ({error.strerror}). Check the path and its permissions.") from error
    encoding = "utf-8-sig"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif path.suffix == ".py":
        with suppress(SyntaxError):
            encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        raise _not_utf8_error(path, data.count(b"\n", 0, error.start) + 1) from error
    if "\0" in text:
        raise _not_utf8_error(path, text.count("\n", 0, text.index("\0")) + 1)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _not_utf8_error(path: Path, line: int) -> LoadError:
    return LoadError(f"{path}:{line}: this is not UTF-8 text. Save the file as UTF-8.")
