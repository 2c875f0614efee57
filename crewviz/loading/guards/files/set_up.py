"""A project's held set-up, from its load through any rehearsals to a real run."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from crewviz.loading.guards.files.holding import current, holding_back
from crewviz.loading.guards.files.journal import Journal
from crewviz.loading.guards.files.opening import OpenFile
from crewviz.loading.guards.files.overlay import Handle, Overlay


class SetUp:
    def __init__(self, owns: Callable[[str], bool]) -> None:
        """`owns` says whether code from a file is the project's."""
        self._owns = owns
        self.latest = Overlay()
        """The overlay of the load, or of the last look since."""
        self._load: Overlay | None = None
        self._journal = Journal()
        self._handles: list[Handle] = []
        self._open_at_kickoff: list[Handle] = []

    @property
    def awaits_a_real_run(self) -> bool:
        return bool(self._handles or self._journal.own_paths())

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Hold back the block's changes, and keep them."""
        overlay = self._load = Overlay(current(), self._owns)
        try:
            with self._viewing(overlay, lasting=True):
                yield
        finally:
            self._journal = Journal(overlay.journal)
        for handle in self._open_at_kickoff:
            # Stopping closed it, so the result that it was emptied for will never be written to it.
            if isinstance(handle, OpenFile) and not handle.is_open():
                self._journal.remove(handle.change)

    def reached_kickoff(self) -> None:
        self._open_at_kickoff = [handle for handle in self._load.handles if handle.is_open()] if self._load else []

    @contextmanager
    def looking(self) -> Iterator[None]:
        """The block sees the set-up. Its own changes are held back, and then forgotten."""
        with self._viewing(Overlay(self._load or current(), self._owns), lasting=False):
            yield

    def make_real(self) -> None:
        """Do the set-up on disk, unless that has been done, and lead what the project has open there.

        Raises `ChangedSince`, with nothing done, if that would overwrite somebody else's change.
        """
        self._journal.make_real()
        self._load = None
        self._lead_handles_to(None)

    def end_real_run(self) -> None:
        self._settle(self._handles, lasting=True)

    @contextmanager
    def _viewing(self, overlay: Overlay, lasting: bool) -> Iterator[None]:
        self.latest = overlay
        with holding_back(overlay):
            self._lead_handles_to(overlay)
            overlay.handles.clear()
            overlay.journal.clear()
            try:
                yield
            finally:
                self._settle([*self._handles, *overlay.handles], lasting)
                for handle in overlay.handles:
                    if handle.is_open() and (place := overlay.now(handle.place)):
                        handle.place = place
                        self._handles.append(handle)

    def _lead_handles_to(self, overlay: Overlay | None) -> None:
        self._handles = [handle for handle in self._handles if handle.is_open()]
        for handle in self._handles:
            if handle.overlay is not overlay:
                try:
                    handle.reopen(overlay)
                    handle.overlay = overlay
                except (OSError, sqlite3.Error):
                    # Its folder may have been a rehearsal's. That does no harm unless it still leads to the disk.
                    if handle.overlay is None:
                        raise

    def _settle(self, handles: list[Handle], lasting: bool) -> None:
        for handle in handles:
            with suppress(OSError, sqlite3.Error):
                if handle.is_open():
                    handle.settle(lasting)
