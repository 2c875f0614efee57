"""`Tape`: what the models, tools and functions of one task did in an earlier run, to be done again in order."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from crewviz.analysis.attribution.fixed_wording import fixed_wording
from crewviz.analysis.tool_use import PREVIEW, ToolRequest, requests_in
from crewviz.engine.crewai_wording import read_wording
from crewviz.engine.rehearsal.scripting.tool_requests import tool_key
from crewviz.model.calls import OWN_WORK, Call, Purpose
from crewviz.model.outline import Function
from crewviz.model.trace import Invocation

_CHARACTERS_COMPARED = 60
_CHARACTERS_A_TOKEN = 4


class Exchange(NamedTuple):
    """A call of an earlier run, with the tools that its reply asked for and their results."""

    call: Call
    requests: Sequence[ToolRequest]
    results: Sequence[str]
    """One for each request, unless the conversation ended on it."""


class Tape:
    """The calls and invocations of one task in an earlier run. Each is handed out once, in order."""

    def __init__(self, calls: Sequence[Call], invocations: Sequence[Invocation] = (), answer: str = "") -> None:
        self._exchanges = list(_exchanges(calls))
        self._invocations = [invocation for invocation in invocations if invocation.error is None]
        self._answer = answer
        self._awaited: list[tuple[ToolRequest, str]] = []
        self._lock = threading.Lock()

    def next_exchange(self, purposes: Sequence[Purpose], first_message: str = "") -> Exchange | None:
        """Remove and return the next call with one of these purposes, or None. Its tool results become available.

        `first_message` tells apart the hidden calls of one purpose, which a real run makes in no fixed order.
        """
        with self._lock:
            for index, exchange in enumerate(self._exchanges):
                if exchange.call.purpose in purposes and _opens_with(
                    exchange.call, first_message[:_CHARACTERS_COMPARED]
                ):
                    # A tool with `result_as_answer` ends the conversation, and its result is the answer.
                    results = [*exchange.results, *[self._answer] * len(exchange.requests)]
                    self._awaited += zip(exchange.requests, results, strict=False)
                    return self._exchanges.pop(index)
        return None

    def result_of(self, tool: str, arguments: Mapping[str, Any]) -> str | None:
        """Remove and return the earlier result of this tool, preferring one with the same arguments, or None.

        Tools run side by side, and CrewAI answers some from its cache, so order alone would not do.
        """
        with self._lock:
            named = [each for each in self._awaited if tool_key(each[0].name) == tool_key(tool)]
            if not named:
                return None
            found = next((each for each in reversed(named) if _arguments_match(each[0], arguments)), named[-1])
            self._awaited.remove(found)
            return found[1]

    def next_invocation(self, function: Function) -> Invocation | None:
        """Remove and return the next invocation of a function with this kind and name, or None."""
        for index, invocation in enumerate(self._invocations):
            if (invocation.function.kind, invocation.function.name) == (function.kind, function.name):
                return self._invocations.pop(index)
        return None

    @property
    def unplayed(self) -> list[Call]:
        """The calls that have not been replayed."""
        return [exchange.call for exchange in self._exchanges]


def _exchanges(calls: Sequence[Call]) -> Iterator[Exchange]:
    """Pair each call with the tools that it asked for, and their results as the agent's next call shows them."""
    for index, call in enumerate(calls):
        requests = requests_in(call) if call.is_own_work or call.is_tool_work else []
        same_work = OWN_WORK if call.is_own_work else (call.purpose,)
        following = next(
            (each for each in calls[index + 1 :] if each.purpose in same_work and each.agent == call.agent), None
        )
        yield Exchange(call, requests, _new_results(following) if requests and following else [])


def _new_results(call: Call) -> list[str]:
    """Return the tool results that first appear in this call, as the tools returned them.

    CrewAI's reminder of the tools is cut off, and a result that it swapped for a preview is padded to its size.
    """
    reminder = fixed_wording(read_wording()).opening("tools")
    results = []
    for segment in call.segments:
        role = call.envelopes[segment.message or 0].role
        if not segment.resent and (segment.kind == "tool_result" or (segment.kind, role) == ("knowledge", "tool")):
            text = segment.text
            if role == "assistant":
                text = text.removeprefix(" ").partition(f"\n\n{reminder}")[0] if reminder else text
            if preview := PREVIEW.search(text):
                text = f"{preview['text']}\n".ljust(int(preview["tokens"]) * _CHARACTERS_A_TOKEN, ".")
            results.append(text)
    return results


def _opens_with(call: Call, text: str) -> bool:
    """Return whether one of the call's first two messages contains this text."""
    return not text or any(text in message["content"] for message in call.messages[:2])


def _arguments_match(request: ToolRequest, arguments: Mapping[str, Any]) -> bool:
    """Return whether `arguments` includes every argument of an earlier tool request, with the same value."""
    with suppress(ValueError, AttributeError):
        return all(arguments.get(name) == value for name, value in json.loads(request.arguments).items())
    return False
