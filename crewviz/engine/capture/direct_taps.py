"""Watches the requests that the user's code makes to a model by itself, as through a provider's SDK."""

from __future__ import annotations

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

from crewviz.analysis.wording import error_text
from crewviz.engine import compat
from crewviz.engine.capture.call_taps import begin_call
from crewviz.engine.capture.client_taps import is_model_call, json_in, saw_request
from crewviz.engine.capture.lone_taps import LoneTask, Place, current_place
from crewviz.engine.capture.replies import when_read, when_read_from_aws
from crewviz.engine.capture.reply_taps import call_that_is_asking, saw_reply
from crewviz.engine.capture.scope import Scope, current_scope, report_fault
from crewviz.engine.flows.lone import lone_task
from crewviz.engine.patching.switchboard import Layer
from crewviz.engine.patching.taps import Steps, Taps
from crewviz.engine.reply_body import text_of_reply
from crewviz.engine.request import Request
from crewviz.engine.request_body import Json, model_named, read_body


class _Rejected(Exception):
    """The provider answered with an error."""


def _whose_request() -> Place | Scope | None:
    """None inside a call of CrewAI's, which is written down already, and in a rehearsal, which sends nothing."""
    scope = current_scope()
    if scope is not None and (scope.log.is_rehearsal or call_that_is_asking()):
        return None
    return current_place() or scope


tap = Taps(_whose_request, report_fault, Layer.CAPTURE)


@tap(*compat.SEND_HTTP, compat.SEND_WITH_REQUESTS)
def http_request(where: Place | Scope, /, client: Any, request: Any, *args: Any, **kwargs: Any) -> Steps:
    path = urlsplit(str(request.url)).path
    body = json_in(request) if request.method == "POST" and is_model_call(path) else {}
    # Many other services have an address that ends in /messages.
    if not ((model := model_named(body, path)) and read_body(body).messages):
        yield
        return
    provider = "anthropic" if path.endswith("/messages") else "gemini" if "contents" in body else "openai"
    provider = compat.DECISIONS_PROVIDER if path.endswith("/decisions") else provider
    call = DirectCall(where, SimpleNamespace(model=model, provider=provider, headers=dict(request.headers)), body)
    response = yield from call.waiting()
    if response.status_code >= 400:
        call.failed(_Rejected(f"HTTP {response.status_code}"))
    else:
        when_read(response, call.answered)


@tap(*compat.CALL_AWS)
def bedrock_request(where: Place | Scope, /, client: Any, operation_name: str, api_params: Any) -> Steps:
    if not operation_name.startswith("Converse"):
        yield
        return
    call = DirectCall(where, SimpleNamespace(model=api_params.get("modelId"), provider="bedrock"), api_params)
    when_read_from_aws((yield from call.waiting()), call.answered)


class DirectCall:
    """In a task it is one more call of that task's. Anywhere else it is a task of its own."""

    def __init__(self, where: Place | Scope, llm: Any, body: Mapping[str, Any]) -> None:
        request = Request(llm, read_body(body).messages)
        if isinstance(where, Place):
            self._task: LoneTask | None = LoneTask(where, "call", lone_task(where.name, request.messages, None))
            scope = self._task.scope
        else:
            self._task, scope = None, where._replace(call=None)
        self._call, self._end = begin_call(scope, request)
        saw_request(scope, self._call, body)

    def waiting(self) -> Steps:
        try:
            return (yield)
        except BaseException as error:
            self.failed(error)
            raise

    def failed(self, error: BaseException) -> None:
        self._end(error=str(error) if isinstance(error, _Rejected) else error_text(error))
        if self._task is not None:
            self._task.failed(error)

    def answered(self, chunks: list[Json]) -> None:
        call, text = self._call, text_of_reply(chunks)
        saw_reply(call, chunks)
        self._end(reply=text, printed=text)
        if self._task is not None:
            self._task.answered(text, text)
