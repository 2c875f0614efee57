"""Reads the database in which CrewAI keeps the tasks of a project's last kickoff, for `crewai replay`."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

import appdirs  # type: ignore[import-untyped]
from dotenv import dotenv_values

from crewviz.importing.attributes import text_of
from crewviz.importing.conventions.crewai_records import ended_task
from crewviz.importing.detection import TABLE
from crewviz.importing.span_formats import MISREAD
from crewviz.importing.spans import Convention, Crew, Span
from crewviz.model.errors import InputError, RunFileError

DATABASE = Convention(
    "CrewAI's last kickoff", "Upgrade CrewAI, since older versions keep none, or use crewviz record", ""
)


def database_of(project: str | os.PathLike[str]) -> Path:
    """Return where CrewAI keeps the last kickoff that was started in a folder, or beside a file."""
    if not isinstance(project, str | os.PathLike):
        raise InputError(f"Give the project's folder, not a {type(project).__name__}.")
    folder, setting = Path(os.path.expanduser(project)).resolve(), "CREWAI_STORAGE_DIR"  # noqa: PTH111
    folder = folder.parent if folder.is_file() else folder
    name = os.environ.get(setting) or dotenv_values(folder / ".env").get(setting) or folder.name
    if not (database := Path(appdirs.user_data_dir(name, "CrewAI"), f"{TABLE}.db")).is_file():
        raise RunFileError(
            f"CrewAI has no last run of {folder}: {database} does not exist. Give the folder that the crew was "
            f"started in, with {setting} as it was then."
        )
    return database


def read_database(path: Path) -> Iterator[Span]:
    """Yield a span for each kickoff in the database, and one for each of its tasks. Raises `RunFileError`."""
    try:
        # Kickoffs that ran side by side leave their rows mixed.
        kickoffs = defaultdict(list)
        for row in _rows(path):
            kickoffs[row["inputs"]].append(row)
        spans = [span for inputs, rows in kickoffs.items() for span in _spans(inputs, rows)]
    except (sqlite3.Error, RecursionError, *MISREAD) as error:
        raise RunFileError(f"{path} is not CrewAI's {TABLE}.db, or is damaged ({error!s:.80}).") from None
    if not spans:
        raise RunFileError(f"{path} holds no task. CrewAI empties it at each kickoff, and adds each task that ends.")
    yield from spans


def _rows(path: Path) -> list[sqlite3.Row]:
    """Read the rows from a copy, since even reading a database in WAL mode writes files beside it."""
    with tempfile.TemporaryDirectory(prefix="crewviz-") as folder:
        for suffix in ("", "-wal"):
            if (file := Path(f"{path}{suffix}")).exists():
                shutil.copyfile(file, Path(folder, f"copy{suffix}"))
        with closing(sqlite3.connect(Path(folder, "copy"))) as database:
            database.row_factory = sqlite3.Row
            if not database.execute(
                "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?", [TABLE]
            ).fetchone():
                raise LookupError("it has no such table")
            return database.execute(f"SELECT * FROM {TABLE} ORDER BY task_index").fetchall()


def _spans(inputs: str, rows: list[sqlite3.Row]) -> Iterator[Span]:
    trace = hashlib.sha256("".join(row["task_id"] for row in rows).encode()).hexdigest()[:32]
    # A row has only the second in which its task ended.
    first = min(datetime.fromisoformat(row["timestamp"]) for row in rows).replace(tzinfo=timezone.utc).timestamp()
    crew = Crew("", dict(json.loads(inputs)), task_count=rows[-1]["task_index"] + 1, lacks=("ending",))
    yield Span(trace, "crew", "", first, first, part=crew, convention=DATABASE)
    for place, row in enumerate(rows):
        task = replace(
            ended_task(json.loads(row["output"])),
            key=text_of(dict(row).get("task_key")),
            expected_output=text_of(row["expected_output"]),
        )
        yield Span(trace, f"task {place:09}", "crew", first, first, part=task, convention=DATABASE)
