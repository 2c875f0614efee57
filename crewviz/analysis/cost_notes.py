"""Writes the notes on a cost: where its figures come from, what they assume and what they leave out."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

from crewviz.analysis.billing import Bill, Billed, token_ratio
from crewviz.analysis.import_notes import floor_reason, import_caveat
from crewviz.analysis.measure import uses_embeddings
from crewviz.analysis.model_families import family_of
from crewviz.analysis.wording import counted, dollars, listing, quote
from crewviz.model.price import Embeddings, ModelFacts
from crewviz.model.sizes import RunSize


def qualifiers(sizes: RunSize) -> Iterator[str]:
    """Yield the few words that must stand beside the cost wherever it is shown."""
    if scaled := _scaled_models(sizes):
        factors = {f"{token_ratio(sizes, model).input:.3g}" for model in scaled}
        yield f"scaled ×{factors.pop()}" if len(factors) == 1 else "scaled"
    if _reasoning_models(sizes):
        yield "without hidden reasoning"


def cost_notes(sizes: RunSize, billed: Bill, unpriced: Sequence[str]) -> Iterator[str]:
    """Yield the notes on where a cost report's figures come from and what they leave out."""
    if sizes.trace.version_caveat:
        yield sizes.trace.version_caveat
    if sizes.trace.imported and (lacking := import_caveat(sizes.trace.imported)):
        yield lacking
    yield from _basis_notes(sizes)
    yield from _estimate_notes(sizes)
    yield from _failure_notes(sizes)
    yield from _embedding_notes(sizes, billed)
    if sizes.trace.is_partial:
        yield floor_reason(sizes.trace)
    if unpriced:
        whose = f" for {listing(map(quote, unpriced))}" if all(unpriced) else ""
        yield f"No price is known{whose}. Give one with `Price(input=..., output=...)`."
    yield from _price_source_notes(sizes, billed)


def _basis_notes(sizes: RunSize) -> Iterator[str]:
    """Yield a note on whether the token counts are the provider's, crewviz's own or scaled."""
    calls = [call for call in sizes.calls if call.usage or not call.failed]
    reported = sum(call.usage is not None for call in calls)
    if sizes.basis == "rehearsal" and reported:
        yield "The provider's counts come from the recording that was replayed, scaled where a prompt has changed."
    elif sizes.basis == "rehearsal":
        yield "Prompts are counted and answers are scripted: real answers may be longer or shorter."
    elif sizes.basis == "forecast" and reported:
        yield "The provider's counts are scaled with the change."
    elif reported:
        share = "every call" if reported == len(calls) else f"{reported} of {len(calls)} calls; the rest are counted"
        yield f"Tokens are as the provider reported them for {share}."
    elif sizes.basis == "recording":
        why = "The source holds no usage" if sizes.trace.imported else "The provider reported no usage"
        yield f"{why}, so tokens are counted."


def _estimate_notes(sizes: RunSize) -> Iterator[str]:
    """Yield the notes on why crewviz's own token counts may differ from the provider's."""
    models, scaled = _counted_models(sizes), _scaled_models(sizes)
    if inexact := [quote(each.name) for each in sizes.trace.models if each.name in models and not each.counts_exactly]:
        yield f"Counts for {listing(dict.fromkeys(inexact))} are estimates, made with OpenAI's vocabulary."
    for model in scaled:
        why = "as in its recorded calls" if model in sizes.token_ratios else "as is usual for its family"
        yield f"Counts for {quote(model)} are scaled by {token_ratio(sizes, model).input:.3g}, {why}."
    if any(models):
        hidden = any(call.prefixes for task in sizes.tasks if task.tools for call in task.calls)
        yield (
            "Counts leave out the few tokens that a provider adds round each message and tool"
            f"{', and the 290 to 804 that Anthropic adds to each call with tools' if hidden else ''}."
        )
    if reasoning := _reasoning_models(sizes):
        yield (
            f"{listing(map(quote, reasoning))} may reason before answering. That is billed as output and left out "
            "here: only a recording shows it."
        )


def _failure_notes(sizes: RunSize) -> Iterator[str]:
    """Yield the notes on how failed and repeated requests are billed."""
    failed = [call for call in sizes.calls if call.failed]
    if paid := sum(call.usage is not None for call in failed):
        yield f"The cost includes {counted(paid, 'failed call')} that the provider answered and billed."
    if free := len(failed) - paid:
        yield f"The cost leaves out {counted(free, 'failed call')} for which the provider reported no usage."
    if retries := sum(call.client_retries for call in sizes.calls):
        yield f"The providers' clients repeated {counted(retries, 'request')}. Only billed replies are charged."


def _embedding_notes(sizes: RunSize, billed: Bill) -> Iterator[str]:
    """Yield the notes on which embedding requests the cost includes."""
    for made, priced in zip(sizes.trace.embeddings, billed.embeddings, strict=True):
        tokens = f"{'about ' * made.is_estimate}{counted(made.tokens, 'token')}"
        what = f"{counted(made.requests, 'embedding request')} to {quote(made.name)}, of {tokens}"
        yield f"The cost includes {what}." if priced.price else f"The cost leaves out {what}: no price is known for it."
    if sizes.trace.origin == "rehearsal" and not sizes.trace.embeddings and uses_embeddings(sizes.trace):
        yield "Embedding requests for memory and knowledge are left out: only a recording shows them."


def _price_source_notes(sizes: RunSize, billed: Bill) -> Iterator[str]:
    """Yield the notes on which price table was used, and how old the table is."""
    used = {(each.call.model, each.price) for each in (*billed.calls, *billed.embeddings)}
    models: list[ModelFacts | Embeddings] = [*sizes.trace.models, *sizes.trace.embeddings]
    paid = (each for each in models if each.price and each.price.input)
    for source in dict.fromkeys(each.price_source for each in paid if (each.name, each.price) in used):
        if source is None:
            yield "Prices are those that the run was saved with."
        else:
            yield f"Prices are from {source.table}, whose latest change is of {source.latest_change}."


def _counted_models(sizes: RunSize) -> list[str]:
    """Return the models with a call whose tokens crewviz counted, since the provider reported none."""
    return list(dict.fromkeys(call.model for call in sizes.calls if call.usage is None and not call.failed))


def _scaled_models(sizes: RunSize) -> list[str]:
    """Return the models whose counted tokens are scaled to their own vocabulary."""
    return [model for model in _counted_models(sizes) if round(token_ratio(sizes, model).input, 2) != 1]


def _reasoning_models(sizes: RunSize) -> list[str]:
    """Return the models whose counted tokens may leave out hidden reasoning."""
    asked = {facts.name: facts.asked_to_reason for facts in sizes.trace.models if facts.asked_to_reason is not None}
    return [model for model in _counted_models(sizes) if asked.get(model, family_of(model).reasons)]


def caching_notes(calls: Sequence[Billed]) -> Iterator[str]:
    """Yield the notes on what prompt caching is assumed to cost, what it wastes and what it could save."""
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
    """Return the most dollars that a provider's automatic caching could save on this call."""
    call, rates = billed.call, billed.rates
    # Claude and Bedrock cache only on request.
    if call.usage or call.failed or "claude" in call.model or call.provider == "bedrock":
        return 0
    if rates is None or rates.cached is None or call.resent_tokens < family_of(call.model).cache_minimum:
        return 0
    return max(0, call.resent_tokens * (rates.input - rates.cached) / 1e6)
