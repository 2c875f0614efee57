"""Holds a `Call` against the body that a server received, in any protocol, without crewviz's own reader."""

import json

_TEXT_KEYS = ("text", "content", "output", "result", "instructions", "system", "prompt")
_ARGUMENTS = ("tool_calls", "toolUse", "functionCall", "function_call")
_SYSTEM = ("instructions", "system", "systemInstruction", "system_instruction")


def _strings(value, key):
    if isinstance(value, str) and key in _TEXT_KEYS:
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item, key)
    elif isinstance(value, dict) and key not in _ARGUMENTS and value.get("type") != "tool_use":
        for inner, item in value.items():
            yield from _strings(item, inner)


def text_of(request):
    """All of its messages' text, with the system text first."""
    keys = (*_SYSTEM, "messages", "contents", "input", "prompt")
    return "".join(text for key in keys for text in _strings(request.get(key), key))


def _compact(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def assert_shows(call, request):
    assert "".join(message["content"] for message in call.messages) == text_of(request)
    assert [segment.text for segment in call.segments if segment.kind == "unknown"] == []
    beside = [each.text for each in call.segments if each.message is None and each.kind in ("tools", "schema")]
    body = _compact(request)
    assert [schema for schema in beside if schema not in body] == []
    # In a message's text these quotes would be escaped, so none of the schemas is missed.
    assert "".join(beside).count('"properties":') == body.count('"properties":')
    assert len(call.cache_breakpoints) == body.count('"cache_control":')
