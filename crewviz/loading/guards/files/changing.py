"""Stand-ins for the functions of `os` that change names and attributes. Each fails as the real one would."""

from __future__ import annotations

import errno
import os
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from crewviz.loading.guards.files import disk
from crewviz.loading.guards.files.overlay import Overlay
from crewviz.loading.guards.files.tree import Node, Place, failure


def create(overlay: Overlay, place: Place, kind: int, mode: int, target: str | None = None) -> Node:
    _need_free(place)
    mask = disk.umask(0o077)  # There is no way to only read it.
    disk.umask(mask)
    node = Node.new(kind | (mode if target else mode & ~mask), place.folder, target)
    overlay.tree.put(place, node)
    return node


def need_writable(node: Node, place: Place) -> None:
    if not node.allows(os.W_OK):
        raise failure(errno.EACCES, place.given)


def _need_free(place: Place) -> None:
    if place.node is not None:
        raise failure(errno.EEXIST, place.given)
    need_writable(place.folder, place)


def _need_removable(overlay: Overlay, place: Place, as_folder: bool) -> None:
    if as_folder and overlay.tree.names_in(place):
        raise failure(errno.ENOTEMPTY, place.given)
    if not as_folder and place.existing().is_folder:
        raise failure(errno.EISDIR, place.given)
    need_writable(place.folder, place)


def _count_links(node: Node, more: int) -> None:
    node.facts["st_nlink"] = node.facts.get("st_nlink", node.seen.st_nlink) + more


def mkdir(overlay: Overlay, path: Any, mode: int = 0o777, *, dir_fd: int | None = None) -> None:
    place = overlay.find(path, dir_fd, follow=False)
    create(overlay, place, stat.S_IFDIR, mode)
    overlay.record(lambda: os.makedirs(place.path, mode, exist_ok=True), place)


def symlink(overlay: Overlay, src: Any, dst: Any, target_is_directory: bool = False, *, dir_fd: Any = None) -> None:
    place, target = overlay.find(dst, dir_fd, follow=False), os.fsdecode(src)
    expected = overlay.expectation(place)
    create(overlay, place, stat.S_IFLNK, 0o777, target)
    overlay.record(lambda: os.symlink(target, place.path, target_is_directory), place, expects=expected.copy)


def link(
    overlay: Overlay, src: Any, dst: Any, *, src_dir_fd: Any = None, dst_dir_fd: Any = None, follow_symlinks: Any = None
) -> None:
    source, place = overlay.find(src, src_dir_fd, bool(follow_symlinks)), overlay.find(dst, dst_dir_fd, follow=False)
    node, expected = source.existing(), overlay.expectation(place)
    _need_free(place)
    if node.is_folder:
        raise failure(errno.EPERM, source.given)
    overlay.tree.hold(source.path, node)
    overlay.tree.put(place, node)
    _count_links(node, 1)
    overlay.record(lambda: os.link(source.path, place.path), place, expects=expected.copy)


def _remove(as_folder: bool, overlay: Overlay, path: Any, *, dir_fd: int | None = None) -> None:
    place = overlay.find(path, dir_fd, follow=False)
    if os.path.basename(os.fsdecode(path)) == os.curdir:
        raise failure(errno.EINVAL, place.given)
    _need_removable(overlay, place, as_folder)

    def make() -> None:
        with suppress(FileNotFoundError):
            (os.rmdir if as_folder else os.unlink)(place.path)

    overlay.record(make, place, expects=overlay.expectation(place).copy)
    overlay.tree.put(place, None)
    _count_links(place.existing(), -1)


def rename(overlay: Overlay, src: Any, dst: Any, *, src_dir_fd: Any = None, dst_dir_fd: Any = None) -> None:
    source, target = overlay.find(src, src_dir_fd, follow=False), overlay.find(dst, dst_dir_fd, follow=False)
    node = source.existing()
    if source.folder.seen.st_dev != target.folder.seen.st_dev:
        raise failure(errno.EXDEV, source.given)
    if source.path == target.path or node is target.node:
        return
    if target.path.startswith(source.path + os.sep):
        raise failure(errno.EINVAL, source.given)
    if source.path.startswith(target.path + os.sep):
        raise failure(errno.ENOTEMPTY, source.given)
    for place in (source, target):
        need_writable(place.folder, place)
    if target.node is not None:
        _need_removable(overlay, target, node.is_folder)
        _count_links(target.node, -1)
    expected = overlay.expectation(target)
    overlay.record(lambda: os.replace(source.path, target.path), source, target, expects=expected.copy)
    overlay.tree.move(source, target)


def _set(overlay: Overlay, name: str, path: Any, options: dict[str, Any], *args: Any, **kwargs: Any) -> Node:
    """Hold a node whose attributes `os.<name>` is to set."""
    follow = options.get("follow_symlinks", True)
    place = overlay.find(path, options.get("dir_fd"), follow)
    node = place.existing()
    if node.target is not None:
        kwargs["follow_symlinks"] = False
    overlay.tree.hold(place.path, node)
    overlay.record(lambda: getattr(os, name)(place.path, *args, **kwargs), place)
    return node


def chmod(overlay: Overlay, path: Any, mode: int, **options: Any) -> None:
    if not options.get("follow_symlinks", True) and overlay.find(path, options.get("dir_fd"), False).existing().target:
        return  # A link's own mode means nothing.
    node = _set(overlay, "chmod", path, options, mode)
    node.facts["st_mode"] = stat.S_IFMT(node.seen.st_mode) | stat.S_IMODE(mode)


def chown(overlay: Overlay, path: Any, uid: int, gid: int, **options: Any) -> None:
    owners = {name: value for name, value in (("st_uid", uid), ("st_gid", gid)) if value != -1}
    _set(overlay, "chown", path, options, uid, gid).facts.update(owners)


def utime(overlay: Overlay, path: Any, times: Any = None, *, ns: Any = None, **options: Any) -> None:
    ns = ns or (times and tuple(int(seconds * 1e9) for seconds in times))
    accessed, modified = ns or (time.time_ns(),) * 2
    node = _set(overlay, "utime", path, options, **({"ns": ns} if ns else {}))
    node.facts.update(st_atime_ns=accessed, st_mtime_ns=modified)


def _set_unseen(name: str, overlay: Overlay, path: Any, *args: Any, **options: Any) -> None:
    """Flags and extended attributes are held back, but cannot be read back."""
    _set(overlay, name, path, options, *args)


def truncate(overlay: Overlay, path: Any, length: int) -> None:
    if isinstance(path, int):
        os.ftruncate(path, length)
    else:
        with open(path, "r+b") as file:
            file.truncate(length)


def _refuse(overlay: Overlay, path: Any, *args: Any, **kwargs: Any) -> None:
    raise overlay.refusal(path)


def _as_body(change: Callable[..., None]) -> Callable[..., None]:
    def body(overlay: Overlay, real: object, /, *args: Any, **kwargs: Any) -> None:
        with overlay.lock:
            change(overlay, *args, **kwargs)

    return body


_CHANGES: dict[str, Callable[..., None]] = {
    **{change.__name__: change for change in (mkdir, symlink, link, rename, chmod, chown, utime, truncate)},
    **dict.fromkeys(("unlink", "remove"), partial(_remove, False)),
    **{name: partial(_set_unseen, name) for name in ("chflags", "setxattr", "removexattr")},
    **dict.fromkeys(("mkfifo", "mknod"), _refuse),
    "rmdir": partial(_remove, True),
    "replace": rename,
    "fchmod": lambda overlay, fd, mode: chmod(overlay, fd, mode),
    "fchown": lambda overlay, fd, uid, gid: chown(overlay, fd, uid, gid),
    "lchmod": partial(chmod, follow_symlinks=False),
    "lchown": partial(chown, follow_symlinks=False),
}
BODIES = {name: _as_body(change) for name, change in _CHANGES.items()}
