"""What a model charges."""

from __future__ import annotations

import math
from dataclasses import dataclass

from crewviz.model.errors import InputError


@dataclass(frozen=True, slots=True)
class Price:
    """Dollars per million tokens. Cached input costs the same as other input unless `cached` is given.

    >>> crewviz.Price(input=3, output=15)
    Price(input=3, output=15, cached=None)
    """

    input: float
    output: float
    cached: float | None = None

    def __post_init__(self) -> None:
        for name, value in (("input", self.input), ("output", self.output), ("cached", self.cached or 0)):
            if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < math.inf:
                raise InputError(f"Price {name}={value!r} is not usable. Give dollars per million tokens, such as 2.5.")


@dataclass(frozen=True, slots=True)
class ModelFacts:
    """What CrewAI knew of a model when the run was made. None means unknown, never zero."""

    name: str
    price: Price | None = None
    context_window: int | None = None
    """The size at which CrewAI treats a prompt as too long, somewhat below the provider's limit."""
    counts_exactly: bool = False
    """Whether the model uses the vocabulary that crewviz counts with. For other models counts are estimates."""
    provider: str = ""
