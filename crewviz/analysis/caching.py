"""What caching does to a bill, and what it could do."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from crewviz.analysis.billing import Billed
from crewviz.analysis.wording import money


def caching_notes(calls: Sequence[Billed]) -> Iterator[str]:
    assumed = [each.usage for each in calls if each.call.usage is None]
    if written := sum(usage.cache_write_tokens for usage in assumed):
        read = sum(usage.cached_tokens for usage in assumed)
        yield (
            f"CrewAI asks Claude to cache each task's first prompt, so {written:,} tokens are priced as cache writes "
            f"and {read:,} as reads. The cache is taken to start empty and to last the run."
        )
    tokens, premium = _unread_writes(calls)
    if premium > 0:
        yield (
            f"{tokens:,} tokens are written to the cache and never read in this run, which adds {money(premium)}. "
            "A task's context comes after its own description, so no other task can reuse it."
        )
    if saving := sum(map(_implicit_saving, calls)):
        yield (
            f"The provider may cache what is sent again, unasked. That could save up to {money(saving)}, "
            "which is not taken off here."
        )


def _unread_writes(calls: Sequence[Billed]) -> tuple[int, float]:
    uses = Counter(prefix.key for each in calls for prefix in each.call.prefixes)
    tokens, premium = 0, 0.0
    for each in calls:
        usage, rates = each.usage, each.rates
        if not (usage.cache_write_tokens and each.call.prefixes and rates and rates.cache_write):
            continue
        prefixes = each.call.prefixes
        reused = [prefix.tokens for prefix in prefixes if uses[prefix.key] > 1]
        kept = max((size for size in reused if size >= each.facts.cache_minimum), default=0)
        share = 1 - kept / max(prefixes[-1].tokens, 1)
        unread = min(usage.cache_write_tokens, round((usage.cached_tokens + usage.cache_write_tokens) * share))
        tokens += unread
        premium += unread * (rates.cache_write - rates.input) / 1e6
    return tokens, premium


def _implicit_saving(billed: Billed) -> float:
    call, rates = billed.call, billed.rates
    # Claude and Bedrock cache only on request.
    if call.usage or call.failed or "claude" in call.model or call.provider == "bedrock":
        return 0
    if rates is None or rates.cached is None or call.resent_tokens < billed.facts.cache_minimum:
        return 0
    return max(0, call.resent_tokens * (rates.input - rates.cached) / 1e6)
