"""The few statistics that tell a real difference from noise."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import variance

_T_FOR_FEW = (12.71, 4.30, 3.18, 2.78)


def chance_of_fall(was: int, of_before: int, now: int, of_after: int) -> float:
    """Return how likely a count is to fall this far by chance alone: Fisher's exact test, one-sided."""
    ways = (math.comb(of_before, was + now - left) * math.comb(of_after, left) for left in range(now + 1))
    return sum(ways) / math.comb(of_before + of_after, was + now)


def chance_of_majority(wins: int, losses: int) -> float:
    """Return how likely a fair coin is to win at least this often: the sign test."""
    ways: int = sum(math.comb(wins + losses, fewer) for fewer in range(losses + 1))
    return ways / (1 << (wins + losses))


def margin(*samples: Sequence[float]) -> float | None:
    """Return half the 95% interval of one sample's mean, or of the difference of two means. Each needs two values."""
    if min(map(len, samples)) < 2:
        return None
    parts = [variance(sample) / len(sample) for sample in samples]
    if not sum(parts):
        return 0
    # Welch's degrees of freedom, and a close fit to Student's t.
    freedom = sum(parts) ** 2 / sum(part**2 / (len(each) - 1) for part, each in zip(parts, samples, strict=True))
    t = _T_FOR_FEW[int(freedom + 1e-9) - 1] if freedom < 4.999 else 1.96 + 2.37 / freedom + 3.4 / freedom**2
    return t * math.sqrt(sum(parts))


def chance_of_at_most(count: int, tries: int, share: float) -> float:
    """Return how likely something that happens in this share of all tries is to be seen so seldom."""
    return sum(math.comb(tries, seen) * share**seen * (1 - share) ** (tries - seen) for seen in range(count + 1))
