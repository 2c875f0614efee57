"""A call made larger or smaller, with the provider's count and the cached part kept in step."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from typing import Any

from crewviz.analysis.model_families import family_of
from crewviz.model.calls import Call, Usage
from crewviz.model.sizes import CallSize


def resized(call: CallSize, more_input: int, more_output: int = 0) -> CallSize:
    """Return the call's size with this many more input and output tokens. Either number may be negative."""
    if not more_input and not more_output:
        return call
    inputs, outputs = max(0, call.input_tokens + more_input), max(0, call.output_tokens + more_output)
    prefixes = tuple(
        replace(each, tokens=inputs if each.is_whole else min(each.tokens, inputs)) for each in call.prefixes
    )
    usage = scaled_usage(call, inputs, outputs)
    return replace(call, input_tokens=inputs, output_tokens=outputs, prefixes=prefixes, **usage)


def with_context_of(call: CallSize, tokens: int) -> CallSize:
    """Return the call's size with its context replaced by one of this many tokens."""
    if not (growth := tokens - call.context_tokens):
        return call
    prefixes = (replace(each, tokens=each.tokens + growth) if each.holds_context else each for each in call.prefixes)
    return replace(
        resized(call, growth),
        context_tokens=tokens,
        prefixes=tuple(prefixes),
        resent_tokens=call.resent_tokens and max(0, call.resent_tokens + growth),
    )


def scaled_usage(call: Call | CallSize, input_tokens: int, output_tokens: int) -> dict[str, Any]:
    """Return the fields `usage` and `reply_usages` that the call would have at these sizes."""
    if call.usage is None:
        return {}
    scale = input_tokens / call.input_tokens if call.input_tokens else 1
    more_output = round((output_tokens - call.output_tokens) * family_of(call.model).token_ratio)
    replies = tuple(_scaled(usage, scale, more_output) for usage in call.reply_usages or (call.usage,))
    return {"usage": reduce(Usage.__add__, replies), "reply_usages": replies if call.reply_usages else ()}


def _scaled(usage: Usage, scale: float, more_output: int) -> Usage:
    """Return the provider's usage with its input multiplied by `scale` and `more_output` tokens added.

    The provider's input count keeps its proportion to ours. Hidden reasoning does not grow with the answer.
    """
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
