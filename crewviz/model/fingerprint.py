"""What a run keeps of a tool, in order to tell later whether the tool has changed."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Digest:
    """A short hash of one function or one setting."""

    name: str
    """The names that lead to it from the tool, joined by dots, as in `_run.fetch.LIMIT`."""
    value: str


@dataclass(frozen=True, slots=True)
class ToolFingerprint:
    """Hashes of a tool's code and settings. Two fingerprints are compared only under the names that both have."""

    name: str
    tasks: tuple[int, ...] = ()
    """The tasks that can call it, themselves or through a coworker, numbered as their crew does."""
    code: tuple[Digest, ...] = ()
    """Its own function, and the user's functions that it uses. Empty when the tool could not be read."""
    settings: tuple[Digest, ...] = ()
    """Its fields, and the plain values that its code uses. Secrets and what changed during the run are left out."""
