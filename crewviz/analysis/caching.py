"""What caching does to a bill, and what it could do."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

from crewviz.analysis.billing import Billed
from crewviz.analysis.model_families import family_of
from crewviz.analysis.wording import dollars


def caching_notes(calls: Sequence[Billed]) -> Iterator[str]:
    assumed = [each.usage for each in calls if each.call.usage is None]
    if written := sum(usage.cache_write_tokens for usage in assumed):
        read = sum(usage.cached_tokens for usage in assumed)
        yield (
            f"CrewAI asks Claude to cache its prompts, so {written:,} tokens are priced as cache writes "
            f"and {read:,} as reads. The cache is taken to start empty and to last the run."
        )
    tokens, premium, holds_context = _unread_writes(calls)
    if premium > 0:
        why = " A task's context comes after its own description, so no other task can reuse it." * holds_context
        yield f"{tokens:,} tokens are written to the cache and never read in this run, adding {dollars(premium)}.{why}"
    if saving := sum(map(_implicit_saving, calls)):
        yield (
            f"The provider may cache what is sent again, unasked. That could save up to {dollars(saving)}, "
            "which is not taken off here."
        )


def _unread_writes(calls: Sequence[Billed]) -> tuple[int, float, bool]:
    """Return the tokens that are cached and never read, what writing them adds, and whether context is among them."""
    tokens, premium, holds_context = 0, 0.0, False
    wanted_later: set[Hashable] = set()
    for each in reversed(calls):
        usage, rates, prefixes = each.usage, each.rates, each.call.prefixes
        if usage.cache_write_tokens and prefixes and rates and rates.cache_write:
            per_token = (usage.cached_tokens + usage.cache_write_tokens) / max(prefixes[-1].tokens, 1)
            reused = (round(prefix.tokens * per_token) for prefix in prefixes if prefix.key in wanted_later)
            kept = max((size for size in reused if size >= family_of(each.call.model).cache_minimum), default=0)
            unread = max(0, usage.cache_write_tokens - max(0, kept - usage.cached_tokens))
            tokens += unread
            holds_context |= bool(unread and each.call.context_tokens and not each.call.resent_tokens)
            premium += unread * (rates.cache_write - rates.input) / 1e6
        wanted_later.update(each.call.look_back, (prefix.key for prefix in prefixes))
    return tokens, premium, holds_context


def _implicit_saving(billed: Billed) -> float:
    call, rates = billed.call, billed.rates
    # Claude and Bedrock cache only on request.
    if call.usage or call.failed or "claude" in call.model or call.provider == "bedrock":
        return 0
    if rates is None or rates.cached is None or call.resent_tokens < family_of(call.model).cache_minimum:
        return 0
    return max(0, call.resent_tokens * (rates.input - rates.cached) / 1e6)
