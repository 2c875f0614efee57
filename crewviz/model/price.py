"""What a model charges."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields

from crewviz.model.errors import InputError

OTHER_MODELS = "*"
"""Among prices by model, stands for every model that is not named."""


@dataclass(frozen=True, slots=True, repr=False)
class Rates:
    """Dollars per million tokens, for each kind of token."""

    input: float
    output: float
    cached: float | None = None
    cache_write: float | None = None
    reasoning: float | None = None

    def __post_init__(self) -> None:
        for field in fields(Rates):
            value = getattr(self, field.name)
            is_number = isinstance(value, int | float) and not isinstance(value, bool)
            if value is not field.default and not (is_number and 0 <= value < math.inf):
                raise InputError(
                    f"Price {field.name}={value!r} is not usable. Give dollars per million tokens, such as 2.5."
                )

    def __repr__(self) -> str:
        shown = (
            each.name for each in fields(self) if each.name == "cached" or getattr(self, each.name) != each.default
        )
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"


@dataclass(frozen=True, slots=True, repr=False)
class PriceTier(Rates):
    """Rates for the whole of a call whose prompt is `above` so many tokens, or that has this `service` tier.

    >>> long_context = crewviz.PriceTier(input=2.5, output=15, above=200_000)
    >>> crewviz.forecast_chain(400_000, [0]).cost(crewviz.Price(1.25, 10, tiers=[long_context]))
    1.0
    """

    above: int = 0
    service: str | None = None

    def __post_init__(self) -> None:
        Rates.__post_init__(self)
        if type(self.above) is not int or self.above < 0:
            raise InputError(f"PriceTier above={self.above!r} is not usable. Give a number of tokens, such as 200_000.")


@dataclass(frozen=True, slots=True, repr=False)
class Price(Rates):
    """Dollars per million tokens.

    Cache reads and writes cost the same as other input unless `cached` and `cache_write` are given, and hidden
    reasoning the same as other output unless `reasoning` is.

    >>> crewviz.Price(input=3, output=15)
    Price(input=3, output=15, cached=None)
    """

    tiers: tuple[PriceTier, ...] = ()

    def __post_init__(self) -> None:
        Rates.__post_init__(self)
        if not isinstance(self.tiers, list | tuple) or not all(isinstance(tier, PriceTier) for tier in self.tiers):
            raise InputError("Price tiers must be a list, such as [PriceTier(input=6, output=22.5, above=200_000)].")
        object.__setattr__(self, "tiers", tuple(self.tiers))

    def rates_for(self, prompt_tokens: int, service: str | None) -> Rates:
        """Return the rates for a prompt of this size and service tier: the best-fitting tier's, or else the base."""
        fitting = [tier for tier in self.tiers if prompt_tokens > tier.above and tier.service in (None, service)]
        return max(fitting, key=lambda tier: (tier.above, tier.service is not None)) if fitting else self


@dataclass(frozen=True, slots=True)
class PriceSource:
    """Where a price was looked up, and how old that table was."""

    table: str
    latest_change: str
    """The date of the newest price that the table held."""


@dataclass(frozen=True, slots=True)
class Embeddings:
    """A run's requests to one embedding model, as memory and knowledge make them."""

    name: str
    provider: str
    requests: int
    tokens: int
    is_estimate: bool = False
    """Whether some reply gave no count, so that its tokens were judged from the length of the text."""
    price: Price | None = None
    price_source: PriceSource | None = None


@dataclass(frozen=True, slots=True)
class ModelFacts:
    """What was known of a model when the run was made. None means unknown, never zero."""

    name: str
    price: Price | None = None
    context_window: int | None = None
    """The size at which CrewAI treats a prompt as too long, somewhat below the provider's limit."""
    counts_exactly: bool = False
    """Whether the model uses the vocabulary that crewviz counts with. For other models counts are estimates."""
    provider: str = ""
    price_source: PriceSource | None = None
    asked_to_reason: bool | None = None
    """What its settings say of hidden reasoning. None when they leave that to the model."""
