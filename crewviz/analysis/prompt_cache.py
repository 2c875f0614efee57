"""Finds which starts of a request the provider is asked to cache, and which it looks for in its cache."""

from __future__ import annotations

import json
from collections.abc import Hashable
from itertools import accumulate

from crewviz.model.calls import Call
from crewviz.model.sizes import Prefix

# From each breakpoint, Anthropic looks back this many content blocks for a start that an earlier request wrote.
_LOOK_BACK_BLOCKS = 20


def cache_prefixes(call: Call) -> tuple[tuple[Prefix, ...], tuple[Hashable, ...]]:
    """Return the prefix at each breakpoint, and the keys of the shorter ones that a breakpoint looks back to."""
    if not call.cache_breakpoints:
        return (), ()
    messages = call.messages
    # Schemas come before the first message. A tool call's arguments are counted apart from their message.
    schemas = [each for each in call.segments if each.message is None and each.kind != "history"]
    start = hash((call.provider, call.model, *(each.text for each in schemas)))
    keys = list(accumulate(map(json.dumps, messages), lambda key, message: hash((key, message)), initial=start))[1:]
    blocks = list(accumulate(max(1, bool(each["content"]) + len(each.get("tool_calls", ()))) for each in messages))
    prefixes = []
    for last in call.cache_breakpoints:
        is_whole = last == len(messages) - 1
        held = [*schemas, *(each for each in call.segments if each.message is not None and each.message <= last)]
        tokens = call.input_tokens if is_whole else sum(each.tokens for each in held)
        prefixes.append(Prefix(keys[last], tokens, any(each.kind == "task" for each in held), is_whole))
    near = (
        keys[index]
        for last in call.cache_breakpoints
        for index in range(last)
        if blocks[last] - blocks[index] < _LOOK_BACK_BLOCKS
    )
    return tuple(prefixes), tuple(dict.fromkeys(near))
