"""The changes that an overlay has held back, in order, so that a real run can make them."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from crewviz.loading.guards.files import disk

Expectations = dict[str, disk.Fingerprint | None]
"""How some files on disk were when a change to them was held back."""


class ChangedSince(Exception):
    """Somebody else has changed `path`, and the held changes would overwrite that."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.path = path


@dataclass(frozen=True, eq=False)
class Change:
    paths: tuple[str, ...]
    make: Callable[[], object]
    expects: Callable[[], Expectations]
    matters: Callable[[], bool]
    is_projects_own: bool

    def overtaken(self) -> list[str]:
        found = ((path, disk.fingerprint(disk.status(path)), then) for path, then in self.expects().items())
        return [path for path, now, then in found if now not in (None, then)]


class Journal(deque[Change]):
    def own_paths(self) -> list[str]:
        own = [change for change in list(self) if change.is_projects_own and change.matters()]
        return list(dict.fromkeys(path for change in own for path in change.paths))

    def make_real(self) -> None:
        """The project's changes are made all or not at all: a delete must not go ahead without its backup."""
        stale: set[str] = set()
        for change in self:
            if change.matters() and (overtaken := change.overtaken()):
                if change.is_projects_own:
                    raise ChangedSince(overtaken[0])
                stale.update(change.paths)
        while self:
            change = self[0]
            try:
                if change.matters() and (change.is_projects_own or stale.isdisjoint(change.paths)):
                    change.make()
            except OSError:
                if change.is_projects_own:
                    raise
            self.popleft()
