"""What can be wrong inside a run file. `document` turns each into a `RunFileError` that names the file."""

from __future__ import annotations

import reprlib


class Fault(Exception):
    """A value that the format does not allow. Each enclosing list or record adds its step as the fault rises."""

    def __init__(self, problem: str, *steps: str | int) -> None:
        super().__init__(problem)
        self.problem = problem
        self.steps = list(steps)

    def __str__(self) -> str:
        place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.steps).lstrip(".")
        return f"{place if len(place) < 100 else place[:100] + '...'} {self.problem}".strip()


class OverLimit(Exception):
    """A well-formed run that is too big."""


def expected(wanted: str, found: object) -> Fault:
    return Fault(f"should be {wanted}, but is {reprlib.repr(found):.80}")


def require_at_most(amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        raise OverLimit(f"it has more than {limit:,} {unit}")
