"""Builds capture's messages from chat messages, as a tracer or CrewAI's database kept them."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from crewviz.engine.plain_values import attachments_of, compact_json, extras_of, text_of
from crewviz.engine.request_body import read_body, service_tier_in
from crewviz.importing.attributes import python_literal, records_in
from crewviz.importing.spans import Exchange
from crewviz.model.calls import Usage
from crewviz.model.capture import Message

_ORDINARY_TIERS = ("auto", "default", "standard", "standard_only", "on_demand")
_PROVIDERS = {"aws": "bedrock", "gcp": "gemini", "google": "gemini", "x_ai": "xai", "mistral_ai": "mistral"}


def exchange_of(
    body: Mapping[str, Any], model: str, provider: str, reply: Any, usage: Usage | None, **facts: bool
) -> Exchange:
    """Build an exchange from a request in any provider's form, and its reply as a message or as it was sent."""
    request, tier = read_body(body), service_tier_in(reply) if isinstance(reply, dict) else None
    messages = plain_messages(request.messages)
    prefix, slash, _ = model.partition("/")
    provider = provider.lower().partition(".")[0] or (prefix if slash else "")
    return Exchange(
        model=model,
        provider=_PROVIDERS.get(provider, provider),
        messages=messages if any(message.text != ("",) for message in messages) else (),
        reply=_reply_message(reply),
        usage=usage,
        tools=request.tools,
        response_schema=next((schema for _, schema in request.schemas), ""),
        cache_breakpoints=request.cache_breakpoints,
        service_tier=None if tier in _ORDINARY_TIERS else tier,
        **facts,
    )


def usage_of(*counts: int | None) -> Usage | None:
    """Return the usage with these counts, which are in `Usage`'s order. None if the span has none."""
    sent, answered, read, written, reasoning = (count or 0 for count in counts)
    # The conventions count the cache within the input, but some tracers copy Anthropic's figure, which does not.
    sent += (read + written) * (read + written > sent)
    return Usage(sent, answered, read, written, reasoning) if sent else None


def plain_messages(messages: Iterable[dict[str, Any]]) -> tuple[Message, ...]:
    """Convert chat messages to `Message` records. A tool's result that names no call answers the next one open."""
    plain: list[Message] = []
    unanswered: list[dict[str, Any]] = []
    for given in messages:
        calls = list(map(_repaired_call, records_in(given.get("tool_calls"))))
        message = {**given, "tool_calls": calls}
        if message.get("role") == "tool" and unanswered:
            call = next((each for each in unanswered if each.get("id") == given.get("tool_call_id")), unanswered[0])
            unanswered.remove(call)
            message |= {"tool_call_id": call.get("id"), "name": given.get("name") or call["function"]["name"]}
        unanswered = list(calls) or unanswered
        plain.append(
            Message(
                role=str(message.get("role")),
                text=(sys.intern(text_of(message)),),
                name=str(message["name"]) if message.get("name") else None,
                extra=sys.intern(extras_of(message)),
                tool_calls=tuple("{name}({arguments})".format_map(call["function"]) for call in calls),
                attachments=tuple(attachments_of(message)),
            )
        )
    return tuple(plain)


def tool_call(identifier: Any, name: Any, arguments: Any) -> dict[str, Any]:
    """Return a tool call in the form that OpenAI's chat takes."""
    written = arguments if isinstance(arguments, str) else json.dumps(arguments or {}, ensure_ascii=False)
    return {"id": str(identifier or ""), "type": "function", "function": {"name": str(name), "arguments": written}}


def _repaired_call(call: dict[str, Any]) -> dict[str, Any]:
    function = call.get("function") or call
    name, arguments = (_unprinted(function.get(key)) for key in ("name", "arguments"))
    return tool_call(call.get("id"), name, arguments or function.get("input"))


def repaired_tool(tool: dict[str, Any]) -> dict[str, Any]:
    """Return a tool's definition in the form that OpenAI's chat takes, with its parameters as plain JSON."""
    function = dict(tool.get("function") or {key: value for key, value in tool.items() if key != "type"})
    if isinstance(parameters := function.get("parameters"), dict):
        function["parameters"] = json.loads(compact_json({key: _inner(each) for key, each in parameters.items()}))
    return {"type": "function", "function": function}


def _inner(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unprinted(each) for key, each in value.items()}
    return list(map(_unprinted, value)) if isinstance(value, list) else value


def _unprinted(value: Any) -> Any:
    """Undo what CrewAI's events do below their fifth level of nesting, where they hold each value's `repr`."""
    return python_literal(value) if isinstance(value, str) and value.startswith(("'", "{'", "['", "[{'")) else value


def _reply_message(reply: Any) -> Message | None:
    """Return what the model said as one message, or None if the span does not hold it."""
    match reply:
        case {"choices": [{"message": turn}, *_]} | {"output": {"message": turn}}:
            turns = [turn]
        case {"candidates": [{"content": turn}, *_]}:
            turns = [turn]
        case {"output": list(turns)}:
            pass
        case {"role": _}:
            turns = [reply]
        case str():
            turns = [{"role": "assistant", "content": reply}]
        case _:
            return None
    said = plain_messages(read_body({"messages": records_in(turns)}).messages)
    calls = tuple(call for message in said for call in message.tool_calls)
    return Message("assistant", (sys.intern("".join(message.text[0] for message in said)),), tool_calls=calls)


def reply_text(reply: Message | None) -> str:
    """Return a reply as a recording has it: a line for each tool call, or else its text."""
    return "" if reply is None else "\n".join(reply.tool_calls) or reply.text[0]
