"""A folder of saved runs, such as `crewviz record` fills."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

from crewviz.analysis.cost_notes import qualifiers
from crewviz.analysis.wording import counted, quote
from crewviz.api.run import load_run
from crewviz.model.errors import InputError, RunFileError
from crewviz.model.limits import MAX_FILE_BYTES
from crewviz.model.run_file.document import FORMAT_NAME
from crewviz.model.trace import RunStatus

_CODE_SUFFIXES = (".py", ".ipynb")
_CREW_FILES = ("crew.json", "crew.jsonc", "tasks.yaml", "tasks.yml")
_MOST_IN_AN_ERROR = 3


@dataclass(frozen=True, slots=True)
class RunSummary:
    """One saved run's row in the listing of a folder."""

    file: str
    time: datetime
    """When the run started, or failing that when it was saved, in the local time zone."""
    crew: str
    inputs: str
    status: RunStatus
    is_rehearsal: bool
    input_tokens: int
    output_tokens: int
    cost: float | None
    is_floor: bool
    qualifiers: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class RunListing:
    """One page of a folder's runs, newest first."""

    runs: list[RunSummary]
    page: int
    total: int
    problems: list[str]
    """A sentence for each file that is left out."""


class RunFolder:
    """A folder of saved runs, which can be listed a page at a time.

    Each listing reads the folder afresh. Only the runs on its page are decoded, and only when they have changed.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        self._entries: dict[tuple[Path, int, int], _Entry] = {}

    def listing(self, page: int, page_size: int) -> RunListing:
        """Return one page of runs, newest first. Pages count from 1, and a page past the end gives the last."""
        self._entries = {key: self._entries.get(key) or _Entry(key[0], key[1] / 1e9) for key in self._file_stamps()}
        entries = sorted(self._entries.values(), key=lambda entry: (entry.time, entry.file), reverse=True)
        while True:
            readable = [entry for entry in entries if entry.problem is None]
            page = max(1, min(page, -(-len(readable) // page_size)))
            first = (page - 1) * page_size
            shown = readable[first : first + page_size]
            runs = [entry.summary for entry in shown if entry.summary]
            if len(runs) == len(shown):
                return RunListing(runs, page, len(readable), [each.problem for each in entries if each.problem])

    def _file_stamps(self) -> Iterator[tuple[Path, int, int]]:
        """Yield each JSON file in the folder with its modification time and size."""
        for file in _json_files(self.path):
            with suppress(FileNotFoundError):
                facts = file.stat()
                yield file, facts.st_mtime_ns, facts.st_size


class _Entry:
    """One file in a folder of runs. Its start time is read at once, and the rest on demand."""

    def __init__(self, file: Path, saved: float) -> None:
        self.file = file
        self.problem: str | None = None
        self.time = datetime.fromtimestamp(saved).astimezone()
        try:
            with file.open("rb") as stream:
                started = json.loads(stream.read(MAX_FILE_BYTES))["run"].get("started")
            if started is not None:
                self.time = datetime.fromisoformat(started).astimezone()
        except (OSError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError):
            _ = self.summary  # a full reading says what is wrong

    @cached_property
    def summary(self) -> RunSummary | None:
        """The file's row in a listing. None if the file cannot be loaded, and `problem` then says why."""
        try:
            run = load_run(self.file)
        except RunFileError as error:
            self.problem = str(error).replace(str(self.file), self.file.name)
            return None
        trace, billed = run._trace, run._sizes.billed
        return RunSummary(
            file=self.file.name,
            time=self.time,
            crew=trace.outline.name,
            inputs=" · ".join(f"{name}: {str(value)[:200]}" for name, value in trace.inputs.items())[:400],
            status=trace.status,
            is_rehearsal=trace.origin == "rehearsal",
            input_tokens=billed.input_tokens,
            output_tokens=billed.output_tokens,
            cost=run.cost(),
            is_floor=run._sizes.is_floor,
            qualifiers=tuple(qualifiers(run._sizes)),
        )


def is_run_folder(source: object) -> bool:
    """Return whether `source` is a folder that holds a saved run, with no crew anywhere below it."""
    if not isinstance(source, str | os.PathLike):
        return False
    folder = Path(os.path.expanduser(source))  # noqa: PTH111 - Path.expanduser raises on a name such as "~draft"
    header = f'"{FORMAT_NAME}"'.encode()
    return any(header in _read_start(file, 4096) for file in _json_files(folder)) and not _holds_a_crew(folder)


def refuse_run_folder(source: object) -> None:
    """Raise `InputError`, listing the newest files, if a folder of runs was given in place of one run or crew."""
    if not isinstance(source, str | os.PathLike) or not is_run_folder(source):
        return
    listing = RunFolder(source).listing(1, _MOST_IN_AN_ERROR)
    lines = [
        f"{Path(source, run.file)}  {run.time:%Y-%m-%d %H:%M}  {quote(run.crew)}, {run.status}" for run in listing.runs
    ]
    if more := listing.total - len(lines):
        lines.append(f"and {counted(more, 'older run')}")
    indented = "".join(f"  {line}\n" for line in lines or listing.problems[:_MOST_IN_AN_ERROR])
    path = os.fspath(source)
    raise InputError(
        f"{path} is a folder of saved runs. Give one of its files:\n{indented}"
        f"To pick from them all, use crewviz.explore({path!r}) or: crewviz lab {shlex.quote(path)}"
    )


def _json_files(folder: Path) -> list[Path]:
    """Return the JSON files directly in a folder, except hidden ones. An unreadable folder has none."""
    try:
        files = list(folder.iterdir())
        return [file for file in files if file.suffix.lower() == ".json" and file.name[0] != "." and file.is_file()]
    except (OSError, ValueError):
        return []


def _holds_a_crew(folder: Path) -> bool:
    """Return whether a crew's config file, or code that mentions CrewAI, is anywhere under a folder.

    A script or notebook that only looks at the runs does not count.
    """
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for name in names:
            if name in _CREW_FILES or (name.endswith(_CODE_SUFFIXES) and b"crewai" in _read_start(Path(parent, name))):
                return True
    return False


def _read_start(file: Path, size: int = 2**24) -> bytes:
    """Return the first `size` bytes of a file, or no bytes if it cannot be read."""
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as stream:
                return stream.read(size)
    return b""
