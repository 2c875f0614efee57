"""Reads the body of a request to any provider. Messages come out in OpenAI's chat form, and schemas stay as sent."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from crewviz.engine.request import compact_json

Json = Mapping[str, Any]

_SYSTEM_KEYS = ("instructions", "system", "systemInstruction", "system_instruction")
_MODEL_IN_PATH = re.compile(r"/(?:models|deployments)/([^/:]+)")
_ROLES = {"model": "assistant"}
_SCHEMA_PLACES = (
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
_TIER_PLACES = ("service_tier", "usage.service_tier", "serviceTier.type", "serviceTier")
_CALLS = ("toolUse", "functionCall", "function_call")
_RESULTS = ("toolResult", "functionResponse", "function_response")


class Body(NamedTuple):
    messages: list[dict[str, Any]]
    cache_breakpoints: tuple[int, ...]
    tools: tuple[tuple[str, str], ...]
    """Each tool's name and schema."""
    schemas: tuple[tuple[str, str], ...]
    """The key that holds each schema for the answer, and its text."""
    service_tier: str | None
    previous_response: str | None


def read_body(body: Json) -> Body:
    messages: list[dict[str, Any]] = []
    breakpoints = []
    for turn in _turns(body):
        messages += _messages_of(turn)
        if messages and _asks_to_cache(turn):
            breakpoints.append(len(messages) - 1)
    if body.get("cache_control") and len(messages) - 1 not in breakpoints:  # Anthropic puts this one at the end.
        breakpoints.append(len(messages) - 1)
    schemas = ((place, _at(body, place)) for place in _SCHEMA_PLACES)
    return Body(
        messages,
        tuple(breakpoints),
        tuple((_name_of(tool), compact_json(tool)) for tool in _tools(body)),
        tuple((place, compact_json(schema)) for place, schema in schemas if isinstance(schema, Mapping | list)),
        service_tier_in(body),
        body.get("previous_response_id"),
    )


def model_named(body: Json, path: str) -> str | None:
    """Return the model that a request is for. Gemini and Azure name it in the address."""
    model = body.get("model") or next(iter(_MODEL_IN_PATH.findall(path)), None)
    return model.removeprefix("models/") if isinstance(model, str) else None


def service_tier_in(body: Json) -> str | None:
    """Of a request or a reply."""
    holders = (body, *map(body.get, ("message", "response", "metadata")))  # A stream's events wrap the reply.
    tiers = (_at(holder, place) for holder in holders for place in _TIER_PLACES)
    return next((tier for tier in tiers if isinstance(tier, str)), None)


def _at(value: Any, place: str) -> Any:
    for key in place.split("."):
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def _turns(body: Json) -> Iterator[Json]:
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
    """Each tool result that a turn holds becomes a message of its own."""
    role, content = turn.get("role") or "user", turn.get("content", turn.get("parts"))
    message = {**turn, "role": _ROLES.get(role, role), "content": content}
    if not isinstance(content, list):
        yield message
        return
    parts, calls = [], list(turn.get("tool_calls") or ())
    for part in content:
        if isinstance(part, str):
            parts.append({"text": part})
        elif result := _inner(part, ("tool_result", "function_call_output"), _RESULTS):
            yield {"role": "tool", "content": _result(result), "tool_call_id": _id(result), "name": result.get("name")}
        elif call := _inner(part, ("tool_use", "function_call"), _CALLS):
            arguments = call.get("arguments") or compact_json(call.get("input") or call.get("args") or {})
            function = {"name": call.get("name"), "arguments": arguments}
            calls.append({"id": _id(call), "type": "function", "function": function})
        elif "cachePoint" not in part:
            parts.append(part if "text" in part or "type" in part else {"type": next(iter(part), "file")})
    if parts or calls or not content:
        yield {**message, "content": parts, "tool_calls": calls}


def _inner(part: Json, types: tuple[str, ...], keys: tuple[str, ...]) -> Json | None:
    """Some providers say what a part is by its `type`, and others by its only key."""
    return part if part.get("type") in types else next(filter(None, map(part.get, keys)), None)


def _id(part: Json) -> str | None:
    return next(filter(None, map(part.get, ("call_id", "tool_use_id", "toolUseId", "id"))), None)


def _result(result: Json) -> Any:
    if (response := result.get("response")) is None:
        return result.get("content", result.get("output"))
    # Gemini takes an object, so plain text is sent as its one value.
    match list(response.items()):
        case [("result" | "content", str(text))]:
            return text
    return compact_json(response)


def _asks_to_cache(turn: Json) -> bool:
    parts = content if isinstance(content := turn.get("content"), list) else ()
    return any(
        isinstance(each, Mapping) and (each.get("cache_control") or each.get("cachePoint")) for each in (turn, *parts)
    )


def _tools(body: Json) -> Iterator[Json]:
    for tool in body.get("tools") or _at(body, "toolConfig.tools") or ():
        if "cachePoint" not in tool:
            yield from tool.get("functionDeclarations") or tool.get("function_declarations") or [tool]


def _name_of(tool: Json) -> str:
    """A tool that is built into the provider has only a type."""
    names = (_at(tool, place) for place in ("function.name", "toolSpec.name", "name", "type"))
    return str(next(filter(None, names), None) or next(iter(tool), "tool"))
