"""Answers the chat requests that a rehearsed step makes without CrewAI: through LiteLLM, or OpenAI's protocol."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any

from crewviz.engine import compat
from crewviz.engine.capture.client_taps import json_body
from crewviz.engine.capture.flow_log import FlowLog
from crewviz.engine.capture.scope import current_scope
from crewviz.engine.request import reply_text
from crewviz.loading.attempt import Attempt
from crewviz.loading.stand_ins.models import keyless_model


class _Reply(dict[str, Any]):
    """A part of a reply, which can be read by key or by attribute, as LiteLLM's can."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def answer_sdk_calls(attempt: Attempt) -> None:
    """Give a step's own chat requests a scripted answer, until the attempt ends. Nothing is sent."""
    attempt.answer_chat = _answer_for_missing_package
    for target in compat.SEND_HTTP:
        attempt.intercept(target, _answer_http)


def _answer_for_missing_package(name: str, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    """Return the reply to a call of a stand-in for LiteLLM, or None if the call cannot be answered."""
    if not name.startswith("litellm."):
        return None
    reply = _completion({**dict(zip(("model", "messages"), args, strict=False)), **kwargs})
    return _later(reply) if reply and name.endswith("acompletion") else reply


def _answer_http(
    attempt: Attempt, send: Callable[..., Any], /, client: Any, request: Any, *args: Any, **kwargs: Any
) -> Any:
    """Answer a step's request for a chat completion in place of the server. Leave any other to be refused."""
    if not (request.url.path.endswith("/chat/completions") and (reply := _completion(json_body(request)))):
        return send(client, request, *args, **kwargs)
    response = sys.modules[type(request).__module__.partition(".")[0]].Response(200, json=reply, request=request)
    return _later(response) if inspect.iscoroutinefunction(client.request) else response


async def _later(value: Any) -> Any:
    return value


def _completion(body: Mapping[str, Any]) -> _Reply | None:
    """Put a step's request to the scripted model, and return the reply in OpenAI's form. None for a stream."""
    scope = current_scope()
    if scope is None or not isinstance(scope.log, FlowLog) or body.get("stream") or not body.get("messages"):
        return None
    model = keyless_model(str(body.get("model")))
    vars(model).update({name: body.get(name) for name in ("response_format", "max_tokens")})
    text = reply_text(model.call([dict(message) for message in body["messages"]], body.get("tools") or None))
    message = _Reply(role="assistant", content=text, tool_calls=None)
    return _Reply(
        id="rehearsal",
        object="chat.completion",
        created=0,
        model=str(body.get("model")),
        choices=[_Reply(index=0, message=message, finish_reason="stop")],
        usage=_Reply(prompt_tokens=0, completion_tokens=0, total_tokens=0),
    )
