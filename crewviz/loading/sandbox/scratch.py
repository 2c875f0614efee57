"""The scratch copy: a private folder that mirrors the file system, and takes the changes meant for it.

`/home/me/app` is mirrored at `<scratch>/home/me/app`, so taking the prefix off any text shows the real paths again.
The project's folder is copied. Everything else is a link, which becomes a copy when Python first writes through it.
"""

from __future__ import annotations

import os
import shutil
import stat
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

_PREFIX = "crewviz-scratch-"
_this_thread = threading.local()
_MOST_ENTRIES = 2_000
_MOST_LINKS = 20_000
_MOST_BYTES = 200 * 2**20
_NOT_COPIED = (".git", "node_modules", "site-packages", "__pycache__")
_MARKS_OF_NOT_COPIED = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
_HOMES = (
    *("HOME", "TMPDIR", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "CREWAI_STORAGE_DIR"),
    *(f"XDG_{kind}_HOME" for kind in ("CACHE", "CONFIG", "DATA", "STATE")),
)


class ScratchFolder:
    """An empty private folder, which is removed with this object. Those that killed processes left are swept up."""

    def __init__(self) -> None:
        draft = Path(tempfile.mkdtemp(prefix="crewviz-new-")).resolve()
        # It gets its name only once it is locked, so that no other process takes it for stale.
        lock = _lock(draft)
        self.path = draft.rename(draft.with_name(draft.name.replace("crewviz-new-", _PREFIX)))
        self.remove = weakref.finalize(self, _remove, self.path, lock, os.getpid())
        for other in self.path.parent.glob(f"{_PREFIX}*"):
            if (stale := _lock(other)) is not None:
                _remove(other, stale, os.getpid())


def _lock(folder: Path) -> int | None:
    """Lock a folder and return the lock's descriptor, or None if the folder is in use or is another user's."""
    if sys.platform == "win32":
        return None
    import fcntl

    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
        with suppress(OSError):
            if os.fstat(descriptor).st_uid == os.getuid():
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return descriptor
        os.close(descriptor)
    return None


@contextmanager
def outside_sandbox() -> Iterator[None]:
    """Lift Python's refusals on the calling thread for the block, for crewviz's own work on a scratch copy."""
    before, _this_thread.is_outside = is_outside_sandbox(), True
    try:
        yield
    finally:
        _this_thread.is_outside = before


def is_outside_sandbox() -> bool:
    return getattr(_this_thread, "is_outside", False)


@outside_sandbox()  # The garbage collector may call it in the middle of another project's load.
def _remove(folder: Path, lock: int | None, owner: int) -> None:
    """Delete a scratch folder and release its lock, but only in the process `owner` and not in a fork of it."""
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
        if lock is not None:
            os.close(lock)


class Scratch:
    """A mirror of the file system in a private folder, with the project copied and all else linked."""

    def __init__(self, folder: Path, root: Path, sources: Iterable[Path] = ()) -> None:
        """Fill `folder` with a copy of `root`. The `sources` are copied even if the project is past the limits."""
        self.folder, self.root, self._sources = folder, root, tuple(sources)
        self.temp = Path(tempfile.gettempdir()).resolve()
        self._seen: dict[str, tuple[int, ...]] = {}
        self._crowded: set[Path] = set()
        """The folders that have too many entries to link them all."""
        self.refill()

    def copy_of(self, path: Path) -> Path:
        """Return where a real path is mirrored in the scratch folder."""
        return self.folder / path.relative_to(path.anchor)

    def original_of(self, copy: Path) -> Path:
        """Return the real path that a path in the scratch folder mirrors."""
        return Path(self.root.anchor) / copy.relative_to(self.folder)

    @property
    def prefixes(self) -> list[str]:
        """The path of this scratch folder, and of any scratch folder that the copied project was itself in."""
        return [str(self.folder), *(str(each) for each in self.root.parents if each.name.startswith(_PREFIX))]

    @property
    def real_root(self) -> Path:
        """The project's root on the real file system, outside every scratch folder."""
        return Path(self.with_real_paths(str(self.root)))

    def with_real_paths(self, text: str) -> str:
        """Return the text with each path in the scratch copy replaced by the real path."""
        for prefix in self.prefixes:
            text = text.replace(prefix + os.sep, self.root.anchor)
        return text

    def redirect(self, path: str) -> str:
        """Return the scratch copy's path for a path inside the project, and any other text as it is."""
        is_inside = f"{path}{os.sep}".startswith(f"{self.root}{os.sep}") and not path.startswith(str(self.folder))
        return str(self.copy_of(Path(path))) if is_inside else path

    def variables(self, *, with_homes: bool) -> dict[str, str]:
        """Return the environment variables that point project paths, and optionally home folders, at the copy."""
        given = {"HOME": str(Path.home()), **os.environ, "TMPDIR": str(self.temp)}
        homes = [name for name in _HOMES if with_homes and Path(given.get(name, "")).is_absolute()]
        inside = {name: moved for name, value in os.environ.items() if (moved := self.redirect(value)) != value}
        return inside | {name: str(self.copy_of(Path(given[name]))) for name in homes}

    def empty(self) -> None:
        """Delete all that is in the scratch folder."""
        for entry in _entries(self.folder):
            with suppress(OSError):
                shutil.rmtree(entry, ignore_errors=True) if _is_real_folder(entry) else entry.unlink()
        self._seen = {}

    def refill(self) -> None:
        """Empty the scratch folder, and mirror the file system and copy the project into it again."""
        self.empty()
        self._link_entries(self.folder)
        for folder in (self.root, self.temp, Path.home(), *self._sources):
            self.make_writable(self.copy_of(folder))
        self._copy_project()

    def _copy_project(self) -> None:
        """Copy the project's nearest folders and smallest files first. What is past the limits stays a link."""
        folders = [self.copy_of(self.root)]
        files: list[tuple[int, Path]] = []
        for folder in folders:
            for entry in _entries(folder):
                if len(folders) + len(files) > _MOST_ENTRIES:
                    break
                original = self.original_of(entry)
                with suppress(OSError):
                    status = original.lstat()
                    if stat.S_ISREG(status.st_mode):
                        files.append((status.st_size, entry))
                    elif stat.S_ISDIR(status.st_mode) and _should_copy(original):
                        self._replace_link_with_copy(entry)
                        folders.append(entry)
        total = 0
        for size, file in sorted(files):
            if (total := total + size) <= _MOST_BYTES:
                self._replace_link_with_copy(file)

    def make_writable(self, copy: Path, *, keeps_contents: bool = True) -> None:
        """Turn each link on the way to this path into a copy."""
        for route in (copy, Path(os.path.realpath(copy))):
            route = route if route.is_relative_to(self.folder) else self.copy_of(route)
            for part in (*reversed(route.parents), route):
                if part.is_relative_to(self.folder):
                    self._replace_link_with_copy(part, keeps_contents)

    def _replace_link_with_copy(self, link: Path, keeps_contents: bool = True) -> None:
        """Replace a link to a real file with a copy, or a link to a real folder with a folder of links."""
        original = self.original_of(link)
        with suppress(OSError):
            if str(link) not in self._seen and link.parent in self._crowded and original.exists():
                link.symlink_to(original)
            if link.readlink() != original:
                return
            if original.is_dir():
                link.unlink()
                link.mkdir()
                self._link_entries(link)
            elif original.is_file() and os.access(original, os.R_OK):
                link.unlink()
                shutil.copy2(original, link) if keeps_contents else link.touch()
            self._seen[str(link)] = _signature(link.lstat())

    def _link_entries(self, folder: Path) -> None:
        """Fill a folder of the scratch copy with a link to each entry of the real folder."""
        originals = _entries(self.original_of(folder), _MOST_LINKS)
        if len(originals) == _MOST_LINKS:
            self._crowded.add(folder)
        for original in originals:
            link = folder / original.name
            try:
                # The user's own links lead to the copy of their target.
                link.symlink_to(self.copy_of(Path(os.path.realpath(original))) if original.is_symlink() else original)
            except OSError:  # Windows allows links only to some users.
                self._copy_without_links(original, link)
            with suppress(OSError):
                self._seen[str(link)] = _signature(link.lstat())

    def _copy_without_links(self, original: Path, copy: Path) -> None:
        """Copy an entry that the project needs, where the system allows no links."""
        is_enabled = original.is_relative_to(self.root) and _should_copy(original)
        is_on_the_way = any(each.is_relative_to(original) for each in (self.root, self.temp, Path.home()))
        with suppress(OSError):
            if original.is_dir() and (is_enabled or is_on_the_way):
                copy.mkdir()
                self._link_entries(copy)
            elif is_enabled:
                shutil.copy2(original, copy)

    def take_changes(self) -> list[Path]:
        """Return the real paths whose copies were made, changed or removed since the last call."""
        before, self._seen = self._seen, dict(_signatures(str(self.folder)))
        changed = (name for name in sorted({*before, *self._seen}) if before.get(name) != self._seen.get(name))
        return [self.original_of(Path(name)) for name in changed]


def _entries(folder: Path, most: int | None = None) -> list[Path]:
    """Return at most `most` entries of the folder, sorted, or none if it cannot be read."""
    with suppress(OSError):
        return sorted(islice(folder.iterdir(), most))
    return []


def _is_real_folder(path: Path) -> bool:
    """Return whether the path is a folder, and not a link to one."""
    return path.is_dir() and not path.is_symlink()


def _should_copy(folder: Path) -> bool:
    """Return whether a project's folder is worth copying: not an environment, a cache or `.git`."""
    is_marked = any((folder / mark).exists() for mark in _MARKS_OF_NOT_COPIED)
    return not (is_marked or folder.name in _NOT_COPIED or folder.name.startswith(_PREFIX))


def _signature(status: os.stat_result) -> tuple[int, ...]:
    """Return the parts of a file's status that show whether it has changed."""
    return (status.st_mode,) if stat.S_ISDIR(status.st_mode) else (status.st_mode, status.st_size, status.st_mtime_ns)


def _signatures(folder: str) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Yield the path and change signature of each entry under the folder, without following links."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            yield entry.path, _signature(entry.stat(follow_symlinks=False))
            if entry.is_dir(follow_symlinks=False):
                yield from _signatures(entry.path)
