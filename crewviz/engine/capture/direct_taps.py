"""Logs the model calls that the user's code makes without CrewAI, as through a provider's SDK."""

from __future__ import annotations

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

from crewviz.analysis.wording import error_text
from crewviz.engine import compat
from crewviz.engine.capture.call_taps import begin_call
from crewviz.engine.capture.client_taps import is_model_call, json_body, log_request_body
from crewviz.engine.capture.lone_crew import lone_task
from crewviz.engine.capture.lone_taps import LoneCaller, LoneTask, current_lone_caller
from crewviz.engine.capture.reply_taps import current_real_call, store_usage
from crewviz.engine.capture.response_copy import when_read, when_read_from_aws
from crewviz.engine.capture.scope import Scope, current_scope, report_fault
from crewviz.engine.patching.patch_registry import Layer
from crewviz.engine.patching.taps import TapGenerator, Taps
from crewviz.engine.reply_body import text_of_reply
from crewviz.engine.request import Request
from crewviz.engine.request_body import Json, model_named, read_body


class _Rejected(Exception):
    """The provider answered with an error."""


def _direct_call_owner() -> LoneCaller | Scope | None:
    """Return the scope or lone caller under which an HTTP request made now is logged, or None to ignore it.

    It is None inside a call of CrewAI's, which is logged already, and in a rehearsal, which sends nothing.
    """
    scope = current_scope()
    if scope is not None and (scope.log.is_rehearsal or current_real_call()):
        return None
    return current_lone_caller() or scope


tap = Taps(_direct_call_owner, report_fault, Layer.CAPTURE)


@tap(*compat.SEND_HTTP, compat.SEND_WITH_REQUESTS)
def log_http_call(where: LoneCaller | Scope, /, client: Any, request: Any, *args: Any, **kwargs: Any) -> TapGenerator:
    """Log an HTTP request as a model call of its own, if its address and body are those of one."""
    path = urlsplit(str(request.url)).path
    body = json_body(request) if request.method == "POST" and is_model_call(path) else {}
    # Many other services have an address that ends in /messages.
    if not ((model := model_named(body, path)) and read_body(body).messages):
        yield
        return
    provider = "anthropic" if path.endswith("/messages") else "gemini" if "contents" in body else "openai"
    provider = compat.DECISIONS_PROVIDER if path.endswith("/decisions") else provider
    call = DirectCall(where, SimpleNamespace(model=model, provider=provider, headers=dict(request.headers)), body)
    response = yield from call.send()
    if response.status_code >= 400:
        call.fail(_Rejected(f"HTTP {response.status_code}"))
    else:
        when_read(response, call.complete)


@tap(*compat.CALL_AWS)
def log_bedrock_call(where: LoneCaller | Scope, /, client: Any, operation_name: str, api_params: Any) -> TapGenerator:
    """Log a request to Bedrock's Converse API as a model call of its own."""
    if not operation_name.startswith("Converse"):
        yield
        return
    call = DirectCall(where, SimpleNamespace(model=api_params.get("modelId"), provider="bedrock"), api_params)
    when_read_from_aws((yield from call.send()), call.complete)


class DirectCall:
    """A model call made without CrewAI's `LLM`. Constructing one logs its start.

    Inside a task it is one more call of that task. Anywhere else it is logged as a task of its own.
    """

    def __init__(self, where: LoneCaller | Scope, llm: Any, body: Mapping[str, Any]) -> None:
        request = Request(llm, read_body(body).messages)
        if isinstance(where, LoneCaller):
            self._task: LoneTask | None = LoneTask(where, "call", lone_task(where.name, request.messages, None))
            scope = self._task.scope
        else:
            self._task, scope = None, where._replace(call=None)
        self._call, self._end = begin_call(scope, request)
        log_request_body(scope, self._call, body)

    def send(self) -> TapGenerator:
        """Let the tapped request run and return its response. Log the call as failed if the request raises."""
        try:
            return (yield)
        except BaseException as error:
            self.fail(error)
            raise

    def fail(self, error: BaseException) -> None:
        """Log the call's end with this error, and fail its own task if it has one."""
        self._end(error=str(error) if isinstance(error, _Rejected) else error_text(error))
        if self._task is not None:
            self._task.fail(error)

    def complete(self, chunks: list[Json]) -> None:
        """Log the call's end with the text and usage in these chunks, and complete its own task if it has one."""
        call, text = self._call, text_of_reply(chunks)
        store_usage(call, chunks)
        self._end(reply=text, printed=text)
        if self._task is not None:
            self._task.complete(text, text)
