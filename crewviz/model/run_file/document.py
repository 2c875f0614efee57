"""The file itself: its header, its bytes, and what to tell the user when it cannot be read or written."""

from __future__ import annotations

import codecs
import json
import os
import re
import reprlib
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from crewviz import __version__
from crewviz.model import limits
from crewviz.model.atomic_write import write_atomically
from crewviz.model.capture import Event
from crewviz.model.errors import InputError, RunFileError
from crewviz.model.run_file.codec import Fault, OverLimit, decode, encode, expected, require_at_most
from crewviz.model.run_file.journal import JOURNAL_HEADER, read_events
from crewviz.model.run_file.migrations import FORMAT_VERSION, migrate
from crewviz.model.run_file.references import check_references
from crewviz.model.trace import Trace

FORMAT_NAME = "crewviz-run"

_OPENING = f'{{"format": "{FORMAT_NAME}"'
_HEADER = re.compile(rf'{{.*"format"\s*:\s*"{FORMAT_NAME}"', re.DOTALL)
_UNFINISHED_TOKEN = re.compile(r"[\w.+\\-]*\s*")
_SAVE_AGAIN = "Copy it again from its source, or save the run again."


def write_trace(trace: Trace, path: str | os.PathLike[str]) -> None:
    """Save a trace as a run file that only its owner can read. Raises `RunFileError`."""
    target = _as_path(path)
    try:
        body = encode(trace)
        content = _serialize(body)
        # Never write what could not be opened again, unless it was paid for and would be lost.
        with suppress(OverLimit) if trace.origin == "recording" else nullcontext():
            _trace_of(body)
            require_at_most(len(content), limits.MAX_FILE_BYTES, "bytes")
    except OverLimit as excess:
        raise RunFileError(f"The run is too big to save: {excess}. Use fewer tasks or shorter texts.") from None
    except (Fault, TypeError, ValueError) as fault:
        raise RunFileError(f"The run cannot be saved: {fault}.") from None
    _write(target, content)


def start_journal(path: Path, lines: bytes) -> None:
    """Create a journal file, with its header and these first lines."""
    _write(path, JOURNAL_HEADER.encode() + b"\n" + lines)


def _write(target: Path, content: bytes) -> None:
    try:
        write_atomically(target, content, is_private=True)
    except OSError as error:
        remedy = "Choose a file in a folder that exists and is writable."
        raise RunFileError(f"Cannot write {target}: {error.strerror}. {remedy}") from error


def read_trace(path: str | os.PathLike[str], attribute: Callable[[list[Event]], Trace] | None = None) -> Trace:
    """Read a run file of any format version. Raises `RunFileError`.

    With `attribute`, the journal of a recording that has not ended is read too.
    """
    source = _as_path(path)
    try:
        text = _read_text(source)
        if attribute and text.partition("\n")[0].strip() == JOURNAL_HEADER:
            return _trace_of_journal(text, attribute)
        document = _parse(text, source)
        _check_header(document, source)
        migrate(document, document["version"])
        return _trace_of(document)
    except OverLimit as excess:
        raise RunFileError(f"{source} is too big to open: {excess}. Save a smaller run.") from None
    except Fault as fault:
        raise RunFileError(f"{source} is damaged: {fault}. {_SAVE_AGAIN}") from None
    except OSError as error:
        raise RunFileError(f"Cannot read {source}: {error.strerror}. Give a file that Run.save wrote.") from error


def _trace_of_journal(text: str, attribute: Callable[[list[Event]], Trace]) -> Trace:
    """Attribute a journal's events, and check the resulting trace as a saved run is checked."""
    events = list(read_events(text))
    try:
        body = encode(attribute(events))
    except (AssertionError, ValueError, LookupError, TypeError, AttributeError):
        raise Fault("its events make no run") from None
    return _trace_of(body)


def refuse_to_replace_a_run(path: str | os.PathLike[str]) -> None:
    """Raise `InputError` if the path holds a saved run.

    Every output but a run is checked so, since the run that is there may have been paid for.
    """
    if holds_a_run(Path(path).expanduser()):
        raise InputError(f"{path} is a saved run, which this would replace. Give another file.")


def holds_a_run(path: Path) -> bool:
    """Return whether the file exists and has a run file's header."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            head = file.read(4096)
    except (OSError, ValueError):
        return False
    return bool(_HEADER.match(head.decode(json.detect_encoding(head), "ignore").strip()))


def is_run_file(source: str | os.PathLike[str]) -> bool:
    """Return whether `source` is meant as a run: any .json but `crew.json`, or a file with a run file's header."""
    path = _as_path(source)
    if path.suffix.lower() == ".json" and path.name != "crew.json":
        return not path.is_dir()
    return holds_a_run(path)


def _as_path(path: object) -> Path:
    """Check that an argument is a path, and return it with `~` expanded."""
    text = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    if not isinstance(text, str) or "\0" in text:
        raise InputError(f"{reprlib.repr(path)} is not a path. Give a file name, such as 'run.json'.")
    return Path(os.path.expanduser(text))  # noqa: PTH111 - Path.expanduser raises on a name such as "~draft"


def _trace_of(body: dict[str, Any]) -> Trace:
    """Decode a run file's JSON, and check the trace's cross-references."""
    trace = decode(body)
    check_references(trace)
    return trace


def _serialize(body: dict[str, Any]) -> bytes:
    """Return a run file's bytes, with a line for each text and segment so that ordinary tools can search it."""
    dump = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode
    texts, segments = (",\n".join(map(dump, body[table])) for table in ("texts", "segments"))
    text = (
        f'{_OPENING}, "version": {FORMAT_VERSION}, "written_by": "crewviz {__version__}",\n'
        f'"texts": [\n{texts}\n],\n"segments": [\n{segments}\n],\n"run": {dump(body["run"])}\n}}\n'
    )
    # Only lone surrogates fail to encode, and Python's escape for them is also JSON's.
    return text.encode("utf-8", "backslashreplace")


def _read_text(source: Path) -> str:
    """Read a run file as text, in any encoding that JSON allows, within the size limit."""
    require_at_most(size := source.stat().st_size, limits.MAX_FILE_BYTES, "bytes")
    with source.open("rb") as file:
        # A pipe has no size, and `read` sets aside as much as it is asked for.
        content = file.read((size or limits.MAX_FILE_BYTES) + 1)
    require_at_most(len(content), limits.MAX_FILE_BYTES, "bytes")
    try:
        # An incremental decoder drops a last character that was cut in two, which leaves plain truncation.
        return codecs.getincrementaldecoder(json.detect_encoding(content))().decode(content)
    except UnicodeError:
        if FORMAT_NAME.encode() not in content:
            raise _not_a_run_error(source) from None
        raise Fault("it is not UTF-8 text") from None


def _parse(text: str, source: Path) -> Any:
    """Parse a run file's JSON, telling apart a foreign, a truncated and a damaged file."""
    if _OPENING.startswith(text.strip()):
        raise _truncated_error(source)
    if f'"{FORMAT_NAME}"' not in text:
        raise _not_a_run_error(source)
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        if not text.lstrip().startswith("{"):
            raise _not_a_run_error(source) from None
        at_the_end = error.msg.startswith("Unterminated string") or _UNFINISHED_TOKEN.fullmatch(text, error.pos)
        if at_the_end and error.msg != "Extra data":
            raise _truncated_error(source) from None
        raise Fault(f"it is not valid JSON at line {error.lineno}, column {error.colno} ({error.msg})") from None
    except RecursionError:
        raise OverLimit(f"it has more than {limits.MAX_NESTING} levels of nesting") from None
    except ValueError:
        raise Fault("it holds a number too long to read") from None


def _check_header(document: object, source: Path) -> None:
    """Raise unless the document is a run file in a format version that this crewviz reads."""
    if not isinstance(document, dict) or document.get("format") != FORMAT_NAME:
        raise _not_a_run_error(source)
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise Fault(expected("a whole number from 1", version).problem, "version")
    if version > FORMAT_VERSION:
        raise RunFileError(
            f"{source} was saved by a newer crewviz, in format version {reprlib.repr(version)}. "
            f"crewviz {__version__} reads up to version {FORMAT_VERSION}. Upgrade crewviz to open it."
        )


def _not_a_run_error(source: Path) -> RunFileError:
    return RunFileError(f"{source} is not a crewviz run file. Give a file that Run.save wrote, or an export of spans.")


def _truncated_error(source: Path) -> RunFileError:
    return RunFileError(f"{source} is truncated: it ends before the run does. {_SAVE_AGAIN}")
