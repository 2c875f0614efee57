"""What a run costs. Money is in dollars, and None means unknown, never zero."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

DAYS_PER_MONTH = 30
NEAR_WINDOW = 0.8


@dataclass(frozen=True, slots=True)
class Charge:
    """The billed tokens and cost of some calls: by the provider's count where it gave one, else by crewviz's."""

    name: str
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cost: float | None
    models: tuple[str, ...]
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0


@dataclass(frozen=True, slots=True)
class WindowUse:
    """A task's fullest prompt, against its model's context window."""

    task: int
    model: str
    tokens: int
    window: int

    @property
    def share(self) -> float:
        return self.tokens / self.window


@dataclass(frozen=True, slots=True, repr=False)
class CostReport:
    """What a run costs, by task and in total, with notes on where the figures come from."""

    tasks: tuple[Charge, ...]
    crew: Charge | None
    """The calls that belong to no task, such as crew planning, if there are any."""
    total: Charge
    naive: Charge
    """The same run with no context passed."""
    runs_per_day: float | None
    near_window: tuple[WindowUse, ...]
    """The tasks with a prompt that nears or passes the window."""
    unpriced: tuple[str, ...]
    """The models whose price is unknown."""
    basis: Literal["rehearsal", "recording", "import", "forecast"]
    notes: tuple[str, ...]
    """Where the figures come from, one sentence each."""
    is_floor: bool = False
    """Whether the real figures may well be higher, for a reason that `notes` gives."""
    embeddings: Charge | None = None
    """The embedding requests, if there are any. `total` has their cost, but not their tokens."""
    client_retries: int = 0
    qualifiers: tuple[str, ...] = ()
    """The few words that belong beside the cost, such as that it is scaled."""

    @property
    def per_run(self) -> float | None:
        return self.total.cost

    @property
    def aside(self) -> str:
        """The qualifiers in brackets, to follow the cost, or nothing."""
        return f" ({', '.join(self.qualifiers)})" if self.qualifiers and self.per_run else ""

    @property
    def per_month(self) -> float | None:
        """The cost of 30 days at `runs_per_day`."""
        return self._monthly(self.total.cost)

    @property
    def naive_per_month(self) -> float | None:
        return self._monthly(self.naive.cost)

    @property
    def input_ratio(self) -> float | None:
        """Input tokens, as a multiple of the naive estimate's."""
        return self.total.input_tokens / self.naive.input_tokens if self.naive.input_tokens else None

    @property
    def token_ratio(self) -> float | None:
        """Input plus output tokens, as a multiple of the naive estimate's."""
        naive = self.naive.input_tokens + self.naive.output_tokens
        return (self.total.input_tokens + self.total.output_tokens) / naive if naive else None

    def _monthly(self, cost: float | None) -> float | None:
        return None if cost is None or self.runs_per_day is None else cost * self.runs_per_day * DAYS_PER_MONTH
