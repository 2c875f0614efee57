"""A call made larger or smaller, with the provider's count and the cached part kept in step."""

from __future__ import annotations

from dataclasses import replace

from crewviz.model.calls import Usage
from crewviz.model.sizes import CallSize


def resized(call: CallSize, more_input: int, more_output: int = 0) -> CallSize:
    if not more_input and not more_output:
        return call
    inputs, outputs = max(0, call.input_tokens + more_input), max(0, call.output_tokens + more_output)
    usage = call.usage and scaled(call.usage, call.input_tokens, inputs, more_output)
    prefixes = tuple(replace(each, tokens=min(each.tokens, inputs)) for each in call.prefixes)
    return replace(call, input_tokens=inputs, output_tokens=outputs, usage=usage, prefixes=prefixes)


def with_context_of(call: CallSize, tokens: int) -> CallSize:
    if not (growth := tokens - call.context_tokens):
        return call
    prefixes = (replace(each, tokens=each.tokens + growth) if each.holds_context else each for each in call.prefixes)
    return replace(
        resized(call, growth),
        context_tokens=tokens,
        prefixes=tuple(prefixes),
        resent_tokens=call.resent_tokens and max(0, call.resent_tokens + growth),
    )


def scaled(usage: Usage, was: int, now: int, more_output: int) -> Usage:
    """The provider's input count keeps its proportion to ours. Hidden reasoning does not grow with the answer."""
    scale = now / was if was else 1
    inputs = round(usage.input_tokens * scale)
    cached = min(usage.cached_tokens, round(usage.cached_tokens * scale))
    # A call that wrote its prompt to the cache writes what is added to it too.
    written = usage.cache_write_tokens and usage.cache_write_tokens + inputs - usage.input_tokens
    return replace(
        usage,
        input_tokens=inputs,
        output_tokens=max(usage.reasoning_tokens, usage.output_tokens + more_output),
        cached_tokens=cached,
        cache_write_tokens=max(0, min(written, inputs - cached)),
    )
