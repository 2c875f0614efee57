"""Logs each request as the provider's client finally sends it, after any changes by CrewAI or that client."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from crewviz.engine import compat
from crewviz.engine.capture.call_taps import plain_messages
from crewviz.engine.capture.scope import OpenCall, Scope, capture_taps
from crewviz.engine.patching.taps import TapGenerator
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
    """Return whether a URL path is one at which some provider's models are asked for a reply."""
    return _MODEL_CALL.search(path) is not None


@tap(*compat.SEND_HTTP, *compat.INTERCEPTED_HTTP)
def log_http_request(scope: Scope, /, client: Any, request: Any, *args: Any, **kwargs: Any) -> TapGenerator:
    """Log the body of the open call's request as httpx sends it.

    The transport is tapped too, because an interceptor works between the client and its transport.
    """
    if (call := _unanswered_call(scope)) and request.method == "POST" and is_model_call(request.url.path):
        log_request_body(scope, call, json_body(request))
    yield


@tap(compat.BUILD_GEMINI_REQUEST)
def log_gemini_request(
    scope: Scope, /, client: Any, http_method: str, path: str, request_dict: Any, *args: Any, **kwargs: Any
) -> TapGenerator:
    """Log the body of the open call's request as Gemini's client builds it, since it may not send through httpx."""
    if (call := _unanswered_call(scope)) and is_model_call(path):
        log_request_body(scope, call, request_dict)
    yield


@tap(*compat.CALL_AWS)
def log_bedrock_request(scope: Scope, /, client: Any, operation_name: str, api_params: Any) -> TapGenerator:
    """Log the body of the open call's request as the AWS client sends it to Bedrock."""
    if (call := _unanswered_call(scope)) and operation_name.startswith("Converse"):
        log_request_body(scope, call, api_params)
    yield


def _unanswered_call(scope: Scope) -> OpenCall | None:
    """Return the open call if its client is one of CrewAI's and it has no reply yet, or else None.

    After the reply, a request is a tool's or a hook's. A custom model's request may be anything.
    """
    return call if (call := scope.call) and call.has_known_client and not call.is_answered else None


def json_body(message: Any) -> Mapping[str, Any]:
    """Return the JSON object in the body of an httpx or requests message, or an empty dict if there is none."""
    try:
        body = json.loads(message.body if hasattr(message, "body") else message.content)
    except (RuntimeError, ValueError, TypeError):  # a stream, which is not ours to read, or no JSON
        return {}
    return body if isinstance(body, dict) else {}


def log_request_body(scope: Scope, call: OpenCall, raw: Mapping[str, Any]) -> None:
    """Log a `RequestSent` event for a request's body, unless the call's last one was the same."""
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
