"""`load_runs`, which opens folders and files of runs, and the test of whether an argument means several runs."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

from crewviz.api.run import Run, is_import, load_run
from crewviz.api.runs import Runs, require_a_run, require_few_enough
from crewviz.model.errors import InputError, RunFileError
from crewviz.model.run_file import holds_a_run, is_run_file

_CODE_SUFFIXES = (".py", ".ipynb")
_CREW_FILES = ("crew.json", "crew.jsonc", "tasks.yaml", "tasks.yml")
_MOST_IN_AN_ERROR = 3
_UNKNOWN_TIME = datetime.fromtimestamp(0, timezone.utc)

_StrPath = str | os.PathLike[str]


def load_runs(path: _StrPath | Iterable[_StrPath], *more: _StrPath) -> Runs:
    """Open every run in these folders and files, oldest first. It runs no code and does not import CrewAI.

    The files are saved runs, exports of traces, or CrewAI's database of a last kickoff. They are told by their content.
    A file or a run that cannot be opened is passed over, and named in `notes`. Raises `RunFileError` if no run is left.

    >>> for topic in ("tides", "storms"):
    ...     crewviz.record(crew, {"topic": topic}).save(f"{topic}.json")
    >>> [run.inputs["topic"] for run in crewviz.load_runs("storms.json", "tides.json")]
    ['tides', 'storms']
    """
    from crewviz.importing.runs import import_runs

    given = [*(path if isinstance(path, Iterable) and not isinstance(path, str | bytes) else [path]), *more]
    files = list(dict.fromkeys(file for each in given for file in _files_at(each)))
    exports = dict.fromkeys(filter(is_import, files))
    require_few_enough(len(files) - len(exports))
    imported, problems = import_runs(exports)
    found: dict[object, tuple[datetime, str, Run]] = {
        (trace.id, trace.started): (trace.started or _UNKNOWN_TIME, name, Run(trace)) for name, trace in imported
    }
    for file in (file for file in files if file not in exports):
        try:
            run = load_run(file)
            time = run.started or datetime.fromtimestamp(file.stat().st_mtime, timezone.utc)
        except (RunFileError, FileNotFoundError) as error:
            problems.append(str(error).replace(str(file), file.name))
        else:
            # A copy of a file is the same run, and so is a saved trial, which brings its verdicts.
            key = (run.id, run.started) if run.id else file.resolve()
            if key not in found or run._trace.trial:
                found[key] = time, file.name, run
    if not found:
        why = " ".join(problems[:_MOST_IN_AN_ERROR]) or "Make some with `crewviz record`, or with `Run.save`."
        raise RunFileError(f"There is no run to open in {', '.join(map(str, given[:_MOST_IN_AN_ERROR]))}. {why}")
    ordered = sorted(found.values(), key=lambda each: each[:2])
    return Runs._from_files([(name, run) for _, name, run in ordered], problems)


def several_runs(source: object) -> Runs | None:
    """Return the runs that an argument stands for, if it is `Runs`, a list of runs or paths, or a path of runs."""
    if isinstance(source, Runs):
        require_a_run(source)
        return source
    if isinstance(source, list | tuple):
        are_paths = bool(source) and all(isinstance(each, str | os.PathLike) for each in source)
        return load_runs(source) if are_paths else Runs(source)
    if not isinstance(source, str | os.PathLike) or not may_hold_several(source):
        return None
    runs = load_runs(source)
    return None if len(runs) == 1 and is_import(source) else runs


def may_hold_several(source: _StrPath) -> bool:
    """Return whether a path is a folder of runs, or a trace file."""
    return is_import(source) or is_run_folder(source)


def is_finished(source: object) -> bool:
    """Return whether an argument is the path of a file of runs, saved or imported, and so of no project."""
    return isinstance(source, str | os.PathLike) and (is_run_file(source) or is_import(source))


def as_runs(source: object, function: str, argument: str) -> Runs:
    """Return one run, several, or those at a path as `Runs`. The names are for the error if it is none of those."""
    if isinstance(source, str | os.PathLike):
        return load_runs(source)
    if (runs := several_runs([source] if isinstance(source, Run) else source)) is None:
        raise InputError(
            f"{function} needs runs, but `{argument}` is of type {type(source).__name__}. "
            "Get a run from `rehearse`, `record` or `load_run`, or several from `load_runs`."
        )
    return runs


def refuse_options(options: object) -> None:
    """Raise `InputError` if there are inputs or rehearsal options, which cannot change runs that are finished."""
    if options:
        raise InputError("Saved runs take no inputs or rehearsal options. Drop them, or pass the crew's path.")


def is_run_folder(source: _StrPath) -> bool:
    """Return whether `source` is a folder that holds a saved run or a trace file, with no crew anywhere below it."""
    folder = Path(os.path.expanduser(source))  # noqa: PTH111 - Path.expanduser raises on a name such as "~draft"
    return any(holds_a_run(file) or is_import(file) for file in _files_in(folder)) and not _holds_a_crew(folder)


def _files_at(path: object) -> Iterable[Path]:
    """Return the file at a path, or those in the folder there that may hold runs."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"load_runs needs the paths of folders or files, not {type(path).__name__}.")
    place = Path(os.path.expanduser(path))  # noqa: PTH111
    if not os.path.exists(place):  # noqa: PTH110 - Path.exists raises on a name that is too long
        raise RunFileError(f"{place} does not exist. Give a folder of runs, a saved run or a trace file.")
    return sorted(_files_in(place)) if place.is_dir() else [place]


def _files_in(folder: Path) -> Iterator[Path]:
    """Yield the JSON files and trace files directly in a folder, except hidden ones. An unreadable folder has none."""
    with suppress(OSError, ValueError):
        for file in folder.iterdir():
            if file.name[0] != "." and file.is_file() and (file.suffix.lower() == ".json" or is_import(file)):
                yield file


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
