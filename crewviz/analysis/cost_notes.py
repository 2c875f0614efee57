"""Says where a cost report's figures come from, and what they leave out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from crewviz.analysis.billing import Bill, token_ratio
from crewviz.analysis.measure import uses_embeddings
from crewviz.analysis.model_families import family_of
from crewviz.analysis.wording import counted, listing, quote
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
    if sizes.trace.version_caveat:
        yield sizes.trace.version_caveat
    yield from _basis(sizes)
    yield from _estimates(sizes)
    yield from _failures(sizes)
    yield from _embeddings(sizes, billed)
    if sizes.trace.is_partial:
        yield "Some tools are stand-ins, or a Flow's loop was cut, so every figure is a lower bound."
    if unpriced:
        whose = f" for {listing(map(quote, unpriced))}" if all(unpriced) else ""
        yield f"No price is known{whose}. Give one with `Price(input=..., output=...)`."
    yield from _price_ages(sizes, billed)


def _basis(sizes: RunSize) -> Iterator[str]:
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
        yield "The provider reported no usage, so tokens are counted."


def _estimates(sizes: RunSize) -> Iterator[str]:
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


def _failures(sizes: RunSize) -> Iterator[str]:
    failed = [call for call in sizes.calls if call.failed]
    if paid := sum(call.usage is not None for call in failed):
        yield f"The cost includes {counted(paid, 'failed call')} that the provider answered and billed."
    if free := len(failed) - paid:
        yield f"The cost leaves out {counted(free, 'failed call')} for which the provider reported no usage."
    if retries := sum(call.client_retries for call in sizes.calls):
        yield f"The providers' clients repeated {counted(retries, 'request')}. Only billed replies are charged."


def _embeddings(sizes: RunSize, billed: Bill) -> Iterator[str]:
    for made, priced in zip(sizes.trace.embeddings, billed.embeddings, strict=True):
        tokens = f"{'about ' * made.is_estimate}{counted(made.tokens, 'token')}"
        what = f"{counted(made.requests, 'embedding request')} to {quote(made.name)}, of {tokens}"
        yield f"The cost includes {what}." if priced.price else f"The cost leaves out {what}: no price is known for it."
    if sizes.trace.origin == "rehearsal" and not sizes.trace.embeddings and uses_embeddings(sizes.trace):
        yield "Embedding requests for memory and knowledge are left out: only a recording shows them."


def _price_ages(sizes: RunSize, billed: Bill) -> Iterator[str]:
    used = {(each.call.model, each.price) for each in (*billed.calls, *billed.embeddings)}
    models: list[ModelFacts | Embeddings] = [*sizes.trace.models, *sizes.trace.embeddings]
    paid = (each for each in models if each.price and each.price.input)
    for source in dict.fromkeys(each.price_source for each in paid if (each.name, each.price) in used):
        if source is None:
            yield "Prices are those that the run was saved with."
        else:
            yield f"Prices are from {source.table}, whose latest change is of {source.latest_change}."


def _counted_models(sizes: RunSize) -> list[str]:
    return list(dict.fromkeys(call.model for call in sizes.calls if call.usage is None and not call.failed))


def _scaled_models(sizes: RunSize) -> list[str]:
    return [model for model in _counted_models(sizes) if round(token_ratio(sizes, model).input, 2) != 1]


def _reasoning_models(sizes: RunSize) -> list[str]:
    asked = {facts.name: facts.asked_to_reason for facts in sizes.trace.models if facts.asked_to_reason is not None}
    return [model for model in _counted_models(sizes) if asked.get(model, family_of(model).reasons)]
