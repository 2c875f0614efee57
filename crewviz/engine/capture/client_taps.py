"""Reads each request where the provider's client has finished it, whatever CrewAI and that client did on the way."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from crewviz.engine import compat
from crewviz.engine.capture.call_taps import plain_messages
from crewviz.engine.capture.scope import OpenCall, Scope, capture_taps
from crewviz.engine.patching.taps import Steps
from crewviz.engine.request_body import read_body
from crewviz.model.capture import RequestSent

tap = capture_taps()

# Clients also ask their servers for token counts and for facts about a model.
_MODEL_CALL = re.compile(
    r"(/(completions|responses|messages|chat|generate|decisions|converse(-stream)?)|generateContent|rawPredict)/?(\?|$)",
    re.IGNORECASE,
)
_ANSWER_TOOLS = ("structured_output", "json_tool_call")


def is_model_call(path: str) -> bool:
    return _MODEL_CALL.search(path) is not None


@tap(*compat.SEND_HTTP, *compat.INTERCEPTED_HTTP)
def http_request(scope: Scope, /, client: Any, request: Any, *args: Any, **kwargs: Any) -> Steps:
    """An interceptor works between the client and its transport."""
    if (call := _awaiting_reply(scope)) and request.method == "POST" and is_model_call(request.url.path):
        saw_request(scope, call, json_in(request))
    yield


@tap(compat.BUILD_GEMINI_REQUEST)
def gemini_request(
    scope: Scope, /, client: Any, http_method: str, path: str, request_dict: Any, *args: Any, **kwargs: Any
) -> Steps:
    """Gemini's client does not always send through httpx."""
    if (call := _awaiting_reply(scope)) and is_model_call(path):
        saw_request(scope, call, request_dict)
    yield


@tap(*compat.CALL_AWS)
def bedrock_request(scope: Scope, /, client: Any, operation_name: str, api_params: Any) -> Steps:
    if (call := _awaiting_reply(scope)) and operation_name.startswith("Converse"):
        saw_request(scope, call, api_params)
    yield


def _awaiting_reply(scope: Scope) -> OpenCall | None:
    """After the reply, a request is a tool's or a hook's. A custom model's may be anything."""
    return call if (call := scope.call) and call.has_known_client and not call.is_answered else None


def json_in(message: Any) -> Mapping[str, Any]:
    """The body of a request or a response, of httpx or requests."""
    try:
        body = json.loads(message.body if hasattr(message, "body") else message.content)
    except (RuntimeError, ValueError, TypeError):  # a stream, which is not ours to read, or no JSON
        return {}
    return body if isinstance(body, dict) else {}


def saw_request(scope: Scope, call: OpenCall, raw: Mapping[str, Any]) -> None:
    body, log = read_body(raw), scope.log
    if not body.messages:
        return
    model = call.request.answer_model
    for_answer = {*_ANSWER_TOOLS, model.__name__} if model else set()
    as_tools = tuple(("a tool", schema) for name, schema in body.tools if name in for_answer)
    sent = RequestSent(
        call.number,
        plain_messages(scope, body.messages),
        log.shared(tuple(tool for tool in body.tools if tool[0] not in for_answer)),
        log.shared(body.schemas + as_tools),
        body.cache_breakpoints,
        str(getattr(call.request.llm, "instructions", None) or ""),
        body.previous_response,
    )
    call.service_tier = body.service_tier
    if sent != call.sent:
        call.sent = sent
        log.add(sent)
