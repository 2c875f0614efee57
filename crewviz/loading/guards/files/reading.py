"""Stand-ins for the functions of `os` that only look. Each gets the overlay, the real function and its arguments."""

from __future__ import annotations

import errno
import os
import stat as modes
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from crewviz.loading.guards.files import disk
from crewviz.loading.guards.files.overlay import Overlay
from crewviz.loading.guards.files.tree import Place, failure

Real = Callable[..., Any]


def held_place(overlay: Overlay, path: Any, dir_fd: int | None = None, follow: bool = True) -> Place | None:
    """None where the real function will do."""
    if isinstance(path, int):
        return overlay.find(path)._replace(is_as_on_disk=False) if overlay.opened_as(path) else None
    if not overlay.tree.entries or disk.is_device(os.fsdecode(path)):
        return None
    place = overlay.find(path, dir_fd, follow)
    return None if place.is_as_on_disk else place


def stat(overlay: Overlay, real: Real, path: Any, *, dir_fd: int | None = None, follow_symlinks: bool = True) -> Any:
    place = held_place(overlay, path, dir_fd, follow_symlinks)
    return place.existing().status() if place else real(path, dir_fd=dir_fd, follow_symlinks=follow_symlinks)


def lstat(overlay: Overlay, real: Real, path: Any, *, dir_fd: int | None = None) -> Any:
    place = held_place(overlay, path, dir_fd, follow=False)
    return place.existing().status() if place else real(path, dir_fd=dir_fd)


def fstat(overlay: Overlay, real: Real, fd: int) -> Any:
    place = overlay.opened_as(fd)
    return place.existing().status() if place and place.existing().is_held else real(fd)


def access(overlay: Overlay, real: Real, path: Any, mode: int, **options: Any) -> Any:
    try:
        place = held_place(overlay, path, options.get("dir_fd"), options.get("follow_symlinks", True))
        return place.existing().allows(mode) if place else real(path, mode, **options)
    except OSError:
        return False


def readlink(overlay: Overlay, real: Real, path: Any, *, dir_fd: int | None = None) -> Any:
    if (place := held_place(overlay, path, dir_fd, follow=False)) is None:
        return real(path, dir_fd=dir_fd)
    if (target := place.existing().target) is None:
        raise failure(errno.EINVAL, place.given)
    return _spelt_like(path, target)


def listxattr(overlay: Overlay, real: Real, path: Any = None, *, follow_symlinks: bool = True) -> Any:
    place = held_place(overlay, os.curdir if path is None else path, None, follow_symlinks)
    return [] if place and place.existing() else real(path, follow_symlinks=follow_symlinks)


def statvfs(overlay: Overlay, real: Real, path: Any) -> Any:
    if (place := held_place(overlay, path)) is None:
        return real(path)
    return real(place.existing().origin) if place.existing().origin else os.statvfs(os.path.dirname(place.path))


def getcwd(overlay: Overlay, real: Real) -> Any:
    return _spelt_like(real(), overlay.working_folder())


def chdir(overlay: Overlay, real: Real, path: Any) -> None:
    overlay.work_in(overlay.find(path))


def listdir(overlay: Overlay, real: Real, path: Any = None) -> Any:
    place = held_place(overlay, os.curdir if path is None else path)
    return [_spelt_like(path, name) for name in overlay.tree.names_in(place)] if place else real(path)


def scandir(overlay: Overlay, real: Real, path: Any = None) -> Any:
    path = os.curdir if path is None else path
    if place := held_place(overlay, path):
        return _Listing([_Entry(path, _spelt_like(path, name)) for name in overlay.tree.names_in(place)])
    with real(path) as entries:  # A link may lead to something held.
        return _Listing([_Entry(path, entry.name) if entry.is_symlink() else entry for entry in entries])


def _spelt_like(path: Any, name: str) -> Any:
    return os.fsencode(name) if not isinstance(path, int | None) and isinstance(os.fspath(path), bytes) else name


class _Listing(Iterator[Any]):
    def __init__(self, entries: Iterable[Any]) -> None:
        self._entries = iter(entries)

    def __next__(self) -> Any:
        return next(self._entries)

    def __enter__(self) -> _Listing:
        return self

    def close(self, *error: object) -> None:
        self._entries = iter(())

    __exit__ = close


class _Entry:
    """An `os.DirEntry`, which cannot be made from Python."""

    def __init__(self, folder: Any, name: Any) -> None:
        self.name = name
        self._dir_fd = folder if isinstance(folder, int) else None
        self.path = os.path.join(folder, name) if self._dir_fd is None else name

    def __fspath__(self) -> Any:
        return self.path

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self.path, dir_fd=self._dir_fd, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return self.stat(follow_symlinks=False).st_ino

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return self._is(modes.S_ISDIR, follow_symlinks)

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return self._is(modes.S_ISREG, follow_symlinks)

    def is_symlink(self) -> bool:
        return self._is(modes.S_ISLNK, False)

    def is_junction(self) -> bool:
        return False

    def _is(self, kind: Callable[[int], bool], follow: bool) -> bool:
        try:
            return kind(self.stat(follow_symlinks=follow).st_mode)
        except FileNotFoundError:
            return False


BODIES: dict[str, Callable[..., Any]] = {
    **{body.__name__: body for body in (stat, lstat, fstat, access, readlink, listxattr, statvfs, listdir, scandir)},
    **dict.fromkeys(("getcwd", "getcwdb"), getcwd),
    "chdir": chdir,
    "fchdir": lambda overlay, real, fd: chdir(overlay, real, fd),
}
