"""Reads the body of a request to any provider. Messages come out in OpenAI's chat form, and schemas stay as sent."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from crewviz.engine.plain_values import compact_json

Json = Mapping[str, Any]

_SYSTEM_KEYS = ("instructions", "system", "systemInstruction", "system_instruction")
_MODEL_IN_PATH = re.compile(r"/(?:models|deployments)/([^/:]+)")
_ROLES = {"model": "assistant"}
_SCHEMA_PATHS = (
    "response_format",
    "text.format",
    "output_format",
    "output_config.format",
    "outputConfig.textFormat",
    "generationConfig.responseJsonSchema",
    "generationConfig.response_json_schema",
    "generationConfig.responseSchema",
    "generationConfig.response_schema",
    "format",
    "questions",
)
_TIER_PATHS = ("service_tier", "usage.service_tier", "serviceTier.type", "serviceTier")
_CALLS = ("toolUse", "functionCall", "function_call")
_RESULTS = ("toolResult", "functionResponse", "function_response")


class RequestBody(NamedTuple):
    """The parts of a request's body, in one form for every provider."""

    messages: list[dict[str, Any]]
    cache_breakpoints: tuple[int, ...]
    tools: tuple[tuple[str, str], ...]
    """Each tool's name and schema."""
    schemas: tuple[tuple[str, str], ...]
    """The key that holds each schema for the answer, and its text."""
    service_tier: str | None
    previous_response: str | None


def read_body(body: Json) -> RequestBody:
    """Extract the messages, cache breakpoints, tools and schemas from any provider's request body."""
    messages: list[dict[str, Any]] = []
    breakpoints = []
    for turn in _turns(body):
        messages += _messages_of(turn)
        if messages and _asks_to_cache(turn):
            breakpoints.append(len(messages) - 1)
    if body.get("cache_control") and len(messages) - 1 not in breakpoints:  # Anthropic puts this one at the end.
        breakpoints.append(len(messages) - 1)
    schemas = ((key_path, _value_at(body, key_path)) for key_path in _SCHEMA_PATHS)
    return RequestBody(
        messages,
        tuple(breakpoints),
        tuple((_name_of(tool), compact_json(tool)) for tool in _tools(body)),
        tuple((key_path, compact_json(schema)) for key_path, schema in schemas if isinstance(schema, Mapping | list)),
        service_tier_in(body),
        body.get("previous_response_id"),
    )


def model_named(body: Json, path: str) -> str | None:
    """Return the model that a request is for. Gemini and Azure name it in the address."""
    model = body.get("model") or next(iter(_MODEL_IN_PATH.findall(path)), None)
    return model.removeprefix("models/") if isinstance(model, str) else None


def service_tier_in(body: Json) -> str | None:
    """Return the service tier that the body of a request or a reply names, or None."""
    holders = (body, *map(body.get, ("message", "response", "metadata")))  # A stream's events wrap the reply.
    tiers = (_value_at(holder, key_path) for holder in holders for key_path in _TIER_PATHS)
    return next((tier for tier in tiers if isinstance(tier, str)), None)


def _value_at(value: Any, key_path: str) -> Any:
    """Return the value at a dotted path in nested mappings, or None."""
    for key in key_path.split("."):
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def _turns(body: Json) -> Iterator[Json]:
    """Yield the system prompt and then each turn of the conversation, under whichever keys the provider uses."""
    for system in filter(None, map(body.get, _SYSTEM_KEYS)):
        yield {"role": "system", "content": system.get("parts") if isinstance(system, Mapping) else system}
    turns = next(filter(None, map(body.get, ("messages", "contents", "input", "prompt"))), ())
    for turn in [turns] if isinstance(turns, str) else turns:
        if isinstance(turn, str):
            yield {"role": "user", "content": turn}
        elif "content" in turn or "role" in turn or "parts" in turn:
            yield turn
        else:  # In the Responses API, a tool call, its result and a piece of reasoning are items of their own.
            yield {"role": "assistant", "content": [turn]}


def _messages_of(turn: Json) -> Iterator[dict[str, Any]]:
    """Convert one turn to messages in OpenAI's chat form. Each tool result becomes a message of its own."""
    role, content = turn.get("role") or "user", turn.get("content", turn.get("parts"))
    message = {**turn, "role": _ROLES.get(role, role), "content": content}
    if not isinstance(content, list):
        yield message
        return
    parts, calls = [], list(turn.get("tool_calls") or ())
    for part in content:
        if isinstance(part, str):
            parts.append({"text": part})
        elif result := _tool_part(part, ("tool_result", "function_call_output"), _RESULTS):
            yield {
                "role": "tool",
                "content": _result_content(result),
                "tool_call_id": _tool_call_id(result),
                "name": result.get("name"),
            }
        elif call := _tool_part(part, ("tool_use", "function_call"), _CALLS):
            arguments = call.get("arguments") or compact_json(call.get("input") or call.get("args") or {})
            function = {"name": call.get("name"), "arguments": arguments}
            calls.append({"id": _tool_call_id(call), "type": "function", "function": function})
        elif "cachePoint" not in part:
            parts.append(part if "text" in part or "type" in part else {"type": next(iter(part), "file")})
    if parts or calls or not content:
        yield {**message, "content": parts, "tool_calls": calls}


def _tool_part(part: Json, types: tuple[str, ...], keys: tuple[str, ...]) -> Json | None:
    """Return the tool call or result in a part that has one of these types or keys, or else None.

    Some providers say what a part is by its `type`, and others by its only key.
    """
    return part if part.get("type") in types else next(filter(None, map(part.get, keys)), None)


def _tool_call_id(part: Json) -> str | None:
    """Return the id of a tool call or result, under whichever key the provider uses."""
    return next(filter(None, map(part.get, ("call_id", "tool_use_id", "toolUseId", "id"))), None)


def _result_content(result: Json) -> Any:
    """Return the content of a tool result, under whichever key the provider uses."""
    if (response := result.get("response")) is None:
        return result.get("content", result.get("output"))
    # Gemini takes an object, so plain text is sent as its one value.
    match list(response.items()):
        case [("result" | "content", str(text))]:
            return text
    return compact_json(response)


def _asks_to_cache(turn: Json) -> bool:
    """Return whether a turn, or any part of it, carries a cache marker."""
    parts = content if isinstance(content := turn.get("content"), list) else ()
    return any(
        isinstance(each, Mapping) and (each.get("cache_control") or each.get("cachePoint")) for each in (turn, *parts)
    )


def _tools(body: Json) -> Iterator[Json]:
    """Yield each tool definition in a request's body."""
    for tool in body.get("tools") or _value_at(body, "toolConfig.tools") or ():
        if "cachePoint" not in tool:
            yield from tool.get("functionDeclarations") or tool.get("function_declarations") or [tool]


def _name_of(tool: Json) -> str:
    """Return a tool definition's name, or its type if it is built into the provider and has only that."""
    names = (_value_at(tool, key_path) for key_path in ("function.name", "toolSpec.name", "name", "type"))
    return str(next(filter(None, names), None) or next(iter(tool), "tool"))
